"""What the measurements say to change in the manifest, and what that would save."""

import math
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from packer._model import Goal, LimitingResource, NodeType, Plan, Resources, Sweep, Trial
from packer._model.units import count, format_size, format_time
from packer._planning import make_plan
from packer._results import Outcome
from packer._sizing.resize import tidy_size, timed

_SHORTEST = 1.0
"""Seconds. A shorter trial is mostly the interpreter starting."""
_MOST_GROUPS = 3
_SAMPLE = 400
_HEADROOM = 1.2
_SATURATED = 85
"""Percent."""
_QUICK = Goal(effort=0.05)


def advise(sweep: Sweep, outcomes: Mapping[str, Outcome], nodes: Sequence[NodeType]) -> list[str]:
    groups: dict[Resources, list[Trial]] = {}
    for trial in sweep.trials:
        outcome, need = outcomes.get(trial.id), trial.resources
        if outcome and outcome.is_timed and outcome.is_measured and not need.auto:
            groups.setdefault(need, []).append(trial)
    largest = Counter({need: len(alike) for need, alike in groups.items()}).most_common(
        _MOST_GROUPS
    )
    return [
        line
        for need, _ in largest
        if any(not node.lacks(need) for node in nodes)
        for line in _AdviceGroup(sweep, groups[need], outcomes, nodes).advice()
        if line
    ]


