"""Which trial starts next, and on which GPUs.

Trials start in the plan's order as soon as there is room. While the first in line must wait, a
later one may pass it if, by the estimates, that does not delay it. Once a trial has ended far from
its estimate, the plan's exact fit is lost. From then on a slot goes to the shape that left it, long
trials go first so that the job ends on short ones, and room is held only for multi-GPU trials.
There is no I/O here, so that benchmarks can replay plans through this very rule.
"""

from __future__ import annotations

import copy
import math
from collections import deque
from dataclasses import dataclass
from typing import Collection, Iterator, NamedTuple, Sequence

from packer._protocol.status import TrialResources

_SLACK = 1e-6
_DRIFT = 0.03
MUCH_LESS = 0.8
"""With less than this share of its memory free, a GPU is in use by something else."""


class Need(NamedTuple):
    whole: int
    share: float
    gpu_memory: int
    cpus: float
    memory: int
    compute: float = 0
    """The part of a GPU that the plan has booked for it, from its measured use."""

    @classmethod
    def of(cls, resources: TrialResources, compute: float) -> Need:
        """Return what a trial with those resources occupies."""
        share = resources.gpus if resources.is_slice else 0
        whole = int(resources.gpus)
        return cls(whole, share, resources.gpu_memory, resources.cpus, resources.memory, compute)

    @property
    def is_slice(self) -> bool:
        return not self.whole and bool(self.share or self.gpu_memory)


@dataclass(eq=False)
class QueuedTrial:
    id: str
    need: Need
    time: float
    gpus: tuple[int, ...]
    """The planned GPUs; once it has started, the real ones."""
    order: int = 0
    end: float = 0


class Capacity:
    """What is free on the node."""

    def __init__(
        self, cpus: float, memory: float, gpu_memory: Sequence[float], per_gpu: float
    ) -> None:
        self.cpus, self.memory = cpus, memory
        self.gpu_memory = list(gpu_memory)
        self.share = [1.0] * len(gpu_memory)
        self.trial_count = [0.0] * len(gpu_memory)
        self.compute = [0.0] * len(gpu_memory)
        """What is booked. Unlike a declared share, it has a limit that the runner corrects."""
        self.compute_limit = [1.0] * len(gpu_memory)
        self.per_gpu = [per_gpu] * len(gpu_memory)
        self.closed: Collection[int] = ()
        self._ranked = sorted(gpu_memory, reverse=True)

    def copy(self) -> Capacity:
        twin = copy.copy(self)
        twin.gpu_memory, twin.share = list(self.gpu_memory), list(self.share)
        twin.trial_count, twin.compute = list(self.trial_count), list(self.compute)
        return twin

    def accepts(self, need: Need, gpu: int) -> bool:
        if need.whole or not self.trial_count[gpu]:
            # An empty GPU takes what it has too little room for, unless others have much more.
            usual = MUCH_LESS * self._ranked[max(1, need.whole) - 1]
            is_roomy = self.gpu_memory[gpu] >= min(need.gpu_memory or math.inf, usual)
            return not self.trial_count[gpu] and gpu not in self.closed and is_roomy
        return (
            self.trial_count[gpu] < self.per_gpu[gpu]
            and gpu not in self.closed
            and need.share <= self.share[gpu] + _SLACK
            and need.gpu_memory <= self.gpu_memory[gpu]
            and (not need.compute or need.compute <= self._spare_compute(gpu) + _SLACK)
        )

    def _spare_compute(self, gpu: int) -> float:
        return self.compute_limit[gpu] - self.compute[gpu]

    def find(self, need: Need, planned: tuple[int, ...]) -> tuple[int, ...] | None:
        if need.cpus > self.cpus + _SLACK or need.memory > self.memory:
            return None
        if all(self.accepts(need, gpu) for gpu in planned):
            return planned
        free = [gpu for gpu in range(len(self.share)) if self.accepts(need, gpu)]
        free.sort(key=lambda gpu: (self.gpu_memory[gpu], self.share[gpu]))
        return tuple(sorted(free[: len(planned)])) if len(free) >= len(planned) else None

    def take(self, need: Need, gpus: tuple[int, ...], copies: int = 1) -> None:
        self.cpus -= copies * need.cpus
        self.memory -= copies * need.memory
        for gpu in gpus:
            if need.whole:
                self.trial_count[gpu] = math.inf if copies > 0 else 0
            else:
                self.trial_count[gpu] += copies
                self.share[gpu] -= copies * need.share
                self.compute[gpu] += copies * need.compute
                self.gpu_memory[gpu] -= copies * need.gpu_memory


