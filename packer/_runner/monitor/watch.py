"""Looks at the running trials, and stops the one that puts the others at risk."""

from __future__ import annotations

import signal
import time
from collections import Counter
from typing import Callable, Sequence

from packer._protocol.events import GpuSample, NodeSampled
from packer._protocol.spec import GpuActivity
from packer._runner.attempt import Attempt, StopReason, by_top_pid
from packer._runner.gpu.watch import GpuWatch
from packer._runner.monitor import memory
from packer._runner.monitor.memory_files import FileUser, MemoryFiles
from packer._runner.monitor.throttle import Throttle
from packer._runner.node import Node
from packer._runner.process.tree import ProcessTree

_SHARE = 0.0015
"""Of one core, for each of the kinds of reading memory."""
_PROCESS_SHARE = 0.001
"""The same for finding the trials' processes and reading their CPU time."""
_URGENT_SHARE = 0.02
"""The same for counting pages, while a pilot is measured or memory is short."""
_COUNTING_BURST = 120.0
"""Seconds over which the cost of counting pages and files is averaged."""
_SMALL_EXCESS = 64 << 20
"""Bytes over a trial's declared memory."""


class ResourceWatch:
    """Keeps the attempts' meters up to date, reports the node's use and guards its memory."""

    def __init__(
        self, node: Node, gpu_watch: GpuWatch, running: Callable[[], Sequence[Attempt]]
    ) -> None:
        self._node = node
        self._gpu_watch = gpu_watch
        self._running = running
        self._began = self._counted_at = self._reported_at = time.monotonic()
        self._gauge = memory.MemoryGauge(node.spec.node.memory)
        self._process_throttle = Throttle(0.5, _PROCESS_SHARE)
        self._memory_throttle = Throttle(0.1, _SHARE)
        self._files_throttle = Throttle(0.1, _SHARE, burst=_COUNTING_BURST)
        self._counting_throttle = Throttle(0, _SHARE, burst=_COUNTING_BURST)
        self._urgent_counting_throttle = Throttle(0, _URGENT_SHARE, burst=_COUNTING_BURST)
        self._is_short = False
        self._files = MemoryFiles(node.scratch)
        self._files_found_at = self._began

    def poll(self) -> None:
        """Take the readings that are due. The job's loop calls this at each turn."""
        by_pid = by_top_pid(self._running())
        attempts = list(by_pid.values())
        now = time.monotonic()
        self._count_trials_per_gpu(attempts, now)
        if not attempts:
            return
        # The longer the job, the fewer reports.
        if now > self._reported_at + max(1, (now - self._began) / 40):
            self._reported_at = now
            self._report(attempts)
        if self._process_throttle.is_due():
            processes = ProcessTree()
            self._node.oom_kills.poll()
            for pid, attempt in by_pid.items():
                attempt.meter.read_processes(processes, pid)
            self._process_throttle.done()
        if self._files_throttle.is_due():
            if self._files.have_changed():
                self._find_files(attempts)
            self._files_throttle.done()
        if self._memory_throttle.is_due():
            for pid, attempt in by_pid.items():
                if not attempt.meter.pids:
                    attempt.meter.pids = [pid]
                attempt.meter.footprint.glance(attempt.meter.pids)
            self._is_short = self._gauge.is_short()
            self._guard_memory(attempts)
            self._memory_throttle.done()
            self._count_pages(attempts)

    def _find_files(self, attempts: Sequence[Attempt]) -> None:
        """Tell each attempt which files it keeps in memory."""
        self._files_found_at = time.monotonic()
        clock_offset = time.time() - self._files_found_at
        users = [FileUser(a.meter.pids, a.scratch, a.started + clock_offset) for a in attempts]
        for attempt, files in zip(attempts, self._files.sizes(users)):
            attempt.meter.footprint.files = files

    def _count_pages(self, attempts: Sequence[Attempt]) -> None:
        """Count the pages of the attempts that are due, longest ago first, as the cost allows."""
        is_urgent = self._is_short or any(attempt.trial.is_pilot for attempt in attempts)
        throttle = self._urgent_counting_throttle if is_urgent else self._counting_throttle
        due = [a.meter.footprint for a in attempts if a.meter.footprint.is_count_due()]
        began = time.monotonic()
        for footprint in sorted(due, key=lambda each: each.counted_at):
            if not throttle.is_due():
                return
            # One search for files serves all attempts, and those at rest until their next count.
            oldest_usable = began if footprint.has_changed() else footprint.counted_at
            if self._files_found_at < oldest_usable:
                self._find_files(attempts)
            footprint.count()
            throttle.done()

    def _count_trials_per_gpu(self, attempts: Sequence[Attempt], now: float) -> None:
        """Tell each attempt on a GPU how many trials that GPU has had since the last count."""
        cards = {}
        for attempt in attempts:
            if gpus := attempt.other_gpus or attempt.gpus:
                cards[attempt] = gpus[0].uuid or gpus[0].device
        counts = Counter(cards.values())
        for attempt, card in cards.items():
            seconds = now - max(self._counted_at, attempt.started)
            attempt.meter.gpu.add_trial_count(counts[card], seconds)
        self._counted_at = now

    def _report(self, attempts: Sequence[Attempt]) -> None:
        """Tell the driver what the node's trials use now."""
        self._node.events.emit(
            NodeSampled(
                cpus=round(sum(attempt.meter.cpus for attempt in attempts), 2),
                memory=sum(attempt.meter.memory for attempt in attempts),
                gpus=[self._gpu_sample(gpu.uuid) for gpu in self._node.gpus],
            )
        )

    def _gpu_sample(self, uuid: str) -> GpuSample | None:
        """Return a GPU's memory in use, and the fields of its ``GpuActivity``."""
        watch = self._gpu_watch
        if uuid not in watch.memory_used:
            return None
        return GpuSample(watch.memory_used[uuid], *watch.activity.get(uuid, GpuActivity()))

    def _guard_memory(self, attempts: Sequence[Attempt]) -> None:
        """If memory runs short, kill the trial that is furthest over what it has declared."""
        if any(attempt.stop_reason is StopReason.OUT_OF_MEMORY for attempt in attempts):
            return
        for attempt in attempts:
            is_over_declared = 0 < attempt.trial.resources.memory < attempt.meter.memory
            if is_over_declared and not attempt.is_preferred_for_oom_kill:
                attempt.is_preferred_for_oom_kill = True
                memory.prefer_for_oom_kill(attempt.meter.pids)
        sizes = [attempt.meter.memory for attempt in attempts]
        excess = [size - a.trial.resources.memory for size, a in zip(sizes, attempts)]
        worst = max(excess)
        # Where something else fills the machine, stopping a small trial would help nobody.
        endangers_node = self._is_short and worst > _SMALL_EXCESS
        if endangers_node or (worst > 0 and self._gauge.exceeds_allowance(sizes)):
            attempts[excess.index(worst)].stop(StopReason.OUT_OF_MEMORY, signal.SIGKILL)
