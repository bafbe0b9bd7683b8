"""Jobs in time: ``max_count`` of a type at once."""

import heapq
from collections.abc import Iterable, Sequence
from functools import cached_property

from packer._planning.problem import HOUR, Batch, Problem


class Schedule:
    def __init__(self, batches: Sequence[Batch]) -> None:
        self.batches = sorted(batches, key=lambda batch: -batch.duration)

    @cached_property
    def starts(self) -> list[int]:
        """Longest first, each job on the node that is free first."""
        free: dict[str, list[int]] = {}
        starts = []
        for batch in self.batches:
            node = batch.kind.node
            nodes = free.setdefault(node.name, [])
            full = node.max_count is not None and len(nodes) >= node.max_count
            starts.append(heapq.heappop(nodes) if full else 0)
            heapq.heappush(nodes, starts[-1] + batch.duration)
        return starts

    @cached_property
    def makespan(self) -> int:
        return max(s + batch.duration for s, batch in zip(self.starts, self.batches, strict=True))

    @cached_property
    def node_hours(self) -> float:
        return sum(batch.duration for batch in self.batches) / HOUR

    @cached_property
    def gpu_hours(self) -> float:
        used = (len({gpu for run in batch.runs for gpu in run.gpus}) for batch in self.batches)
        return sum(n * batch.duration for n, batch in zip(used, self.batches, strict=True)) / HOUR

    @cached_property
    def cost(self) -> float:
        return sum((b.kind.node.price or 0) * b.duration for b in self.batches) / HOUR

    @cached_property
    def weighted(self) -> float:
        return sum(batch.cost for batch in self.batches)

    def value(self, measure: str) -> float:
        if measure == "gpu-hours":
            return self.gpu_hours
        return self.cost if measure == "cost" else self.node_hours


def best_of(problem: Problem, schedules: Iterable[Schedule | None]) -> Schedule | None:
    """The cheapest that meets the deadline; among equals, the one that ends first."""
    deadline = problem.deadline
    valid = [s for s in schedules if s and (deadline is None or s.makespan <= deadline)]
    return min(
        valid, key=lambda s: (round(s.weighted, 9), s.makespan, len(s.batches)), default=None
    )
