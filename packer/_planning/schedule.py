"""Jobs in time: ``max_count`` of a type at once."""

import bisect
import heapq
from collections.abc import Iterable, Sequence
from functools import cached_property

from packer._planning.problem import BLUR, ENDLESS, HOUR, Batch, Kind, Problem


class Tracks:
    """The time that each node has left before the deadline, for types with a ``max_count``."""

    def __init__(self, problem: Problem, booked: Iterable[Batch] = ()) -> None:
        self.deadline = problem.deadline or ENDLESS
        self.left: dict[str, list[float]] = {
            kind.node.name: [self.deadline] * min(count, len(problem.sweep.items))
            for kind in problem.kinds
            if problem.deadline and (count := kind.node.max_count)
        }
        if self.left:
            for batch in sorted(booked, key=lambda batch: -batch.duration):
                self.book(batch.kind, batch.length)

    def horizon(self, kind: Kind) -> int:
        """The greatest length of the kind's next job."""
        left = self.left.get(kind.node.name)
        return min(kind.horizon, kind.length_in(left[-1])) if left else kind.horizon

    def capacity(self, kind: Kind) -> float:
        if not (left := self.left.get(kind.node.name)):
            return ENDLESS
        parts = (divmod(max(0, time) + BLUR, kind.duration(kind.horizon)) for time in left)
        return sum(full * kind.horizon + max(0, kind.length_in(rest)) for full, rest in parts)

    def book(self, kind: Kind, length: int) -> float:
        """Puts a job on the fullest node that has time for it, and returns its start."""
        if not (left := self.left.get(kind.node.name)):
            return 0
        duration = kind.duration(length)
        time = left.pop(min(bisect.bisect_left(left, duration - 2 * BLUR), len(left) - 1))
        bisect.insort(left, time - duration)
        return self.deadline - time


class Schedule:
    def __init__(self, problem: Problem, batches: Iterable[Batch]) -> None:
        self.problem = problem
        self.batches = sorted(batches, key=lambda batch: -batch.duration)

    @cached_property
    def starts(self) -> list[float]:
        """Longest first, each job on the node that is free first, unless that ends too late."""
        free: dict[str, list[float]] = {}
        starts = []
        for batch in self.batches:
            node = batch.kind.node
            nodes = free.setdefault(node.name, [])
            full = node.max_count is not None and len(nodes) >= node.max_count
            starts.append(heapq.heappop(nodes) if full else 0)
            heapq.heappush(nodes, starts[-1] + batch.duration)
        if self._end(starts) > (self.problem.deadline or ENDLESS) + 4 * BLUR:
            tracks = Tracks(self.problem)
            return [tracks.book(batch.kind, batch.length) for batch in self.batches]
        return starts

    def _end(self, starts: Sequence[float]) -> float:
        return max((s + b.duration for s, b in zip(starts, self.batches, strict=True)), default=0)

    @cached_property
    def makespan(self) -> float:
        return self._end(self.starts)

    def ends_by(self, deadline: float | None) -> bool:
        return deadline is None or self.makespan <= deadline + 4 * BLUR

    @cached_property
    def weighted(self) -> float:
        return sum(batch.cost for batch in self.batches)

    def value(self, measure: str) -> float:
        def weight(batch: Batch) -> float:
            if measure == "gpu-hours":
                return batch.gpus
            return (batch.kind.node.price or 0) if measure == "cost" else 1

        return sum(weight(batch) * batch.duration for batch in self.batches) / HOUR


def best_of(problem: Problem, schedules: Iterable[Schedule | None]) -> Schedule | None:
    """The cheapest that meets the deadline; among equals, the one that ends first."""
    valid = [s for s in schedules if s and s.ends_by(problem.deadline)]
    return min(
        valid,
        key=lambda s: (float(f"{s.weighted:.11g}"), round(s.makespan), len(s.batches)),
        default=None,
    )
