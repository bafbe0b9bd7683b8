"""One call of the sweep: rounds, until no trial is left."""

import re
import secrets
import threading
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from packer._backends import backend_for
from packer._backends.local.machine import nodes_for
from packer._commands.logs import LogTail
from packer._driver import round as planning
from packer._driver.budget import Budget
from packer._driver.events import FAILED_AT_ONCE, EventHandler
from packer._driver.finish import Finish
from packer._driver.job_spec import JobPackage
from packer._driver.jobs import PATIENCE, JobTracker, TrackedJob
from packer._driver.peer_scores import PeerScores
from packer._driver.trial_states import TrialStates, unfinished
from packer._model import BackendError, InputError, Sweep, Trial
from packer._model.units import count, format_time
from packer._reports import Display, say, shown
from packer._results import Outcome, ResultFolder
from packer._results.io import write_object
from packer._snapshot.snapshot import Snapshot
from packer._trials import shards, tpe

_BARREN_ROUNDS = 3
_HOPELESS = 8


class Driver:
    """Reading is free; ``open`` takes the sweep's lock, and only then is anything written."""

    def __init__(
        self,
        sweep: Sweep,
        backend: str,
        only: Sequence[Trial] | None,
        base: Path,
        *,
        echoes: bool = False,
        again: bool = False,
    ) -> None:
        """With ``echoes``, a single trial's output is shown as it comes.

        With ``again``, the results of ``only`` are set aside, once it is clear that they can run.
        """
        self._again = {trial.id for trial in only or () if again}
        self.echoes = echoes
        self.tail: LogTail | None = None
        self.sweep, self.backend, self.base = sweep, backend, base
        self.is_part = only is not None
        self.trials = sweep.trials if only is None else only
        self.merged: list[str] = []
        self.folder = ResultFolder(sweep.results)
        self.outcomes = self._read_outcomes()
        self.token = secrets.token_hex(4)
        self.rounds: list[list[str]] = []
        self.barren = self.steps_before = 0
        self.halted: str | None = None
        self.spares_jobs = False
        """Only further jobs are the trouble, such as for the budget; those submitted may finish."""
        self.released: set[str] = set()
        self.guard = threading.RLock()

    def _read_outcomes(self) -> dict[str, Outcome]:
        return {key: o for key, o in self.folder.outcomes().items() if key not in self._again}

    @property
    def is_complete(self) -> bool:
        is_merged = self.is_part or shards.Merges(self.sweep, self.outcomes).are_whole
        return is_merged and not self._to_come and not unfinished(self.trials, self.outcomes)

    @property
    def is_idle(self) -> bool:
        """Whether a run would change nothing."""
        return self.is_complete and not self.folder.open_jobs() and self.ending.is_written

    @cached_property
    def snapshot(self) -> Snapshot:
        return Snapshot(self.sweep)

    def open(self) -> None:
        """Raises InputError for all that can be known to be wrong before a job is submitted."""
        sweep = self.sweep
        planning.warn(sweep)
        self.nodes = nodes_for(sweep, self.backend)
        planning.check_paths(sweep, self.backend)
        if holder := self.folder.lock():
            fix = "wait for it, or stop it with `sweeppack cancel`"
            raise InputError(f"the sweep '{sweep.name}' is already being run by {holder}; {fix}")
        if self._again and self.folder.open_jobs():
            raise InputError("jobs may still run; use `sweeppack run` or `sweeppack cancel` first")
        self.folder.cancel_mark.unlink(missing_ok=True)
        self.folder.queue.unlink(missing_ok=True)
        self.outcomes = self._read_outcomes()
        if sweep.search and not self.is_part:  # Another driver may have suggested more meanwhile.
            self.sweep = sweep = tpe.with_suggested(sweep)
            self.trials = sweep.trials
        trials = planning.fitted(sweep, self.trials, self.nodes)
        self.display = Display(len(unfinished(trials, self.outcomes)) + self._to_come)
        self.ledger = TrialStates(
            self.folder,
            trials,
            self.outcomes,
            self.nodes,
            self._warn,
            bool(sweep.resumable),
            sweep.goal,
        )
        self.budget = Budget(self.folder, sweep.goal.budget)
        earlier = self.folder.jobs() if sweep.early_stopping else ()
        self.marks = PeerScores(earlier, {t.id for t in sweep.trials if t.id in self.outcomes})
        self.lookout = EventHandler(
            sweep, self.ledger, self.marks, self.display, self.base, self._halt
        )
        self.fleet = JobTracker(backend_for(self.backend, sweep), self.display, self.lookout.hear)
        self._adopt()
        self.package = JobPackage(sweep, self.snapshot, self.folder, self.backend)
        if self.echoes and len(self.trials) == 1:
            self.tail = LogTail(self.folder, self.trials[0].id)
        self.jobs_of(1)

    @property
    def _to_come(self) -> int:
        return 0 if self.is_part else self.sweep.to_come

    def _warn(self, text: str) -> None:
        self.display.say(text, "yellow")

    def _adopt(self) -> None:
        for folder in self.folder.open_jobs():
            if folder.record["backend"] != self.backend:
                raise InputError(
                    f"the job {folder.name} may still run on {folder.record['backend']}; "
                    "use that profile to take it over, or `sweeppack cancel`"
                )
            self.fleet.live[folder.name] = TrackedJob(folder)
            self.display.say(f"Taking over {folder.name}, which an earlier run submitted")

    def jobs_of(self, number: int) -> list[str]:
        """The names of a round's jobs, planned on first asking. None are left after the last."""
        with self.guard:
            if number > len(self.rounds):
                self.rounds.append(self._plan_round(number))
            return self.rounds[number - 1]

    def _plan_round(self, number: int) -> list[str]:
        held = {
            key for voyage in self.fleet.live.values() for key in voyage.folder.record["trials"]
        }
        self.barren = self.barren + 1 if self.ledger.steps == self.steps_before else 0
        self.steps_before = self.ledger.steps
        try:
            todo = self._next_trials(held, learn=number > 1)
            if todo and self.barren > _BARREN_ROUNDS:
                self._halt(f"{_BARREN_ROUNDS} rounds in a row started no trial")
            if todo and not self.halted:
                self._queue(number, todo)
        except InputError as error:
            if number == 1:
                raise
            self.halted = str(error)
        return [*self.fleet.live, *self.fleet.queued]

    def _next_trials(self, held: set[str], learn: bool) -> list[Trial]:
        while True:
            self.stage = self.ledger.next_stage(held, learn)
            if self.stage.trials or held or self.halted or not self._to_come:
                return self.stage.trials
            if len(self.ledger.failed) >= _HOPELESS and not self._is_trusted:
                self.halted = "every trial of the search has failed; fix the error below"
                return []
            size = tpe.round_size(self.sweep, self.nodes)
            self.sweep = tpe.advance(self.sweep, self.outcomes, size, store=True)
            self.trials = self.sweep.trials
            self.ledger.add(planning.fitted(self.sweep, self.trials, self.nodes))

    @property
    def _is_trusted(self) -> bool:
        """Whether failures are the trials' own, and not those of a broken script."""
        is_bounded = self.sweep.max_failures is not None
        return is_bounded or any(not outcome.failed for outcome in self.outcomes.values())

    def _queue(self, number: int, todo: list[Trial]) -> None:
        sweep = self.sweep
        plan = planning.plan_round(sweep, todo, self.nodes, strict=number == 1)
        notes = self.fleet.backend.check(plan.jobs) if number == 1 else []
        shards.write(sweep, todo)
        if self._again:
            self.budget.admit("running them again", plan.jobs)
            self._set_aside()
        stored = self.folder.state / "plans" / f"{self.token}-{number}.json"
        write_object(stored, plan.to_json(sweep.name))
        self.display.say(
            (f"Round {number}, " if number > 1 else "")
            + f"{planning.title(sweep, len(self.trials) + self._to_come, plan)}, planned to take "
            f"{format_time(plan.makespan_s)} and {plan.node_hours:.3g} node-hours",
            "bold",
        )
        for note in [*notes, *self.stage.notes, *planning.notes_on(sweep, plan)]:
            self.display.say(note, "yellow")
        stem = re.sub(r"[^A-Za-z0-9]+", "-", sweep.name).strip("-")[:40] or "sweep"
        for index, job in enumerate(plan.jobs, 1):
            name = f"{stem}-{self.token}-{number}-{index}"
            self.fleet.queued[name] = TrackedJob(self.folder.job(name), job)
        lengths = {name: v.job.duration_s for name, v in self.fleet.queued.items() if v.job}
        write_object(self.folder.queue, {"jobs": lengths, "trials": [t.id for t in todo]})

    def _set_aside(self) -> None:
        for key in self._again:
            self.folder.set_aside(key)
        place = shown(self.folder.earlier, self.base)
        say(f"Set {count(len(self._again), 'result')} aside in {place}")
        self._again.clear()
        self.write_summary()

    def step(self) -> set[str]:
        """Move the jobs along, and return those of the released ones that are over."""
        with self.guard:
            fleet, failures = self.fleet, len(self.ledger.failed)
            try:
                self._move()
            except BackendError as error:
                self.halted, self.spares_jobs = str(error), True
            except OSError as error:
                self._abandon(f"cannot write the results ({error}); make room")
            if fleet.is_stranded:
                self._abandon(f"{fleet.trouble} since {format_time(PATIENCE)}")
            running = sum(len(voyage.running) for voyage in fleet.live.values())
            reasons = sorted({v.state.detail for v in fleet.live.values()} - {"", "None"})
            waiting = fleet.trouble or (f"queued ({', '.join(reasons)})" if reasons else "")
            if not self.tail:
                self.display.update(len(self.ledger.settled) - failures, failures, running, waiting)
            over = self.released - fleet.live.keys() - fleet.queued.keys()
            self.released -= over
            return over

    def _move(self) -> None:
        if self.folder.cancel_mark.exists():
            self.cancel()
        for voyage in self.fleet.watch():
            self._landed(voyage)
        self.marks.spread(self.fleet.backend, [v.folder for v in self.fleet.live.values()])
        # Until the trial has started anew, the logs in its folder are those of its last failure.
        if self.tail and (self.ledger.settled or not self.folder.outcome(self.tail.key)):
            self.tail.copy()
        limit, failures = self.sweep.max_failures, len(self.ledger.failed)
        if limit is not None and failures >= limit:
            self._halt(f"max_failures ({limit}) was reached")
        if not self.halted and failures >= 2 * _HOPELESS and self._all_fail_at_once():
            self.halted = FAILED_AT_ONCE.format(failures)
        if self.halted and self.spares_jobs:
            self.fleet.queued.clear()
        elif self.halted:
            self.fleet.wind_down()
        elif self.released & self.fleet.queued.keys():
            so_far = {
                "max_failures": limit and limit - failures,
                "trusted": self._is_trusted,
                "marks": self.marks.latest,
                "measuring": self.stage.measuring,
            }
            self.fleet.submit(self.released, self.package, so_far, self.budget)

    def _all_fail_at_once(self) -> bool:
        """Over all jobs: a runner sees only its own, which may be too few to tell."""
        if self._is_trusted or len(self.fleet.live) + len(self.fleet.queued) < 2:
            return False
        longest = max(self.outcomes[key].status.get("duration_s", 60) for key in self.ledger.failed)
        starts = (at for voyage in self.fleet.live.values() for at in voyage.running.values())
        return bool(longest < 60 and all(time.time() < at + longest for at in starts))

    def _abandon(self, why: str) -> None:
        self.halted = f"{why}. Jobs may still run; the same command takes them over"
        self.fleet.live.clear()
        self.fleet.queued.clear()

    def release(self, name: str) -> None:
        with self.guard:
            self.released.add(name)

    def _halt(self, why: str) -> None:
        self.halted = self.halted or why

    def _landed(self, voyage: TrackedJob) -> None:
        self.lookout.collect(voyage)
        if not self.halted:
            self.lookout.account_for_cut_off(voyage)

    def cancel(self) -> None:
        with self.guard:
            self.halted = "the sweep was cancelled; the same command continues it"
            for voyage in self.fleet.cancel():
                self._landed(voyage)

    @property
    def ending(self) -> Finish:
        return Finish(self.sweep, self.outcomes, self.snapshot)

    def write_summary(self, *, merge: bool = False) -> None:
        ending = self.ending
        try:
            ending.write_tables()
            self.merged += ending.merge(self.base) if merge else ()
        except InputError as error:
            self._halt(str(error))

    def say_last(self) -> None:
        if self.rounds:
            self.display.close()
        self.ending.say(self.trials, self.base, self.halted, self.nodes if self.rounds else ())
        for line in self.merged:
            say(line)
