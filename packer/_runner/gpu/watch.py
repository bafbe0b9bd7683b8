"""Samples what the GPUs, and the trials on them, are using."""

from __future__ import annotations

import queue
import statistics
import threading
import time
from collections import deque
from typing import Callable, NamedTuple, Sequence

from packer._protocol.spec import GpuActivity
from packer._runner.attempt import Attempt, by_top_pid
from packer._runner.gpu.device import GpuProcess
from packer._runner.gpu.discovery import gpu_reader
from packer._runner.gpu.nvidia_smi import NvidiaSmi
from packer._runner.gpu.strays import StrayFinder
from packer._runner.monitor.throttle import Throttle
from packer._runner.node import Node
from packer._runner.process.procfs import ancestors

_SMALLEST_CONTEXT = 96 << 20
"""Bytes. No CUDA process holds less; the MPS server does."""
_TICK = 0.1
_MEMORY_SHARE = 0.001
"""Of one core, for reading memory through NVML. To wake the thread for it costs as much again."""
_ACTIVITY_SHARE = 0.001
"""The same for reading activity."""
_SMI_SHARE = 0.003
"""Of the time, spent waiting for nvidia-smi."""
_UPDATE_METERS_EVERY = 0.5
"""Seconds after which the trials are told again of memory that has not changed."""
_LIST_AT_LEAST_EVERY = 5.0
"""Seconds. One trial may take just the memory that another frees."""


class ActivityReading(NamedTuple):
    """The activity of each GPU, by its UUID, over the ``seconds`` before ``taken_at``."""

    activities: dict[str, GpuActivity]
    taken_at: float
    seconds: float


