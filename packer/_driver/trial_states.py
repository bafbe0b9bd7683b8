"""What has become of each trial during one call, and which of them need another round."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from packer._model import Goal, NodeType, Resources, Trial
from packer._results import Outcome, ResultFolder
from packer._sizing import auto, gpu_density, resize
from packer._sizing.time_alone import TimesAlone

MOST_LOSSES = 5
"""Jobs that may end under one trial before it counts as lost."""


def unfinished(trials: Sequence[Trial], outcomes: Mapping[str, Outcome]) -> list[Trial]:
    return [t for t in trials if t.id not in outcomes or outcomes[t.id].failed]


class TrialStates:
    def __init__(
        self,
        folder: ResultFolder,
        trials: Sequence[Trial],
        outcomes: dict[str, Outcome],
        nodes: Sequence[NodeType],
        tell: Callable[[str], None],
        resumable: bool,
        goal: Goal,
    ) -> None:
        self.folder, self.trials, self.outcomes, self.nodes = folder, trials, outcomes, nodes
        self.tell, self._resumable, self._goal = tell, resumable, goal
        self.todo = {t.id: t for t in unfinished(trials, outcomes)}
        self.settled: set[str] = set()
        """Trials that have reached their outcome during this call."""
        self.failed: set[str] = set()
        self.steps = 0
        """Grows whenever a trial comes nearer to its end."""
        self._larger: dict[str, Resources] = {}
        self._lasted: dict[str, float] = {}
        self._losses: Counter[str] = Counter()
        for key in self.todo.keys() & outcomes.keys():
            self._grow(key)

    def next_stage(self, held: Collection[str], learn: bool) -> auto.SizedTrials:
        """Return the trials for the next round, sized and timed by those that have finished.

        With ``learn``, a trial's time also follows finished trials that declare other resources.
        """
        waiting = [t for key, t in self.todo.items() if key not in self.settled and key not in held]
        stage = auto.stage(self.trials, waiting, self.outcomes, self.nodes)
        trials, notes = stage.trials, stage.notes
        if not stage.measuring:
            trials, more = TimesAlone(self.trials, self.outcomes, self.nodes).measured(trials)
            notes = [*notes, *more]
        trials = [self._with_more_memory(trial) for trial in trials]
        trials = gpu_density.book(trials, self.nodes, self._goal, resumable=self._resumable)
        declared = [trial for trial in self.trials if "time" not in trial.resources.auto]
        paces = resize.paces(declared, self.outcomes)
        if not learn:
            paces.pop(None, None)
        return replace(stage, trials=[self._paced(trial, paces) for trial in trials], notes=notes)

    def _with_more_memory(self, trial: Trial) -> Trial:
        """Return the trial with its larger size, if it has run out of memory."""
        need = trial.resources
        if larger := self._larger.get(trial.id):
            sizes = ("gpus", "gpu_memory", "memory")
            need = replace(need, **{k: max(getattr(need, k), getattr(larger, k)) for k in sizes})
            if need.alone and not need.is_slice:
                need = replace(need, alone=replace(need.alone, load=0))
            need = resize.timed(need, need.time, self.nodes)
        return replace(trial, resources=need)

    def _paced(self, trial: Trial, paces: Mapping[Resources | None, float]) -> Trial:
        """Return the trial with a time that follows finished trials, and its own cut-off runs."""
        need, written = trial.resources, self.todo[trial.id].resources
        seconds = need.time
        if not need.is_measured and "time" not in written.auto:
            if written in paces:
                seconds = written.time * paces[written]
            else:
                seconds *= max(1, paces.get(None, 1))
        if trial.id in self._lasted:
            seconds, lasted = max(seconds, need.time), self._lasted[trial.id]
            if self._resumable:
                seconds = max(seconds - lasted, need.time / 10)
            else:
                seconds = max(seconds, 2 * lasted)
        if seconds == need.time:
            return trial
        alone = need.alone and replace(need.alone, is_timed=False)
        at_most = max(need.time_at_most, need.time if need.time_known else 0)
        need = replace(need, alone=alone, time_at_most=at_most)
        return replace(trial, resources=resize.timed(need, seconds, self.nodes))

    def add(self, trials: Sequence[Trial]) -> None:
        """Takes all of a search's trials, among which some are new."""
        known = {trial.id for trial in self.trials}
        new = [trial for trial in trials if trial.id not in known]
        self.todo |= {t.id: t for t in unfinished(new, self.outcomes)}
        self.trials = trials

    def started(self, key: str) -> None:
        """A runner takes a failure back when it finds the GPU at fault."""
        if key in self.failed:
            self.failed.discard(key)
            self.settled.discard(key)
            del self.outcomes[key]

    def collect(self, key: str, job: str) -> None:
        outcome = None if key in self.settled else self.folder.outcome(key)
        if outcome is None or outcome == self.outcomes.get(key):
            return
        self.outcomes[key] = outcome
        # A failure from before this call does not count: that trial gets its rerun.
        if key in self.todo and (not outcome.failed or outcome.status.get("job") == job):
            self.steps += 1
            if not self._grow(key):
                self.settled.add(key)
                if outcome.failed:
                    self.failed.add(key)

    def cut_off(self, key: str, job: str, lasted: float, why: str) -> None:
        """Its job ended while it ran. ``lasted`` is for how long, at speed 1."""
        if key in self.settled or key not in self.todo or self.folder.outcome(key):
            return
        self.steps += 1
        before, need = self._lasted.get(key, 0), self.todo[key].resources
        self._lasted[key] = before + lasted if self._resumable else max(before, lasted)
        self._losses[key] += 1
        legs = need.time / resize.longest_segment(need, self.nodes)
        if self._losses[key] >= (4 * (MOST_LOSSES + legs) if self._resumable else MOST_LOSSES):
            detail = f"{self._losses[key]} jobs ended while it ran, the last with: {why}"
            self.folder.give_up(self.todo[key], job, detail)
            self.collect(key, job)

    def _grow(self, key: str) -> bool:
        trial, outcome = self.todo[key], self.outcomes[key]
        larger = resize.grown(self._larger.get(key, trial.resources), outcome, self.nodes)
        if larger:
            self._larger[key] = larger
            what = "GPU memory" if outcome.status.get("exhausted") == "gpu_memory" else "memory"
            self.tell(f"Out of {what}: such trials run again with {larger.describe()}")
        return larger is not None
