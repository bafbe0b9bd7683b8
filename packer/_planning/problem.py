"""The packing problem in whole numbers, so that no comparison depends on rounding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from packer._model import NodeType, Resources, Trial

SECOND = 10**6
HOUR = 3600 * SECOND
ONE = 10**9
"""One CPU, or one GPU's compute."""
ENDLESS = 1 << 62


class Shape(NamedTuple):
    """What a trial occupies while it runs."""

    whole: int
    share: int
    gpu_memory: int
    cpus: int
    memory: int

    @classmethod
    def of(cls, need: Resources) -> "Shape":
        share = max(1, _units(need.gpus)) if 0 < need.gpus < 1 else 0
        return cls(need.whole_gpus, share, need.gpu_memory, _units(need.cpus), need.memory)

    @property
    def is_slice(self) -> bool:
        return not self.whole and bool(self.share or self.gpu_memory)


@dataclass(frozen=True, eq=False)
class Kind:
    """A way to rent a node type: all of its GPUs, or fewer where GPUs are what is billed."""

    node: NodeType
    gpus: int
    gpu_memory: int
    per_gpu: int
    cpus: int
    memory: int
    startup: int
    horizon: int
    """The most time that a job has for trials."""
    weight: float
    """What an hour of it adds to the objective."""
    times: Sequence[int]
    """Each trial's time on this type."""

    def holds(self, shape: Shape) -> bool:
        return (
            (shape.whole or shape.is_slice) <= self.gpus
            and shape.gpu_memory <= self.gpu_memory
            and shape.cpus <= self.cpus
            and shape.memory <= self.memory
        )

    def load(self, shape: Shape) -> tuple[float, ...]:
        """The share of each of the node's resources that the shape takes."""
        gpus = self.gpus or 1
        if shape.is_slice:
            card = (shape.share / ONE, shape.gpu_memory / (self.gpu_memory or 1), 1 / self.per_gpu)
        else:
            card = (shape.whole,) * 3
        return (*(part / gpus for part in card), shape.cpus / self.cpus, shape.memory / self.memory)


RESOURCE_NAMES = ("GPU compute", "GPU memory", "max_per_gpu", "CPUs", "memory")
"""In the order of ``Kind.load``."""


class Run(NamedTuple):
    start: int
    trial: int
    gpus: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Batch:
    """One job's trials."""

    kind: Kind
    runs: Sequence[Run]

    @cached_property
    def length(self) -> int:
        times = self.kind.times
        return max(run.start + times[run.trial] for run in self.runs)

    @property
    def duration(self) -> int:
        return self.kind.startup + self.length

    @property
    def cost(self) -> float:
        return self.kind.weight * self.duration / HOUR


class Sweep:
    """The trials, grouped by shape, and their times on each node type."""

    def __init__(self, trials: Sequence[Trial], nodes: Sequence[NodeType]) -> None:
        # Sorted, so that the order of a manifest's lines does not change the plan.
        self.trials = sorted(trials, key=lambda trial: trial.id)
        self.nodes = sorted(nodes, key=lambda node: node.name)
        of_size = {need: Shape.of(need) for need in {trial.resources for trial in trials}}
        self.shapes = sorted(set(of_size.values()), reverse=True)
        number = {shape: index for index, shape in enumerate(self.shapes)}
        self.shape_of = [number[of_size[trial.resources]] for trial in self.trials]
        self.nominal = [ticks(trial.resources.time) for trial in self.trials]
        self.members: list[list[int]] = [[] for _ in self.shapes]
        """Each shape's trials, shortest first."""
        for trial in sorted(range(len(trials)), key=self.nominal.__getitem__):
            self.members[self.shape_of[trial]].append(trial)
        self.times: dict[float, list[int]] = {}
        for speed in {node.speed for node in nodes}:
            over, under = Fraction(str(speed)).as_integer_ratio()
            self.times[speed] = [-(-time * under // over) for time in self.nominal]

    def problem(self, measure: str, deadline: int | None = None, thrift: float = 0) -> "Problem":
        """``thrift`` blends the price into the measure, from none (0) to price alone (1)."""
        kinds = []
        dearest = max(node.price or 0 for node in self.nodes) or 1
        for node in self.nodes:
            limit = min(deadline or ENDLESS, ticks(node.max_time) if node.max_time else ENDLESS)
            whole = Kind(
                node,
                node.gpus,
                node.gpu_memory,
                node.max_per_gpu or ENDLESS,
                ENDLESS if node.cpus is None else max(1, _units(node.cpus)),
                ENDLESS if node.memory is None else max(1, node.memory),
                ticks(node.startup),
                limit - ticks(node.startup),
                (node.price or 0) if measure == "cost" else 1,
                self.times[node.speed],
            )
            options = [whole]
            if measure == "gpu-hours":
                options = [replace(whole, gpus=n, weight=n) for n in range(node.gpus, -1, -1)]
            for kind in options:
                if kind.horizon > 0 and any(map(kind.holds, self.shapes)):
                    weight = (1 - thrift) * kind.weight + thrift * (node.price or 0) / dearest
                    kinds.append(replace(kind, weight=weight))
        return Problem(self, kinds, deadline)


@dataclass(frozen=True, eq=False)
class Problem:
    """Run every trial for the least weighted time, by the deadline."""

    sweep: Sweep
    kinds: Sequence[Kind]
    deadline: int | None

    def homes(self, trial: int) -> list[Kind]:
        shape = self.sweep.shapes[self.sweep.shape_of[trial]]
        return [k for k in self.kinds if k.times[trial] <= k.horizon and k.holds(shape)]

    @property
    def has_homes(self) -> bool:
        return all(self.homes(members[-1]) for members in self.sweep.members)


def ticks(seconds: float) -> int:
    return round(seconds * SECOND)


def _units(amount: float) -> int:
    # Rounded down, so that three trials of 0.3333333333333333 and six of 1/6 fit in one.
    return math.floor(Fraction(str(amount)) * ONE)
