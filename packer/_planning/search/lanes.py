"""Fills one job with lanes: slots that run trials of one shape, one after another."""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from packer._planning.capacity import FreeCapacity
from packer._planning.ilp.pricing import Pattern
from packer._planning.ilp.solver import Floats, Ints
from packer._planning.problem import NodeOption, PlacedTrial, Shape
from packer._planning.search.unplaced import UnplacedTrials

_WHOLE_GPU = Shape(1, 0, 0, 0, 0)


@dataclass(frozen=True)
class Lane:
    start: int
    shape: int
    gpus: tuple[int, ...]
    times: list[int]

    def trials(self) -> Iterator[PlacedTrial]:
        start = self.start
        for time in sorted(self.times, reverse=True):
            yield PlacedTrial(start, self.shape, time, self.gpus)
            start += time


@dataclass(eq=False)
class LaneGroup:
    """Lanes that open together, and how much longer they are to run."""

    pattern: Pattern
    time: float
    pattern_gpus: list[int]
    cpus: int
    memory: int


class RankWeights(NamedTuple):
    """What counts in a shape's favour, against the room that starting it would strand."""

    large: float = 0.3
    gpus: float = 1
    long: float = 0.3
    urgent: float = 1
    """Its longest trial has to start soon or never."""


class JobFiller:
    """Moves through the job's time. Lanes open only at ``now``, so later there is no less room."""

    def __init__(
        self, option: NodeOption, target: int, unplaced: UnplacedTrials, quota: Floats
    ) -> None:
        self.option, self.target, self.unplaced, self.quota = option, target, unplaced, quota
        self.shapes, self.shape_loads = unplaced.groups.shapes, unplaced.groups.shape_loads(option)
        self.free, self.now, self.length = FreeCapacity(option), 0, 0
        self._longest = int(unplaced.longest.max())
        self.lanes: list[Lane] = []
        self._running: list[tuple[int, int, tuple[int, ...]]] = []

    def resume(self, now: int, pattern_gpus: set[int], kept: Sequence[PlacedTrial]) -> None:
        """Goes on from that moment, on those cards only, around the runs that are kept."""
        self.now, free = now, self.free
        changes = []
        for trial in kept:
            need, end = self.shapes[trial.shape], trial.start + trial.time
            if end <= now:
                continue
            if trial.start < now and pattern_gpus.issuperset(trial.gpus):
                free.take(need, trial.gpus)
                heapq.heappush(self._running, (end, trial.shape, trial.gpus))
            else:
                changes += [(trial.start, need.cpus, need.memory), (end, -need.cpus, -need.memory)]
        changes.sort()
        free.cpus -= max(itertools.accumulate(change[1] for change in changes), default=0)
        free.memory -= max(itertools.accumulate(change[2] for change in changes), default=0)
        for gpu in set(range(self.option.gpus)) - pattern_gpus:
            free.take(_WHOLE_GPU, (gpu,))
        self.unplaced.effort.spend(10 + 0.6 * len(changes))

    def _open(self, shape: int, gpus: tuple[int, ...], times: list[int]) -> None:
        if times:
            end = self.now + sum(times)
            self.lanes.append(Lane(self.now, shape, gpus, times))
            self.free.take(self.shapes[shape], gpus)
            heapq.heappush(self._running, (end, shape, gpus))
            self.quota[shape] -= end - self.now
            self.length = max(self.length, end)
        self.unplaced.effort.spend(9)

    def _advance(self) -> bool:
        if not self._running or not self.unplaced.times:
            return False
        self.now = self._running[0][0]
        while self._running and self._running[0][0] == self.now:
            _, shape, gpus = heapq.heappop(self._running)
            self.free.take(self.shapes[shape], gpus, -1)
        return self.now < self.target

    def follow_patterns(self, units: Sequence[LaneGroup]) -> None:
        """Follows the LP's patterns, and returns at the moment when the last one has opened."""
        unplaced, free, grid = self.unplaced, self.free, self.unplaced.groups.grid
        while True:
            window, pending = self.target - self.now, False
            for unit in units:
                unplaced.effort.spend(0.5)
                while unit.time > 0:
                    length = min(round(unit.time / grid) * grid, window)
                    if not free.fits(len(unit.pattern_gpus), unit.cpus, unit.memory):
                        pending = True
                        break
                    gpu = dict(zip(unit.pattern_gpus, free.idle_gpus(), strict=False))
                    before = len(self.lanes)
                    for shape, pattern_gpus in unit.pattern:
                        self._open(
                            shape, tuple(gpu[c] for c in pattern_gpus), unplaced.lane(shape, length)
                        )
                    if len(self.lanes) == before and length == window:
                        break
                    unit.time = unit.time - length if len(self.lanes) > before else 0
            soon = self._running and self.target - self._running[0][0] >= unplaced.shortest.min()
            if not (pending and soon and self._advance()):
                return

    def fill_by_rank(self, rank: str, weights: RankWeights, noise: Floats, lanes: bool) -> None:
        """Whenever there is room, starts the shape that ranks highest among those that fit."""
        unplaced, free, shape_loads = self.unplaced, self.free, self.shape_loads
        live = np.flatnonzero(shape_loads.holds & (unplaced.shortest <= self.target - self.now))
        needs = np.vstack([unplaced.groups.needs[:, live], unplaced.shortest[live]])
        loads, noise = (
            np.c_[shape_loads.loads[live, :3].max(axis=1), shape_loads.loads[live, 3:]],
            noise[live],
        )
        fixed = shape_loads.width[live] * noise
        while len(live):
            window = self.target - self.now
            fit = np.flatnonzero((needs <= np.array([*free.most(), window])[:, None]).all(axis=0))
            unplaced.effort.spend(9 + len(live) * 0.012)
            if len(fit) > 1:
                if rank == "widest":
                    score = fixed[fit]
                elif rank == "longest":
                    score = (
                        np.minimum(unplaced.longest[live[fit]], window) * noise[fit] + fixed[fit]
                    )
                else:
                    score = self._balance(weights, live, loads, fit) + (noise[fit] - 1) / 4
                owed = self.quota[live[fit]] > 0
                fit = fit[np.argsort(-np.where(owed, score, -1 / score), kind="stable")]
                unplaced.effort.spend(12 + len(fit) * 0.08)
            for index in fit:
                shape = int(live[index])
                if (gpus := free.find(self.shapes[shape])) is not None:
                    near = lanes or window < 2.5 * unplaced.longest[shape]
                    self._open(
                        shape, gpus, (unplaced.lane if near else unplaced.one)(shape, window)
                    )
                    needs[-1, index] = unplaced.shortest[shape]
                    break
            else:
                if not self._advance():
                    return

    def _balance(self, weights: RankWeights, live: Ints, loads: Floats, fit: Ints) -> Floats:
        """Favours what leaves the free room in the proportions that the waiting trials need."""
        free, option, unplaced = self.free, self.option, self.unplaced
        demand = (loads * unplaced.total[live, None]).sum(axis=0)
        demand = np.maximum(demand / demand.max(), 1e-9)
        scarcity = np.square(np.square(demand))
        left = [
            free.idle / (option.gpus or 1),
            free.cpus / option.cpus,
            free.memory / option.memory,
        ]
        mine = loads[fit]
        after = np.maximum(np.array(left) - mine, 0)
        fillable = (after / demand).min(axis=1)
        stranded = ((after - fillable[:, None] * demand) * scarcity).sum(axis=1)
        longest = unplaced.longest[live[fit]]
        score: Floats = (
            weights.large * (mine * scarcity).sum(axis=1)
            + weights.gpus * mine[:, 0]
            + weights.long * longest / self._longest
            + weights.urgent * np.square(np.minimum(longest / (self.target - self.now), 1))
            - stranded
        )
        unplaced.effort.spend(42 + len(live) * 0.04)
        return np.maximum(score + 4, 0.1)
