"""Fills one job with lanes: slots that run trials of one shape, one after another."""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from packer._planning.capacity import Room
from packer._planning.ilp.pricing import Pattern
from packer._planning.ilp.solver import Floats, Ints
from packer._planning.problem import Kind, Run, Shape
from packer._planning.search.unplaced import Stock

_WHOLE_CARD = Shape(1, 0, 0, 0, 0)


@dataclass(frozen=True)
class Lane:
    start: int
    shape: int
    gpus: tuple[int, ...]
    times: list[int]

    def runs(self) -> Iterator[Run]:
        start = self.start
        for time in sorted(self.times, reverse=True):
            yield Run(start, self.shape, time, self.gpus)
            start += time


@dataclass(eq=False)
class Unit:
    """Lanes that open together, and how much longer they are to run."""

    pattern: Pattern
    time: float
    cards: list[int]
    cpus: int
    memory: int


class Leaning(NamedTuple):
    """What counts in a shape's favour, against the room that starting it would strand."""

    large: float = 0.3
    gpus: float = 1
    long: float = 0.3
    urgent: float = 1
    """Its longest trial has to start soon or never."""


class Filling:
    """Moves through the job's time. Lanes open only at ``now``, so later there is no less room."""

    def __init__(self, kind: Kind, target: int, stock: Stock, quota: Floats) -> None:
        self.kind, self.target, self.stock, self.quota = kind, target, stock, quota
        self.shapes, self.table = stock.sweep.shapes, stock.sweep.table(kind)
        self.room, self.now, self.length = Room(kind), 0, 0
        self._longest = int(stock.longest.max())
        self.lanes: list[Lane] = []
        self._running: list[tuple[int, int, tuple[int, ...]]] = []

    def resume(self, now: int, cards: set[int], kept: Sequence[Run]) -> None:
        """Goes on from that moment, on those cards only, around the runs that are kept."""
        self.now, room = now, self.room
        changes = []
        for run in kept:
            need, end = self.shapes[run.shape], run.start + run.time
            if end <= now:
                continue
            if run.start < now and cards.issuperset(run.gpus):
                room.take(need, run.gpus)
                heapq.heappush(self._running, (end, run.shape, run.gpus))
            else:
                changes += [(run.start, need.cpus, need.memory), (end, -need.cpus, -need.memory)]
        changes.sort()
        room.cpus -= max(itertools.accumulate(change[1] for change in changes), default=0)
        room.memory -= max(itertools.accumulate(change[2] for change in changes), default=0)
        for gpu in set(range(self.kind.gpus)) - cards:
            room.take(_WHOLE_CARD, (gpu,))
        self.stock.work.spend(10 + 0.6 * len(changes))

    def _open(self, shape: int, gpus: tuple[int, ...], times: list[int]) -> None:
        if times:
            end = self.now + sum(times)
            self.lanes.append(Lane(self.now, shape, gpus, times))
            self.room.take(self.shapes[shape], gpus)
            heapq.heappush(self._running, (end, shape, gpus))
            self.quota[shape] -= end - self.now
            self.length = max(self.length, end)
        self.stock.work.spend(9)

    def _advance(self) -> bool:
        if not self._running or not self.stock.times:
            return False
        self.now = self._running[0][0]
        while self._running and self._running[0][0] == self.now:
            _, shape, gpus = heapq.heappop(self._running)
            self.room.take(self.shapes[shape], gpus, -1)
        return self.now < self.target

    def by_units(self, units: Sequence[Unit]) -> None:
        """Follows the LP's patterns, and returns at the moment when the last one has opened."""
        stock, room, grid = self.stock, self.room, self.stock.sweep.grid
        while True:
            window, pending = self.target - self.now, False
            for unit in units:
                stock.work.spend(0.5)
                while unit.time > 0:
                    length = min(round(unit.time / grid) * grid, window)
                    if not room.fits(len(unit.cards), unit.cpus, unit.memory):
                        pending = True
                        break
                    gpu = dict(zip(unit.cards, room.idle_gpus(), strict=False))
                    before = len(self.lanes)
                    for shape, cards in unit.pattern:
                        self._open(shape, tuple(gpu[c] for c in cards), stock.lane(shape, length))
                    if len(self.lanes) == before and length == window:
                        break
                    unit.time = unit.time - length if len(self.lanes) > before else 0
            soon = self._running and self.target - self._running[0][0] >= stock.shortest.min()
            if not (pending and soon and self._advance()):
                return

    def by_rank(self, rank: str, leaning: Leaning, blur: Floats, lanes: bool) -> None:
        """Whenever there is room, starts the shape that ranks highest among those that fit."""
        stock, room, table = self.stock, self.room, self.table
        live = np.flatnonzero(table.holds & (stock.shortest <= self.target - self.now))
        needs = np.vstack([stock.sweep.needs[:, live], stock.shortest[live]])
        loads, blur = np.c_[table.loads[live, :3].max(axis=1), table.loads[live, 3:]], blur[live]
        fixed = table.width[live] * blur
        while len(live):
            window = self.target - self.now
            fit = np.flatnonzero((needs <= np.array([*room.most(), window])[:, None]).all(axis=0))
            stock.work.spend(9 + len(live) * 0.012)
            if len(fit) > 1:
                if rank == "widest":
                    score = fixed[fit]
                elif rank == "longest":
                    score = np.minimum(stock.longest[live[fit]], window) * blur[fit] + fixed[fit]
                else:
                    score = self._balance(leaning, live, loads, fit) + (blur[fit] - 1) / 4
                owed = self.quota[live[fit]] > 0
                fit = fit[np.argsort(-np.where(owed, score, -1 / score), kind="stable")]
                stock.work.spend(12 + len(fit) * 0.08)
            for index in fit:
                shape = int(live[index])
                if (gpus := room.find(self.shapes[shape])) is not None:
                    near = lanes or window < 2.5 * stock.longest[shape]
                    self._open(shape, gpus, (stock.lane if near else stock.one)(shape, window))
                    needs[-1, index] = stock.shortest[shape]
                    break
            else:
                if not self._advance():
                    return

    def _balance(self, leaning: Leaning, live: Ints, loads: Floats, fit: Ints) -> Floats:
        """Favours what leaves the free room in the proportions that the waiting trials need."""
        room, kind, stock = self.room, self.kind, self.stock
        demand = (loads * stock.total[live, None]).sum(axis=0)
        demand = np.maximum(demand / demand.max(), 1e-9)
        scarcity = np.square(np.square(demand))
        free = [room.idle / (kind.gpus or 1), room.cpus / kind.cpus, room.memory / kind.memory]
        mine = loads[fit]
        after = np.maximum(np.array(free) - mine, 0)
        fillable = (after / demand).min(axis=1)
        stranded = ((after - fillable[:, None] * demand) * scarcity).sum(axis=1)
        longest = stock.longest[live[fit]]
        score: Floats = (
            leaning.large * (mine * scarcity).sum(axis=1)
            + leaning.gpus * mine[:, 0]
            + leaning.long * longest / self._longest
            + leaning.urgent * np.square(np.minimum(longest / (self.target - self.now), 1))
            - stranded
        )
        stock.work.spend(42 + len(live) * 0.04)
        return np.maximum(score + 4, 0.1)
