"""The packing problem in whole numbers, so that no comparison depends on rounding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from packer._model import NodeType, Resources, Trial

SECOND = 10**6
HOUR = 3600 * SECOND
WHOLE = 10**9
"""One CPU, or one GPU's compute."""
UNLIMITED = 1 << 62
TOLERANCE = 0.05
"""Durations are floats, since a speed divides them. They are equal within this many ticks."""


class Shape(NamedTuple):
    """What a trial occupies while it runs."""

    whole: int
    share: int
    gpu_memory: int
    cpus: int
    memory: int

    @classmethod
    def of(cls, need: Resources) -> "Shape":
        share = max(1, _units(need.share)) if need.share else 0
        return cls(need.whole_gpus, share, need.gpu_memory, _units(need.cpus), need.memory)

    @property
    def is_slice(self) -> bool:
        return not self.whole and bool(self.share or self.gpu_memory)


@dataclass(frozen=True, eq=False)
class NodeOption:
    """A way to rent a node type: all of its GPUs, or fewer where GPUs are what is billed.

    Inside a job, time is counted as the manifest declares it, whatever the type's speed. That is
    a *length*. A *duration* is real time, with the startup.
    """

    node: NodeType
    gpus: int
    gpu_memory: int
    per_gpu: int
    cpus: int
    memory: int
    startup: int
    weight: float
    """What an hour of it adds to the objective."""
    max_length: int = UNLIMITED
    """The greatest length of a job."""
    capacity: int = UNLIMITED
    """The greatest length of all the node type's jobs together."""

    @cached_property
    def key(self) -> tuple[str, int]:
        return self.node.name, self.gpus

    @cached_property
    def rate(self) -> float:
        """What a search pays for an hour. Never zero, so that free nodes are not squandered."""
        return self.weight or 1e-5

    def duration(self, length: float) -> float:
        return self.startup + length / self.node.speed

    def length_in(self, duration: float) -> int:
        if duration >= UNLIMITED:
            return UNLIMITED
        return math.floor((duration - self.startup) * self.node.speed + TOLERANCE)

    def cost(self, length: float) -> float:
        return self.rate * self.duration(length) / HOUR

    def dominates(self, other: "NodeOption") -> bool:
        """Whether any job of the other kind could move to this one at no cost."""
        more = ("gpus", "gpu_memory", "per_gpu", "cpus", "memory", "max_length")
        return (
            self.capacity == UNLIMITED
            and all(getattr(self, name) >= getattr(other, name) for name in more)
            and self.node.speed >= other.node.speed
            and self.startup <= other.startup
            and self.weight <= other.weight
        )

    @cached_property
    def hourly(self) -> float:
        """The cost of an hour of length in jobs that are as long as they may be."""
        return self.cost(self.max_length) * HOUR / self.max_length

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
            gpu = (shape.share / WHOLE, shape.gpu_memory / (self.gpu_memory or 1), 1 / self.per_gpu)
        else:
            gpu = (shape.whole,) * 3
        return (*(part / gpus for part in gpu), shape.cpus / self.cpus, shape.memory / self.memory)


RESOURCE_NAMES = ("GPU compute", "GPU memory", "max_per_gpu", "CPUs", "memory")
"""In the order of ``Kind.load``."""


class PlacedTrial(NamedTuple):
    """A trial in a job. Trials of equal shape and time are told apart only in the final plan."""

    start: int
    shape: int
    time: int
    gpus: tuple[int, ...]


TrialSize = tuple[int, int]
"""A shape and a time."""


@dataclass(frozen=True, eq=False)
class PackedJob:
    """One job's trials."""

    option: NodeOption
    trials: Sequence[PlacedTrial]

    @cached_property
    def length(self) -> int:
        return max((trial.start + trial.time for trial in self.trials), default=0)

    @cached_property
    def duration(self) -> float:
        return self.option.duration(self.length)

    @cached_property
    def cost(self) -> float:
        return self.option.cost(self.length)

    @cached_property
    def gpus(self) -> int:
        return len({gpu for trial in self.trials for gpu in trial.gpus})

    @cached_property
    def items(self) -> list[TrialSize]:
        return [(trial.shape, trial.time) for trial in self.trials]


@dataclass(frozen=True)
class ShapeLoads:
    """What a kind offers each shape."""

    holds: NDArray[np.bool_]
    loads: NDArray[np.float64]
    """A row of ``Kind.load`` for each shape."""
    width: NDArray[np.float64]


