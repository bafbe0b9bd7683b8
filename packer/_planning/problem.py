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
ONE = 10**9
"""One CPU, or one GPU's compute."""
ENDLESS = 1 << 62
BLUR = 0.05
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
class Kind:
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
    horizon: int = ENDLESS
    """The greatest length of a job."""
    capacity: int = ENDLESS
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
        if duration >= ENDLESS:
            return ENDLESS
        return math.floor((duration - self.startup) * self.node.speed + BLUR)

    def cost(self, length: float) -> float:
        return self.rate * self.duration(length) / HOUR

    def outdoes(self, other: "Kind") -> bool:
        """Whether any job of the other kind could move to this one at no cost."""
        more = ("gpus", "gpu_memory", "per_gpu", "cpus", "memory", "horizon")
        return (
            self.capacity == ENDLESS
            and all(getattr(self, name) >= getattr(other, name) for name in more)
            and self.node.speed >= other.node.speed
            and self.startup <= other.startup
            and self.weight <= other.weight
        )

    @cached_property
    def hourly(self) -> float:
        """The cost of an hour of length in jobs that are as long as they may be."""
        return self.cost(self.horizon) * HOUR / self.horizon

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
    """A trial in a job. Trials of equal shape and time are told apart only in the final plan."""

    start: int
    shape: int
    time: int
    gpus: tuple[int, ...]


Item = tuple[int, int]
"""A shape and a time."""


@dataclass(frozen=True, eq=False)
class Batch:
    """One job's trials."""

    kind: Kind
    runs: Sequence[Run]

    @cached_property
    def length(self) -> int:
        return max((run.start + run.time for run in self.runs), default=0)

    @cached_property
    def duration(self) -> float:
        return self.kind.duration(self.length)

    @cached_property
    def cost(self) -> float:
        return self.kind.cost(self.length)

    @cached_property
    def gpus(self) -> int:
        return len({gpu for run in self.runs for gpu in run.gpus})

    @cached_property
    def items(self) -> list[Item]:
        return [(run.shape, run.time) for run in self.runs]


@dataclass(frozen=True)
class Table:
    """What a kind offers each shape."""

    holds: NDArray[np.bool_]
    loads: NDArray[np.float64]
    """A row of ``Kind.load`` for each shape."""
    width: NDArray[np.float64]


class Sweep:
    """The trials, grouped by shape, and the node types."""

    def __init__(self, trials: Sequence[Trial], nodes: Sequence[NodeType]) -> None:
        # Sorted, so that the order of a manifest's lines does not change the plan.
        self.nodes = sorted(nodes, key=lambda node: node.name)
        of_size = {need: Shape.of(need) for need in {trial.resources for trial in trials}}
        self.shapes = sorted(set(of_size.values()), reverse=True)
        number = {shape: index for index, shape in enumerate(self.shapes)}
        self.trials: dict[Item, list[Trial]] = {}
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
        self._tables: dict[tuple[object, ...], Table] = {}

    def table(self, kind: Kind) -> Table:
        key = kind.key, kind.per_gpu, kind.cpus, kind.memory
        if key not in self._tables:
            loads = np.array([kind.load(shape) for shape in self.shapes])
            holds = np.array([kind.holds(shape) for shape in self.shapes])
            self._tables[key] = Table(holds, loads, np.maximum(loads.max(axis=1), 1e-12))
        return self._tables[key]

    def problem(
        self, measure: str, deadline: int | None = None, *, thrift: float = 0, sharing: bool = True
    ) -> "Problem":
        """``thrift`` blends the price into the measure, from none (0) to price alone (1)."""
        kinds = []
        dearest = max(node.price or 0 for node in self.nodes) or 1
        for node in self.nodes:
            whole = Kind(
                node,
                node.gpus,
                node.gpu_memory,
                (node.max_per_gpu or ENDLESS) if sharing else 1,
                ENDLESS if node.cpus is None else max(1, _units(node.cpus)),
                ENDLESS if node.memory is None else max(1, node.memory),
                ticks(node.startup),
                (node.price or 0) if measure == "cost" else 1,
            )
            options = [whole := self._limited(whole, deadline)]
            if measure == "gpu-hours":
                options = [replace(whole, gpus=n, weight=n) for n in range(node.gpus + 1)]
            for kind in options:
                if (self.table(kind).holds[self.shape_of] & (self.times <= kind.horizon)).any():
                    weight = (1 - thrift) * kind.weight + thrift * (node.price or 0) / dearest
                    kinds.append(replace(kind, weight=weight))
        kept: list[Kind] = []
        for kind in kinds:
            if not any(other.outdoes(kind) for other in kept):
                kept = [other for other in kept if not kind.outdoes(other)] + [kind]
        return Problem(self, kept, deadline, [kind for kind in kinds if kind not in kept])

    def _limited(self, kind: Kind, deadline: int | None) -> Kind:
        def length(duration: float) -> int:
            exact = max(0, kind.length_in(duration))
            return exact if exact == ENDLESS else exact // self.grid * self.grid

        node = kind.node
        horizon = length(min(deadline or ENDLESS, ticks(node.max_time or 0) or ENDLESS))
        capacity = ENDLESS
        if deadline and node.max_count and horizon:
            full, rest = divmod(deadline + BLUR, kind.duration(horizon))
            capacity = min(ENDLESS, node.max_count * (int(full) * horizon + length(rest)))
        return replace(kind, horizon=horizon, capacity=capacity)


@dataclass(frozen=True, eq=False)
class Problem:
    """Run every trial for the least weighted time, by the deadline."""

    sweep: Sweep
    kinds: Sequence[Kind]
    deadline: int | None
    outdone: Sequence[Kind] = ()
    """Kinds that a best plan can do without."""

    @cached_property
    def homes(self) -> NDArray[np.bool_]:
        """For each kind, the trials that it can run."""
        sweep = self.sweep
        rows = [
            sweep.table(kind).holds[sweep.shape_of] & (sweep.times <= kind.horizon)
            for kind in self.kinds
        ]
        return np.array(rows, dtype=bool).reshape(len(rows), len(sweep.times))

    @property
    def has_homes(self) -> bool:
        return bool(self.homes.any(axis=0).all())


def ticks(seconds: float) -> int:
    return round(seconds * SECOND)


def _ticks_up(seconds: float) -> int:
    """A trial's slot is never shorter than the trial."""
    return max(1, math.ceil(seconds * SECOND - 0.01))


def _units(amount: float) -> int:
    # Rounded down, so that three trials of 0.3333333333333333 and six of 1/6 fit in one.
    return math.floor(Fraction(str(amount)) * ONE)