class _AdviceGroup:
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
        typical = statistics.median(self.times)
        if typical < _SHORTEST:
            return
        if self._is_saturated:
            yield self._full_card()
        else:
            yield from self._cpus()
            yield from self._memory()
        yield from self._time(typical)
        if not self._is_saturated:
            yield from self._host_limits()

    @property
    def _is_saturated(self) -> bool:
        """Whether the trials filled the cards that they shared, so that more would gain nothing."""
        shared = [outcome for outcome in self.outcomes if outcome.shared_its_gpu]
        if 2 * len(shared) < len(self.outcomes):
            return False
        return statistics.median(outcome.gpu_busy or 0 for outcome in shared) >= _SATURATED

    @property
    def _spins(self) -> bool:
        """Whether the trials work on a GPU, and so keep a core busy while they wait for it."""
        return self._median("gpu_use") > 0 and self._median("gpu_memory") > 0

    def _full_card(self) -> str:
        busy = statistics.median(o.gpu_busy or 0 for o in self.outcomes if o.shared_its_gpu)
        line = (
            f"{self._where('gpu_memory')}: the GPU was saturated ({busy:.0f}% busy with "
            f"{self._median('per_gpu'):.0f} trials at once), so smaller requests would save nothing"
        )
        if statistics.median(outcome.cpus_used for outcome in self.outcomes) > 0.8:
            line += "; a trial's busy core spins while it waits for the card"
        if not any(outcome.used_mps for outcome in self.outcomes):
            line += "; MPS may get more from it"
        return line

    def _cpus(self) -> Iterator[str]:
        need = self.need
        cpus = [o.usage.cpu_s / max(o.status.duration_s, 1e-3) for o in self.outcomes]
        used, busy = statistics.median(cpus), self._median("busy_threads")
        asked = f"asked for {count(need.cpus, 'CPU')}, used {used:.1f}"
        fewer = max(1, math.ceil(max(cpus) - 0.2)) if max(cpus) > 0.4 else 0.5
        is_one_process = self._median("top_process_share") > 0.85
        if (
            need.cpus >= 2
            and busy >= 2
            and 0.25 < used < 1.2
            and is_one_process
            and not self._spins
        ):
            times = f"and fit {need.cpus:g} times as many"
            cause = f"{asked} with {busy:.0f} busy threads: probably the GIL; use processes, or"
            yield self._line("cpus", 1, "1", cause, times)
        elif need.cpus >= 2 * fewer and need.cpus > 1:
            yield self._line("cpus", fewer, f"{fewer:g}", f"{asked};")

    def _memory(self) -> Iterator[str]:
        need = self.need
        on_gpu = [peak for outcome in self.outcomes if (peak := outcome.gpu_peak)]
        peaks = {
            # Too little would make trials fail, so the advice needs a look at nearly all.
            "gpu_memory": max(on_gpu) if len(on_gpu) >= 0.9 * len(self.outcomes) else 0,
            "memory": max(outcome.usage.memory for outcome in self.outcomes),
        }
        for key, peak in peaks.items():
            label = key.replace("gpu_", "GPU ")
            enough, declared = tidy_size(peak * _HEADROOM), getattr(need, key)
            if key == "gpu_memory" and need.whole_gpus:
                yield from self._whole_card(peak, enough)
            elif peak and declared >= 1.5 * enough:
                cause = f"asked for {format_size(declared)} of {label}, used {format_size(peak)};"
                yield self._line(key, enough, format_size(enough), cause)

    def _time(self, typical: float) -> Iterator[str]:
        need = self.need
        longest = timed(need, max(self.times), self.nodes).time
        if need.time_known and not 0.67 * typical < need.time < 2 * longest:
            mean = statistics.fmean(self.times)
            better = format_time(timed(need, mean, self.nodes).time)
            declared = make_plan(self.trials[:_SAMPLE], self.nodes, _QUICK)
            hours = abs(self._scaled(declared) - self._hours(need))
            off = f"{hours:.2g} node-hours too {'high' if need.time > mean else 'low'}"
            yield (
                f"{self._where('time')}: declared {format_time(need.time)}, took "
                f"{format_time(typical)}; set `time: {better}`, since the estimate was {off}"
            )

    def _whole_card(self, peak: int, enough: int) -> Iterator[str]:
        card, use = max(node.gpu_memory for node in self.nodes), self._median("gpu_use")
        if self.need.gpus == 1 and peak and 2 * enough <= card and use < 50:
            smaller = replace(self.need, gpus=0, gpu_memory=enough)
            yield (
                f"{self._where('gpus')}: had a whole GPU, used {format_size(peak)} and {use:.0f}% "
                f"of it; set `gpu_memory: {format_size(enough)}` instead{self._saving(smaller)}"
            )

    def _host_limits(self) -> Iterator[str]:
        bottleneck = self._plan(self.need).limited_by if self.need.is_slice else None
        if not bottleneck or bottleneck.is_longest_trial:
            return
        limit = bottleneck.resource
        if limit in (LimitingResource.CPUS, LimitingResource.MEMORY):
            key = limit.lower()
            saving = self._saving(replace(self.need, **{key: type(getattr(self.need, key))(0)}))
            fix = "use a node type with more for each GPU"
            used = statistics.median(outcome.cpus_used for outcome in self.outcomes)
            if key != "cpus" or used < 0.7 * self.need.cpus:
                fix = f"lower `{key}`, or {fix}"
            cause = f"the packing is limited by {limit}, not by the GPU"
            yield f"{self._where(key)}: {cause}; {fix}{saving}"

    def _line(self, key: str, value: Any, text: str, cause: str, more: str = "") -> str:
        """Word the advice to set a key. Without ``more``, it is empty if it saves nothing."""
        changed = replace(self.need, **{key: value})
        if not more and not self._would_save(changed):
            return ""
        advice = f"set `{key}: {text}` {more}".rstrip()
        return f"{self._where(key)}: {cause} {advice}{self._saving(changed)}"

    def _would_save(self, other: Resources) -> bool:
        return self._hours(other) <= 0.99 * self._hours(self.need)

    def _where(self, key: str) -> str:
        where = self.sweep.locate(self.need, key)
        return f"{where.file}:{where.line}"

    def _median(self, key: str) -> float:
        return float(statistics.median(getattr(o.usage, key) or 0 for o in self.outcomes))

    def _saving(self, other: Resources) -> str:
        before, after = self._hours(self.need), self._hours(other)
        if not self._would_save(other):
            return " (it would save no node-hours in a sweep of this size)"
        return f", to save up to {before - after:.2g} of {before:.2g} node-hours"

    def _hours(self, need: Resources) -> float:
        return self._scaled(self._plan(need))

    def _scaled(self, plan: Plan) -> float:
        """Return the node-hours of all the trials, from a plan for the first of them."""
        startup = plan.jobs[0].node.startup / 3600
        return startup + (plan.node_hours - startup) * max(1, len(self.trials) / _SAMPLE)

    def _plan(self, need: Resources) -> Plan:
        """Of these trials with that size and their real times."""
        if need not in self._plans:
            pairs = zip(self.trials[:_SAMPLE], self.times, strict=False)
            trials = [replace(t, resources=timed(need, time, self.nodes)) for t, time in pairs]
            self._plans[need] = make_plan(trials, self.nodes, _QUICK)
        return self._plans[need]