class TrialGroups:
    """The trials, grouped by shape, and the node types."""

    def __init__(self, trials: Sequence[Trial], nodes: Sequence[NodeType]) -> None:
        # Sorted, so that the order of a manifest's lines does not change the plan.
        self.nodes = sorted(nodes, key=lambda node: node.name)
        of_size = {need: Shape.of(need) for need in {trial.resources for trial in trials}}
        self.shapes = sorted(set(of_size.values()), reverse=True)
        number = {shape: index for index, shape in enumerate(self.shapes)}
        self.trials: dict[TrialSize, list[Trial]] = {}
        for trial in sorted(trials, key=lambda trial: trial.id):
            item = number[of_size[trial.resources]], _ticks_up(trial.resources.time)
            self.trials.setdefault(item, []).append(trial)
        self.items = sorted(item for item, alike in self.trials.items() for _ in alike)
        self.shape_of, self.times = np.array(self.items, dtype=np.int64).T
        self.counts = np.bincount(self.shape_of)
        self.longest = self.times[np.cumsum(self.counts) - 1]
        self.grid = int(np.gcd.reduce(self.times))
        """Some best plan starts and ends everything at a multiple of this."""
        self.grids = np.gcd.reduceat(self.times, np.cumsum(self.counts) - self.counts).tolist()
        self.needs = np.array(self.shapes, dtype=np.int64).T
        self._shape_loads: dict[tuple[object, ...], ShapeLoads] = {}

    def shape_loads(self, option: NodeOption) -> ShapeLoads:
        key = option.key, option.per_gpu, option.cpus, option.memory
        if key not in self._shape_loads:
            loads = np.array([option.load(shape) for shape in self.shapes])
            holds = np.array([option.holds(shape) for shape in self.shapes])
            self._shape_loads[key] = ShapeLoads(holds, loads, np.maximum(loads.max(axis=1), 1e-12))
        return self._shape_loads[key]

    def problem(
        self,
        measure: str,
        deadline: int | None = None,
        *,
        price_weight: float = 0,
        sharing: bool = True,
    ) -> "PackingProblem":
        """``thrift`` blends the price into the measure, from none (0) to price alone (1)."""
        options = []
        dearest = max(node.price or 0 for node in self.nodes) or 1
        for node in self.nodes:
            whole = NodeOption(
                node,
                node.gpus,
                node.gpu_memory,
                (node.max_per_gpu or UNLIMITED) if sharing else 1,
                UNLIMITED if node.cpus is None else max(1, _units(node.cpus)),
                UNLIMITED if node.memory is None else max(1, node.memory),
                ticks(node.startup),
                (node.price or 0) if measure == "cost" else 1,
            )
            sizes = [whole := self._limited(whole, deadline)]
            if measure == "gpu-hours":
                sizes = [replace(whole, gpus=n, weight=n) for n in range(node.gpus + 1)]
            for option in sizes:
                if (
                    self.shape_loads(option).holds[self.shape_of]
                    & (self.times <= option.max_length)
                ).any():
                    weight = (1 - price_weight) * option.weight + price_weight * (
                        node.price or 0
                    ) / dearest
                    options.append(replace(option, weight=weight))
        kept: list[NodeOption] = []
        for option in options:
            if not any(other.dominates(option) for other in kept):
                kept = [other for other in kept if not option.dominates(other)] + [option]
        return PackingProblem(
            self, kept, deadline, [option for option in options if option not in kept]
        )

    def _limited(self, option: NodeOption, deadline: int | None) -> NodeOption:
        def length(duration: float) -> int:
            exact = max(0, option.length_in(duration))
            return exact if exact == UNLIMITED else exact // self.grid * self.grid

        node = option.node
        max_length = length(min(deadline or UNLIMITED, ticks(node.max_time or 0) or UNLIMITED))
        capacity = UNLIMITED
        if deadline and node.max_count and max_length:
            full, rest = divmod(deadline + TOLERANCE, option.duration(max_length))
            capacity = min(UNLIMITED, node.max_count * (int(full) * max_length + length(rest)))
        return replace(option, max_length=max_length, capacity=capacity)


@dataclass(frozen=True, eq=False)
class PackingProblem:
    """Run every trial for the least weighted time, by the deadline."""

    groups: TrialGroups
    options: Sequence[NodeOption]
    deadline: int | None
    dominated: Sequence[NodeOption] = ()
    """Kinds that a best plan can do without."""

    @cached_property
    def can_run(self) -> NDArray[np.bool_]:
        """For each kind, the trials that it can run."""
        groups = self.groups
        rows = [
            groups.shape_loads(option).holds[groups.shape_of] & (groups.times <= option.max_length)
            for option in self.options
        ]
        return np.array(rows, dtype=bool).reshape(len(rows), len(groups.times))

    @property
    def is_placeable(self) -> bool:
        return bool(self.can_run.any(axis=0).all())


def ticks(seconds: float) -> int:
    return round(seconds * SECOND)


def _ticks_up(seconds: float) -> int:
    """A trial's slot is never shorter than the trial."""
    return max(1, math.ceil(seconds * SECOND - 0.01))


def _units(amount: float) -> int:
    # Rounded down, so that three trials of 0.3333333333333333 and six of 1/6 fit in one.
    return math.floor(Fraction(str(amount)) * WHOLE)
