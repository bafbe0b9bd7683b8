"""Jobs in time: ``max_count`` of a type at once."""

import bisect
import heapq
from collections.abc import Iterable, Sequence
from functools import cached_property

from packer._planning.problem import (
    HOUR,
    TOLERANCE,
    UNLIMITED,
    NodeOption,
    PackedJob,
    PackingProblem,
)


class NodeTimes:
    """The time that each node has left before the deadline, for types with a ``max_count``."""

    def __init__(self, problem: PackingProblem, booked: Iterable[PackedJob] = ()) -> None:
        self.deadline = problem.deadline or UNLIMITED
        self.left: dict[str, list[float]] = {
            option.node.name: [self.deadline] * min(count, len(problem.groups.items))
            for option in problem.options
            if problem.deadline and (count := option.node.max_count)
        }
        if self.left:
            for job in sorted(booked, key=lambda job: -job.duration):
                self.book(job.option, job.length)

    def max_length(self, option: NodeOption) -> int:
        """The greatest length of the kind's next job."""
        left = self.left.get(option.node.name)
        return min(option.max_length, option.length_in(left[-1])) if left else option.max_length

    def capacity(self, option: NodeOption) -> float:
        if not (left := self.left.get(option.node.name)):
            return UNLIMITED
        parts = (
            divmod(max(0, time) + TOLERANCE, option.duration(option.max_length)) for time in left
        )
        return sum(
            full * option.max_length + max(0, option.length_in(rest)) for full, rest in parts
        )

    def book(self, option: NodeOption, length: int) -> float:
        """Puts a job on the fullest node that has time for it, and returns its start."""
        if not (left := self.left.get(option.node.name)):
            return 0
        duration = option.duration(length)
        time = left.pop(min(bisect.bisect_left(left, duration - 2 * TOLERANCE), len(left) - 1))
        bisect.insort(left, time - duration)
        return self.deadline - time


class Schedule:
    def __init__(self, problem: PackingProblem, jobs: Iterable[PackedJob]) -> None:
        self.problem = problem
        self.jobs = sorted(jobs, key=lambda job: -job.duration)

    @cached_property
    def starts(self) -> list[float]:
        """Longest first, each job on the node that is free first, unless that ends too late."""
        free: dict[str, list[float]] = {}
        starts = []
        for job in self.jobs:
            node = job.option.node
            nodes = free.setdefault(node.name, [])
            full = node.max_count is not None and len(nodes) >= node.max_count
            starts.append(heapq.heappop(nodes) if full else 0)
            heapq.heappush(nodes, starts[-1] + job.duration)
        if self._end(starts) > (self.problem.deadline or UNLIMITED) + 4 * TOLERANCE:
            node_times = NodeTimes(self.problem)
            return [node_times.book(job.option, job.length) for job in self.jobs]
        return starts

    def _end(self, starts: Sequence[float]) -> float:
        return max((s + b.duration for s, b in zip(starts, self.jobs, strict=True)), default=0)

    @cached_property
    def makespan(self) -> float:
        return self._end(self.starts)

    def ends_by(self, deadline: float | None) -> bool:
        return deadline is None or self.makespan <= deadline + 4 * TOLERANCE

    @cached_property
    def weighted(self) -> float:
        return sum(job.cost for job in self.jobs)

    def value(self, measure: str) -> float:
        def weight(job: PackedJob) -> float:
            if measure == "gpu-hours":
                return job.gpus
            return (job.option.node.price or 0) if measure == "cost" else 1

        return sum(weight(job) * job.duration for job in self.jobs) / HOUR


def best_of(problem: PackingProblem, schedules: Iterable[Schedule | None]) -> Schedule | None:
    """The cheapest that meets the deadline; among equals, the one that ends first."""
    valid = [s for s in schedules if s and s.ends_by(problem.deadline)]
    return min(
        valid,
        key=lambda s: (float(f"{s.weighted:.11g}"), round(s.makespan), len(s.jobs)),
        default=None,
    )
