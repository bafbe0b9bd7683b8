"""What the measurements say to change in the manifest, and what that would save."""

import math
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from packer._model import Goal, NodeType, Plan, Resources, Sweep, Trial
from packer._model.units import count, format_size, format_time
from packer._planning import make_plan
from packer._results import Outcome
from packer._rounds.sizing import tidy_size, timed

_SHORTEST = 1.0
"""Seconds. A shorter trial is mostly the interpreter starting."""
_MOST_GROUPS = 3
_SAMPLE = 400
_HEADROOM = 1.2


def advise(sweep: Sweep, outcomes: Mapping[str, Outcome], nodes: Sequence[NodeType]) -> list[str]:
    groups: dict[Resources, list[Trial]] = {}
    for trial in sweep.trials:
        outcome, need = outcomes.get(trial.id), trial.resources
        if outcome and outcome.is_timed and outcome.usage and not need.auto:
            groups.setdefault(need, []).append(trial)
    largest = Counter({need: len(alike) for need, alike in groups.items()}).most_common(
        _MOST_GROUPS
    )
    return [
        line
        for need, _ in largest
        if any(not node.lacks(need) for node in nodes)
        for line in _Group(sweep, groups[need], outcomes, nodes).advice()
        if line
    ]


class _Group:
    """Finished trials that declare the same resources."""

    def __init__(
        self,
        sweep: Sweep,
        trials: Sequence[Trial],
        outcomes: Mapping[str, Outcome],
        nodes: Sequence[NodeType],
    ) -> None:
        self.sweep, self.trials, self.nodes, self.need = sweep, trials, nodes, trials[0].resources
        self.outcomes = [outcomes[trial.id] for trial in trials]
        self.times = [outcome.seconds for outcome in self.outcomes]
        self._plans: dict[Resources, Plan] = {}

    def advice(self) -> Iterator[str]:
        need, typical = self.need, statistics.median(self.times)
        if typical < _SHORTEST:
            return
        cpus = [o.usage["cpu_s"] / max(o.status["duration_s"], 1e-3) for o in self.outcomes]
        used, busy = statistics.median(cpus), self._median("busy_threads")
        asked = f"asked for {count(need.cpus, 'CPU')}, used {used:.1f}"
        fewer = max(1, math.ceil(max(cpus) - 0.2)) if max(cpus) > 0.4 else 0.5
        if (
            need.cpus >= 2
            and busy >= 2
            and 0.25 < used < 1.2
            and self._median("top_process_share") > 0.85
        ):
            times = f"and fit {need.cpus:g} times as many"
            cause = f"{asked} with {busy:.0f} busy threads: probably the GIL; use processes, or"
            yield self._line("cpus", 1, "1", cause, times)
        elif need.cpus >= 2 * fewer and need.cpus > 1:
            yield self._line("cpus", fewer, f"{fewer:g}", f"{asked};")
        on_gpu = [peak for outcome in self.outcomes if (peak := outcome.gpu_peak)]
        peaks = {
            # Too little would make trials fail, so the advice needs a look at nearly all.
            "gpu_memory": max(on_gpu) if len(on_gpu) >= 0.9 * len(self.outcomes) else 0,
            "memory": max(outcome.usage.get("memory", 0) for outcome in self.outcomes),
        }
        for key, peak in peaks.items():
            label = key.replace("gpu_", "GPU ")
            enough, declared = tidy_size(peak * _HEADROOM), getattr(need, key)
            if key == "gpu_memory" and need.whole_gpus:
                yield from self._whole_card(peak, enough)
            elif peak and declared >= 1.5 * enough:
                cause = f"asked for {format_size(declared)} of {label}, used {format_size(peak)};"
                yield self._line(key, enough, format_size(enough), cause)
        longest = timed(need, max(self.times), self.nodes).time
        if need.time_known and not 0.67 * typical < need.time < 2 * longest:
            mean = statistics.fmean(self.times)
            better = format_time(timed(need, mean, self.nodes).time)
            hours = self._hours(need) * abs(need.time / mean - 1)
            off = f"{hours:.2g} node-hours too {'high' if need.time > mean else 'low'}"
            yield (
                f"{self._where('time')}: declared {format_time(need.time)}, took "
                f"{format_time(typical)}; set `time: {better}`, since the estimate was {off}"
            )
        yield from self._host_limits()

    def _whole_card(self, peak: int, enough: int) -> Iterator[str]:
        card, use = max(node.gpu_memory for node in self.nodes), self._median("gpu_use")
        if self.need.gpus == 1 and peak and 2 * enough <= card and use < 50:
            smaller = replace(self.need, gpus=0, gpu_memory=enough)
            yield (
                f"{self._where('gpus')}: had a whole GPU, used {format_size(peak)} and {use:.0f}% "
                f"of it; set `gpu_memory: {format_size(enough)}` instead{self._saving(smaller)}"
            )

    def _host_limits(self) -> Iterator[str]:
        if self.need.is_slice and self._plan(self.need).limited_by.startswith(("CPUs", "memory")):
            limit = self._plan(self.need).limited_by.partition(" (")[0]
            key = limit.lower()
            saving = self._saving(replace(self.need, **{key: type(getattr(self.need, key))(0)}))
            yield (
                f"{self._where(key)}: the packing is limited by {limit}, not by the GPU; lower "
                f"`{key}`, or use a node type with more for each GPU{saving}"
            )

    def _line(self, key: str, value: Any, text: str, cause: str, more: str = "") -> str:
        saving = self._saving(replace(self.need, **{key: value}))
        if not more and "would save no" in saving:
            return ""
        return f"{self._where(key)}: {cause} set `{key}: {text}`{more and ' '}{more}{saving}"

    def _where(self, key: str) -> str:
        where = self.sweep.locate(self.need, key)
        return f"{where.file}:{where.line}"

    def _median(self, key: str) -> float:
        return float(statistics.median(outcome.usage.get(key, 0) for outcome in self.outcomes))

    def _saving(self, other: Resources) -> str:
        before, after = self._hours(self.need), self._hours(other)
        if after > 0.99 * before:
            return " (it would save no node-hours in a sweep of this size)"
        return f", to save up to {before - after:.2g} of {before:.2g} node-hours"

    def _hours(self, need: Resources) -> float:
        return self._plan(need).node_hours * max(1, len(self.trials) / _SAMPLE)

    def _plan(self, need: Resources) -> Plan:
        """Of these trials with that size and their real times."""
        if need not in self._plans:
            pairs = zip(self.trials[:_SAMPLE], self.times, strict=False)
            trials = [replace(t, resources=timed(need, time, self.nodes)) for t, time in pairs]
            self._plans[need] = make_plan(trials, self.nodes, Goal(effort=0.05))
        return self._plans[need]