class GpuWatch:
    """Reads the GPUs in a thread of its own, and hands each running trial its part.

    A GPU's total memory is cheap to read, so that is read often, and the costly list of its
    processes only when the total has moved.
    """

    def __init__(self, node: Node, running: Callable[[], Sequence[Attempt]]) -> None:
        self._node = node
        self._running = running
        self._uuids = [gpu.uuid for gpu in node.gpus if gpu.uuid]
        self.memory_used: dict[str, int] = {}
        self.activity: dict[str, GpuActivity] = {}
        self.idle: dict[str, GpuActivity] = {}
        """The GPUs' activity before the first trial."""
        self.readings: queue.SimpleQueue[ActivityReading] = queue.SimpleQueue()
        self.durations: deque[float] = deque(maxlen=25)
        """Of the last trials on GPUs that succeeded."""
        self._began = self._activity_at = self._listed_at = time.monotonic()
        self._meters_updated_at = 0.0
        self._processes: list[GpuProcess] = []
        self._owners: dict[int, Attempt | None] = {}
        if self._uuids:
            self._reader = gpu_reader()
            installed = self._reader.gpus()
            self._all_uuids = [gpu.uuid for gpu in installed]
            self._strays = StrayFinder(installed, node.events)
            self._all_listed_at = 0.0
            self.idle = self._reader.activity(self._uuids)
            self.idle.update({gpu.uuid: GpuActivity() for gpu in node.gpus if gpu.was_busy})
            threading.Thread(target=self._read_forever, daemon=True).start()

    def _read_forever(self) -> None:
        """Read memory and activity as often as their cost allows, while trials use the GPUs."""
        if isinstance(self._reader, NvidiaSmi):
            memory_throttle = Throttle(0.2, _SMI_SHARE, clock=time.monotonic)
        else:
            memory_throttle = Throttle(0, _MEMORY_SHARE, burst=15)
        # NVML wants over 0.1 s between two samples.
        activity_throttle = Throttle(0.15, _ACTIVITY_SHARE)
        while True:
            attempts = [a for a in self._running() if a.gpus and a.process]
            longest = self._longest_pause()
            if attempts and memory_throttle.is_due(longest):
                self._read_memory(attempts)
                memory_throttle.done()
                if activity_throttle.is_due(longest):
                    self._read_activity(attempts)
                    activity_throttle.done()
            time.sleep(max(_TICK, min(memory_throttle.seconds_left(), longest, 1)))

    def _longest_pause(self) -> float:
        """Return how long a reading may wait, whatever it costs, for every trial to be seen."""
        is_only_trial = len(self._node.spec.trials) == 1 and not self.durations
        if is_only_trial or any(attempt.trial.is_pilot for attempt in self._running()):
            return 0
        if durations := list(self.durations):
            return min(60, statistics.median(durations) / 3)
        return min(60, (time.monotonic() - self._began) / 2)

    def _read_memory(self, attempts: Sequence[Attempt]) -> None:
        """Read the GPUs' memory in use, and list their processes if it has changed."""
        before = self.memory_used
        self.memory_used = self._reader.memory_used(self._uuids)
        now = time.monotonic()
        is_due = now > self._listed_at + self._longest_unlisted(now) or self._strays.suspects
        if self.memory_used != before or is_due:
            self._list_processes(now)
        elif now < self._meters_updated_at + _UPDATE_METERS_EVERY:
            return
        self._meters_updated_at = now
        self._update_meters(attempts, now)

    def _longest_unlisted(self, now: float) -> float:
        """Return how old the list of processes may get. Early in a job, trials may be brief."""
        return min(_LIST_AT_LEAST_EVERY, max(1, (now - self._began) / 4))

    def _list_processes(self, now: float) -> None:
        """List the GPUs' processes, and find the trials that are on a GPU not their own.

        The GPUs that the job was not given are looked at only now and then.
        """
        uuids = self._uuids
        self._listed_at = now
        has_strays = any(attempt.other_gpus is not None for attempt in self._running())
        if has_strays or now >= self._all_listed_at + self._longest_unlisted(now):
            uuids = self._all_uuids
            self._all_listed_at = now
        self._processes = self._reader.processes(uuids)
        attempts = [attempt for attempt in self._running() if attempt.process]
        self._find_owners(attempts)
        by_owner: dict[Attempt, list[GpuProcess]] = {}
        for process in self._processes:
            if owner := self._owners[process.pid]:
                by_owner.setdefault(owner, []).append(process)
        self._strays.judge(attempts, by_owner, self.memory_used)

    def _update_meters(self, attempts: Sequence[Attempt], now: float) -> None:
        """Tell each attempt how much memory it holds on one of its GPUs, where that is known."""
        used: dict[Attempt, int] = {}
        for process in self._processes:
            if owner := self._owners[process.pid]:
                used[owner] = used.get(owner, 0) + process.memory
                if process.is_mps_client:
                    owner.client_pids.add(process.pid)
        for attempt in attempts:
            if used:
                memory: int | None = used.get(attempt, 0) // len(attempt.gpus)
            else:
                memory = self._memory_rise(attempt, attempts)
            if memory is not None:
                attempt.meter.gpu.add_memory(memory, now - attempt.started)

    def _find_owners(self, attempts: Sequence[Attempt]) -> None:
        """Find the attempt, if any, that each process on the GPUs belongs to."""
        tops = by_top_pid(attempts)
        owners = {}
        for process in self._processes:
            owner = self._owners.get(process.pid)
            if owner is None:
                owner = next((tops[pid] for pid in ancestors(process.pid) if pid in tops), None)
            owners[process.pid] = owner
        self._owners = owners

    def _memory_rise(self, attempt: Attempt, attempts: Sequence[Attempt]) -> int | None:
        """Return how far its GPUs' memory in use has risen, if the attempt has them alone.

        That is all there is to go by where the GPU's driver names no process.
        """
        rises = [
            max(0, self.memory_used[gpu.uuid] - gpu.used)
            for gpu in attempt.gpus
            if gpu.uuid in self.memory_used
        ]
        if not rises:
            return None
        rise = max(rises)
        if attempt.uses_mps and rise < _SMALLEST_CONTEXT:
            rise = 0
        is_shared = any(other is not attempt and other.gpus == attempt.gpus for other in attempts)
        if not is_shared:
            return rise
        if rise >= _SMALLEST_CONTEXT and attempt.meter.gpu.peak_memory is None:
            self._node.events.note(
                "The driver does not say here which process uses a GPU, as in many containers. "
                "GPU memory is known only from trials that had a card alone, such as pilots."
            )
        return None

    def _read_activity(self, attempts: Sequence[Attempt]) -> None:
        """Read how hard the GPUs work, for the attempts' meters and for ``readings``."""
        self.activity = self._reader.activity(self._uuids)
        now = time.monotonic()
        seconds = now - self._activity_at
        self._activity_at = now
        for attempt in attempts:
            cards = [self.activity.get(gpu.uuid) for gpu in attempt.other_gpus or attempt.gpus]
            attempt.meter.gpu.is_card_busy = any(card and (card.use or card.sm) for card in cards)
            if activity := self.activity.get(attempt.gpus[0].uuid):
                attempt.meter.gpu.add_activity(activity, now - attempt.started, seconds)
        self.readings.put(ActivityReading(self.activity, now, seconds))
