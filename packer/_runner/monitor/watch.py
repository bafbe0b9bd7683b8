"""Looks at the running trials, and stops the one that puts the others at risk."""

from __future__ import annotations

import signal
import time
from collections import Counter
from typing import Callable, Sequence

from packer._protocol.events import GpuSample, NodeSampled
from packer._protocol.spec import GpuActivity
from packer._runner.attempt import Attempt
from packer._runner.gpu.watch import GpuWatch
from packer._runner.monitor import memory
from packer._runner.monitor.throttle import Throttle
from packer._runner.node import Node
from packer._runner.process.tree import ProcessTree

_SHARE = 0.0015
"""Of one core, for each of the two kinds of look."""


class ResourceWatch:
    def __init__(self, node: Node, running: Callable[[], Sequence[Attempt]]) -> None:
        self._node, self._running = node, running
        self.gpu_watch = GpuWatch(node, running)
        self._began = self._counted = self._reported = time.monotonic()
        self._gauge = memory.MemoryGauge(node.spec.node.memory)
        self._finding, self._weighing = Throttle(0.5, _SHARE), Throttle(0.1, _SHARE)

    def poll(self) -> None:
        running = [(a, process.pid) for a in self._running() for process in [a.process] if process]
        now = time.monotonic()
        trial_counts = Counter(attempt.gpus[0].device for attempt, _ in running if attempt.gpus)
        for attempt, _ in running if trial_counts else ():
            if attempt.gpus:
                seconds = now - max(self._counted, attempt.started)
                attempt.meter.gpu.add_trial_count(trial_counts[attempt.gpus[0].device], seconds)
        self._counted = now
        if running and now > self._reported + max(1, (now - self._began) / 40):
            self._reported = now
            self._report([attempt for attempt, _ in running])
        if running and self._finding.is_due():
            processes, self._node.oom_kills = ProcessTree(), memory.oom_kills()
            for attempt, pid in running:
                attempt.meter.find(processes, pid)
            self._finding.done()
        if running and self._weighing.is_due():
            for attempt, pid in running:
                attempt.meter.pids = attempt.meter.pids or [pid]
                attempt.meter.read_memory()
            self._guard([attempt for attempt, _ in running])
            self._weighing.done()

    def _report(self, attempts: Sequence[Attempt]) -> None:
        """The node's use, ever less often as the job gets longer."""
        self._node.events.emit(
            NodeSampled(
                cpus=round(
                    sum(a.meter.samples[-1][1] or 0 for a in attempts if a.meter.samples), 2
                ),
                memory=sum(attempt.meter.memory for attempt in attempts),
                gpus=[self._state_of(gpu.uuid) for gpu in self._node.gpus],
            )
        )

    def _state_of(self, uuid: str) -> GpuSample | None:
        """Return a GPU's memory in use, and the fields of its ``GpuActivity``."""
        if uuid not in self.gpu_watch.memory_used:
            return None
        return GpuSample(
            self.gpu_watch.memory_used[uuid], *self.gpu_watch.activity.get(uuid, GpuActivity())
        )

    def _guard(self, attempts: Sequence[Attempt]) -> None:
        if any(attempt.stopped == "out-of-memory" for attempt in attempts):
            return
        sizes = [attempt.meter.memory for attempt in attempts]
        for attempt in attempts:
            if (
                0 < attempt.trial.resources.memory < attempt.meter.memory
                and not attempt.is_preferred_for_oom_kill
            ):
                attempt.is_preferred_for_oom_kill = True
                memory.prefer_for_oom_kill(attempt.meter.pids)
        short = self._gauge.is_short()
        if not short and not self._gauge.exceeds_allowance(sizes):
            return
        sizes = [memory.proportional_size(a.meter.pids) or a.meter.memory for a in attempts]
        excess = [size - a.trial.resources.memory for size, a in zip(sizes, attempts)]
        worst = max(excess)
        # Where something else fills the machine, stopping a small trial would help nobody.
        if (short and worst > 64 << 20) or (worst > 0 and self._gauge.exceeds_allowance(sizes)):
            attempts[excess.index(worst)].stop("out-of-memory", signal.SIGKILL)
