"""Fills one job with lanes: slots that run trials of one shape, one after another."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from packer._planning.lp import Floats, Ints
from packer._planning.patterns import Pattern
from packer._planning.problem import ONE, Kind, Run
from packer._planning.room import Room
from packer._planning.stock import Stock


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


class Filling:
    """Moves through the job's time. Lanes open only at ``now``, so later there is no less room."""

    def __init__(self, kind: Kind, target: int, stock: Stock, quota: Floats) -> None:
        self.kind, self.target, self.stock, self.quota = kind, target, stock, quota
        self.shapes, self.table = stock.sweep.shapes, stock.sweep.table(kind)
        self.room, self.now, self.length = Room(kind), 0, 0
        self.lanes: list[Lane] = []
        self._running: list[tuple[int, int, tuple[int, ...]]] = []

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

    def by_rank(self, rank: str, blur: Floats, lanes: bool) -> None:
        """Whenever there is room, starts the shape that ranks highest among those that fit."""
        stock, room, table = self.stock, self.room, self.table
        live = np.flatnonzero(table.holds & (stock.shortest <= self.target - self.now))
        needs = np.vstack([stock.sweep.needs[:, live], stock.shortest[live]])
        loads, blur = np.c_[table.loads[live, :3].max(axis=1), table.loads[live, 3:]], blur[live]
        fixed = table.width[live] * blur
        while len(live):
            window = self.target - self.now
            fit = (needs <= np.array([*room.most(), window])[:, None]).all(axis=0).nonzero()[0]
            stock.work.spend(9 + len(live) * 0.012)
            if len(fit) > 1:
                if rank == "widest":
                    score = fixed[fit]
                elif rank == "longest":
                    score = np.minimum(stock.longest[live[fit]], window) * blur[fit] + fixed[fit]
                else:
                    score = self._balance(live, loads, fit) * blur[fit]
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

    def _balance(self, live: Ints, loads: Floats, fit: Ints) -> Floats:
        """Favours what leaves the free room in the proportions that the waiting trials need."""
        room, kind = self.room, self.kind
        demand = (loads * self.stock.total[live, None]).sum(axis=0)
        demand = np.maximum(demand / demand.max(), 1e-9)
        on_cards = min(
            sum(s for s, seats in zip(room.share, room.seats, strict=True) if seats == kind.per_gpu) / ONE, 99
        )
        free = np.array([on_cards / (kind.gpus or 1), room.cpus / kind.cpus, room.memory / kind.memory])
        mine = loads[fit]
        after = np.maximum(free - mine, 0)
        fillable = (after / demand).min(axis=1)
        stranded = ((after - fillable[:, None] * demand) * demand**P[0]).sum(axis=1)
        size = (mine * demand**P[0]).sum(axis=1)
        self.stock.work.spend(25)
        return np.exp(P[1] * size - P[2] * stranded + P[3] * mine[:, 0] + P[4] * self.stock.longest[live[fit]] / self.stock.sweep.times.max())

P = [4, 1, 1, 0, 0]