class Dispatcher:
    def __init__(self, capacity: Capacity, queued_trials: Sequence[QueuedTrial]) -> None:
        self.free = capacity
        self.running: dict[str, QueuedTrial] = {}
        self.on_plan = True
        self._vacated: QueuedTrial | None = None
        self.late: list[QueuedTrial] = []
        """Not started, since the job would have ended first."""
        self.queues: dict[Need, deque[QueuedTrial]] = {}
        for order, queued in enumerate(queued_trials):
            queued.order = order
            self.queues.setdefault(queued.need, deque()).append(queued)

    def finish(self, queued: QueuedTrial, now: float) -> None:
        if self.on_plan and abs(now - queued.end) > _DRIFT * queued.time:
            self._leave_plan()
        del self.running[queued.id]
        self._vacated = queued
        self.free.take(queued.need, queued.gpus, -1)

    def _leave_plan(self) -> None:
        self.on_plan = False
        for need, waiting in self.queues.items():
            places = [(queued.order, queued.gpus) for queued in waiting]
            self.queues[need] = deque(sorted(waiting, key=lambda queued: -queued.time))
            for queued, (order, gpus) in zip(self.queues[need], places):
                queued.order, queued.gpus = order, gpus

    def requeue(self, queued: QueuedTrial) -> None:
        self.queues.setdefault(queued.need, deque()).appendleft(queued)

    def _drop(self, time_left: float) -> list[QueuedTrial]:
        """Takes out of the lines those at their heads that could not end in time."""
        dropped = []
        for need, waiting in list(self.queues.items()):
            while waiting and waiting[0].time > time_left + _SLACK:
                dropped.append(waiting.popleft())
            if not waiting:
                del self.queues[need]
        return dropped

    def starts(self, now: float, time_left: float = math.inf) -> Iterator[QueuedTrial]:
        while True:
            self.late += self._drop(time_left)
            found = self._next(now)
            if not found:
                return
            queued, gpus = found
            queued.gpus, queued.end = gpus, now + queued.time
            self.queues[queued.need].popleft()
            if not self.queues[queued.need]:
                del self.queues[queued.need]
            self.running[queued.id] = queued
            self.free.take(queued.need, gpus)
            yield queued

    def _next(self, now: float) -> tuple[QueuedTrial, tuple[int, ...]] | None:
        heads = sorted((waiting[0] for waiting in self.queues.values()), key=lambda t: t.order)
        if successor := self._successor(heads):
            return successor
        reservation = None
        for queued in heads:
            gpus = self.free.find(queued.need, queued.gpus)
            if gpus is None:
                continue
            first = heads[0]
            if queued is first or (not self.on_plan and first.need.whole < 2):
                return queued, gpus
            when, then = reservation = reservation or self._reserve(first)
            if now + queued.time <= when + _SLACK:
                return queued, gpus
            spare = then.copy()
            spare.take(queued.need, gpus)
            if spare.find(first.need, first.gpus) is not None:
                return queued, gpus
        return None

    def _successor(
        self, heads: Sequence[QueuedTrial]
    ) -> tuple[QueuedTrial, tuple[int, ...]] | None:
        """Keeps the plan's mix on each GPU, unless that shape is over a wave ahead of the plan."""
        ended, self._vacated = self._vacated, None
        if self.on_plan or not ended or ended.need not in self.queues:
            return None
        queued = self.queues[ended.need][0]
        gpus = self.free.find(queued.need, ended.gpus)
        is_due = queued.order <= heads[0].order + len(self.running)
        return (queued, gpus) if is_due and gpus is not None else None

    def _reserve(self, queued: QueuedTrial) -> tuple[float, Capacity]:
        """When the ticket should find room, and what will be free then."""
        then = self.free.copy()
        when = math.inf
        for other in sorted(self.running.values(), key=lambda t: t.end):
            if other.end > when + _SLACK:
                break
            then.take(other.need, other.gpus, -1)
            if when == math.inf and then.find(queued.need, queued.gpus) is not None:
                when = other.end
        return when, then
