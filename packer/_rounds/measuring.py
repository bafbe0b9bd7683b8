"""``resources: auto``: pilots, then a look at sharing, then the rest, sized by what was seen."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from packer._model import NodeType, Resources, Trial
from packer._model.units import MIB, count, format_size, format_time
from packer._results import Outcome
from packer._rounds import sharing
from packer._rounds.pilots import MOST_PILOTS, Space
from packer._rounds.sizing import homes_of, timed

MARGIN = 0.05
"""On measured memory. It can be small, since a trial that runs out is run again with more."""
_ALONE = 1.25
_FIRST_GUESS = 600


@dataclass(frozen=True)
class Stage:
    trials: list[Trial]
    """Those to run now, with nothing left to ``auto``."""
    notes: list[str] = field(default_factory=list)
    measuring: bool = False
    sharing_known: bool = False


def stage(
    everyone: Sequence[Trial],
    todo: Sequence[Trial],
    outcomes: Mapping[str, Outcome],
    nodes: Sequence[NodeType],
) -> Stage:
    if not any(trial.resources.auto for trial in todo):
        return Stage(list(todo))
    return _Survey(everyone, outcomes, nodes).stage(todo)


def times_alone(trials: Sequence[Trial], outcomes: Mapping[str, Outcome]) -> dict[str, float]:
    """For the trials that were slowed by neighbours, as far as the pilots tell."""
    if not any(trial.resources.auto for trial in trials):
        return {}
    found = _Survey(trials, outcomes, ()).times_alone()
    return {trial.id: min(time, outcomes[trial.id].seconds) for trial, time in found}


class _Survey:
    def __init__(
        self, everyone: Sequence[Trial], outcomes: Mapping[str, Outcome], nodes: Sequence[NodeType]
    ) -> None:
        self.outcomes, self.nodes = outcomes, nodes
        self.auto = [trial for trial in everyone if trial.resources.auto]
        self.space = Space(self.auto)
        ended = [(t, outcomes[t.id]) for t in self.auto if t.id in outcomes]
        self.failures = sum(outcome.failed for _, outcome in ended)
        self.done = [t for t, outcome in ended if outcome.state == "succeeded" and outcome.usage]
        whole = [trial for trial in self.done if outcomes[trial.id].is_timed]
        self.alone = [t for t in whole if outcomes[t.id].usage.get("per_gpu", 1) <= _ALONE]
        self.crowded = [t for t in whole if outcomes[t.id].usage.get("per_gpu", 1) > _ALONE]

    def stage(self, todo: Sequence[Trial]) -> Stage:
        waiting = [trial for trial in todo if trial.resources.auto]
        given = [trial for trial in todo if not trial.resources.auto]
        pilots = self.space.pilots(waiting, self.done)
        # Once many have run, the trials nearest to the corners would teach nothing new.
        enough = len(self.done) >= 3 * MOST_PILOTS or self.failures >= (
            2 if self.done else MOST_PILOTS
        )
        if not self.done or (pilots and not enough):
            pilots = waiting if enough else pilots
            keys = sorted({key for trial in waiting for key in trial.resources.auto})
            spanned = ", ".join(dict.fromkeys(self.space.names))
            note = f"Not measured yet: {', '.join(keys)}. "
            note += f"This plan is for {count(len(pilots), 'pilot')}"
            note += f" that span {spanned}" if spanned else ""
            note += f"; the other {len(waiting) - len(pilots):,} are packed from what they use."
            return Stage([self._as_pilot(t, len(pilots)) for t in pilots], [note], measuring=True)
        sized = self._sized(waiting)
        notes = [self._summary(sized)]
        if any(n.gpus for n in self.nodes) and any(
            "gpu_memory" in before.resources.auto and not after.resources.gpu_count
            for before, after in zip(waiting, sized, strict=True)
        ):
            notes.append("No pilot used its GPU, so trials get none; if some do, state gpu_memory.")
        slices = [trial for trial in sized if trial.resources.is_slice]
        if not slices:
            return Stage(given + sized, notes)
        common, alike = Counter(trial.resources for trial in slices).most_common(1)[0]
        most, cards = self._most_on_a_card(common)
        slowdowns = self._slowdowns()
        verdict = sharing.judge(slowdowns, most)
        tested = sum(verdict.to_try)
        if (
            tested
            and len(slices) >= 2 * tested
            and len(self.done) < 3 * MOST_PILOTS + 4 * most * cards
        ):
            slices.sort(key=lambda trial: trial.resources != common)
            densities = [n for n in verdict.to_try for _ in range(n)]
            if (
                len(verdict.to_try) == 1
                and alike >= most * cards
                and len(slices) > 2 * most * cards
            ):
                densities *= cards
            probes = [self._shared(t, n, 1) for t, n in zip(slices, densities, strict=False)]
            tried = " and ".join(map(str, verdict.to_try))
            notes.append(f"Not measured yet: sharing. This plan tries {tried} trials on a GPU.")
            return Stage(probes, notes)
        if not slowdowns:
            return Stage(given + sized, notes)
        rates = ", ".join(f"{n} at once {n / s:.1f}x" for n, s in sorted(slowdowns.items()))
        choice = f"at most {verdict.density}" if verdict.density else "as many as fit"
        notes.append(f"Measured throughput of a GPU: {rates}. Packing {choice} on each.")
        shared = [
            self._shared(t, verdict.density, verdict.slowdown) if t.resources.is_slice else t
            for t in sized
        ]
        return Stage(given + shared, notes, sharing_known=True)

    def _as_pilot(self, trial: Trial, pilots: int) -> Trial:
        """With a GPU to itself, and an even part of a node."""
        need, auto = trial.resources, trial.resources.auto
        if "gpu_memory" in auto and any(node.gpus for node in self.nodes):
            need = replace(need, gpus=max(1, need.gpus))
        homes = homes_of(need, self.nodes)
        node = max(homes or self.nodes, key=lambda n: (n.gpu_memory, n.cpus or 0))
        cpus = node.cpus or 4
        parts = max(1, int(node.gpus // need.gpu_count if need.gpu_count else min(pilots, cpus)))
        if "cpus" in auto:
            need = replace(need, cpus=min(cpus, max(1, cpus // parts)))
        if "memory" in auto and node.memory:
            need = replace(need, memory=node.memory // parts)
        if "time" in auto:
            need = timed(need, _FIRST_GUESS, self.nodes)
        return replace(trial, resources=replace(need, auto=frozenset()))

    def _estimates(self, key: str, trials: Sequence[Trial]) -> list[float] | None:
        seen = {}
        for trial in (self.alone or self.done) if key in ("time", "cpus") else self.done:
            outcome = self.outcomes[trial.id]
            if key == "time":
                seen[trial.id] = outcome.seconds
            elif key == "cpus":
                seen[trial.id] = outcome.usage["cpu_s"] / max(outcome.status["duration_s"], 0.01)
            elif key in outcome.usage:
                seen[trial.id] = outcome.usage[key]
        if key == "gpu_memory" and any(seen.values()):
            seen = {name: size for name, size in seen.items() if size}
            late = {name: size for name, size in seen.items() if self.outcomes[name].gpu_peak}
            seen = late or seen
        if not seen or not any(seen.values()):
            return [0] * len(trials) if seen else None
        is_size = key.endswith("memory")
        return self.space.estimate(seen, trials, noise=0.04 if is_size else 0.25, safe=is_size)

    def _sized(self, trials: Sequence[Trial]) -> list[Trial]:
        keys = {key for trial in trials for key in trial.resources.auto}
        estimates = {key: self._estimates(key, trials) for key in sorted(keys)}
        cache: dict[object, Resources] = {}
        sized = []
        for index, trial in enumerate(trials):
            need = trial.resources
            figures = {key: found[index] for key in need.auto if (found := estimates[key])}
            mark = need, *sorted(figures.items())
            if mark not in cache:
                cache[mark] = self._with(need, figures)
            sized.append(replace(trial, resources=cache[mark]))
        return sized

    def _with(self, need: Resources, figures: Mapping[str, float]) -> Resources:
        card = max(node.gpu_memory for node in self.nodes)
        if "gpu_memory" in need.auto and any(node.gpus for node in self.nodes):
            size = _with_margin(figures.get("gpu_memory", math.inf), card)
            whole = need.whole_gpus or size >= card
            need = replace(need, gpus=max(1, need.gpus) if whole else need.gpus, gpu_memory=size)
        homes = homes_of(need, self.nodes)
        if "memory" in figures:
            most = max((node.memory or math.inf for node in homes), default=0)
            need = replace(need, memory=_with_margin(figures["memory"], most))
        if (used := figures.get("cpus")) is not None:
            cpus = math.ceil(used - 0.2) if used > 0.5 else 0.5 if used > 0.25 else 0.25
            need = replace(need, cpus=min(cpus, max((n.cpus or cpus for n in homes), default=1)))
        if "time" in figures:
            need = replace(timed(need, figures["time"], self.nodes), time_known=True)
        return replace(need, auto=frozenset())

    def times_alone(self) -> list[tuple[Trial, float]]:
        """What each trial that shared its GPU would have taken with one to itself."""
        times = self._estimates("time", self.crowded) if self.alone and self.crowded else None
        return list(zip(self.crowded, times or (), strict=False))

    def _slowdowns(self) -> dict[int, float]:
        seen: dict[int, list[float]] = {}
        for trial, time in self.times_alone():
            outcome = self.outcomes[trial.id]
            crowd, share = outcome.usage["per_gpu"], outcome.resources["gpus"]
            density = round(1 / share) if 0 < share < 1 and crowd > 0.7 / share else round(crowd)
            slowdown = outcome.seconds / max(time, 1e-3)
            seen.setdefault(max(2, density), []).append(
                slowdown * max(2, density) / crowd if slowdown > 1.15 else slowdown
            )
        return {n: statistics.median(found) for n, found in seen.items() if 2 * len(found) >= n}

    def _most_on_a_card(self, need: Resources) -> tuple[int, int]:
        """And the cards of that node type."""
        return max(
            ((n.at_once(need) // n.gpus, n.gpus) for n in self.nodes if n.gpus), default=(1, 1)
        )

    def _shared(self, trial: Trial, density: int | None, slowdown: float) -> Trial:
        need = trial.resources
        need = replace(need, gpus=max(need.gpus, 1 / density)) if density else need
        return replace(trial, resources=timed(need, need.time * slowdown, self.nodes))

    def _summary(self, sized: Sequence[Trial]) -> str:
        parts = []
        labels = {"gpu_memory": "GPU memory", "memory": "memory", "cpus": "CPUs", "time": "time"}
        for key in sorted({key for trial in self.auto for key in trial.resources.auto}):
            show = {"time": format_time, "cpus": "{:g}".format}.get(key, format_size)
            figures = [getattr(trial.resources, key) for trial in sized]
            if any(figures):
                span = dict.fromkeys((show(min(figures)), show(max(figures))))
                parts.append(f"{labels[key]} {' to '.join(span)}")
        measured = count(len(self.done), "trial")
        return f"Measured on {measured}, with a {MARGIN:.0%} margin on memory: {'; '.join(parts)}."


def _with_margin(size: float, most: float) -> int:
    if not size or size == math.inf:
        return int(min(size, most))
    step = max(MIB, 1 << (int(size).bit_length() - 7))
    return int(min(math.ceil(size * (1 + MARGIN) / step) * step, most))
