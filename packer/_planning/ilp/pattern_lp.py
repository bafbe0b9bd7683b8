"""The pattern LP: how long to run each pattern, if trials could be cut into pieces at will."""

import bisect
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from packer._planning.capacity import Room
from packer._planning.effort import Work
from packer._planning.ilp.pricing import Pattern, Pricing, counts_of
from packer._planning.ilp.solver import Floats, Master, Solution
from packer._planning.problem import ENDLESS, Kind, Problem
from packer._planning.schedule import Tracks
from packer._planning.search.unplaced import Stock

MOST_SHAPES = 500
_PENALTY = 1e3

Key = tuple[str, int]
Pool = dict[Key, dict[tuple[tuple[int, int], ...], Pattern]]
"""The patterns known for each kind. They hold whatever the deadline and the prices."""


@dataclass(frozen=True, eq=False)
class Cut:
    """Each trial has a weight, and no kind ever runs more weight at once than it ``carries``."""

    weights: Floats
    carries: dict[Key, float]


@dataclass(eq=False)
class Share:
    """A kind's part of the work."""

    kind: Kind
    quota: Floats
    """The time that it owes each shape."""
    length: float = 0
    phases: list[tuple[Pattern, float]] = field(default_factory=list)


class Fluid:
    """A row for each shape's total time; more where some trials are too long for some kinds."""

    def __init__(self, problem: Problem, pool: Pool, rng: random.Random) -> None:
        self.problem, self.pool, self.rng = problem, pool, rng
        sweep, kinds = problem.sweep, problem.kinds
        self._unit = float(sweep.times.mean())
        self._scale = min(kind.hourly for kind in kinds if kind.weight or kind is kinds[-1])
        limits = sorted({0, *(kind.horizon for kind in kinds)})
        bands = np.searchsorted(limits, sweep.times) - 1
        rows = sorted(set(zip(sweep.shape_of.tolist(), bands.tolist(), strict=True)))
        self._rows = [(shape, limits[band]) for shape, band in rows]
        """Each covers the shape's trials that are longer than the limit."""
        self._shape, self._over = np.array(self._rows, dtype=np.int64).T
        self._of_shape: dict[int, list[int]] = {}
        for row, (shape, _) in enumerate(self._rows):
            self._of_shape.setdefault(shape, []).append(row)
        self._types = sorted({kind.node.name for kind in kinds if kind.capacity < ENDLESS})
        self._master = Master(len(rows) + len(self._types))
        dearest = max(kind.hourly for kind in kinds) / self._scale
        for row in range(len(rows)):
            self._master.add(_PENALTY * dearest, [row], [1])
        self._columns: list[tuple[int, Pattern]] = []
        self._known: set[tuple[int, object]] = set()
        for index, kind in enumerate(kinds):
            holds = np.flatnonzero(sweep.table(kind).holds).tolist()
            self.offer(index, [_alone(problem, kind, shape) for shape in holds])
            self.offer(index, list(pool[kind.key].values()))

    def offer(self, index: int, patterns: Iterable[Pattern]) -> int:
        kind, before = self.problem.kinds[index], len(self._columns)
        known = self.pool.setdefault(kind.key, {})
        for pattern in patterns:
            counts = counts_of(pattern)
            if (index, counts) not in self._known:
                self._known.add((index, counts))
                known.setdefault(counts, pattern)
                entries = {
                    row: float(copies)
                    for shape, copies in counts
                    for row in self._of_shape[shape]
                    if self._rows[row][1] < kind.horizon
                }
                if kind.node.name in self._types:
                    entries[len(self._rows) + self._types.index(kind.node.name)] = -1
                self._master.add(kind.hourly / self._scale, list(entries), list(entries.values()))
                self._columns.append((index, pattern))
        return len(self._columns) - before

    def converge(self, stock: Stock, work: Work) -> Cut | None:
        """Adds patterns until none helps, and returns the prices that prove most."""
        kinds, sweep = self.problem.kinds, self.problem.sweep
        demand = self._restrict(stock, kinds, Tracks(self.problem))
        best, proof = -np.inf, None
        while solution := self._master.solve(work):
            added, carries, excess = self._price(solution, stock, kinds, work, exact=False)
            if not added or not work.left:
                added, carries, excess = self._price(solution, stock, kinds, work, exact=True)
            if (bound := float((solution.duals * demand).sum()) / excess) > best:
                best, proof = bound, (solution.duals, carries)
            if not added or not work.left or best >= solution.cost * (1 - 1e-7):
                break
        if proof is None:
            return None
        weights = np.zeros(len(sweep.items))
        ends = np.cumsum(sweep.counts).tolist()
        for (shape, over), dual in zip(self._rows, proof[0].tolist(), strict=False):
            weights[bisect.bisect_right(sweep.items, (shape, over)) : ends[shape]] += dual
        return Cut(weights, proof[1])

    def shares(
        self, stock: Stock, kinds: Sequence[Kind], tracks: Tracks, work: Work, rounds: int
    ) -> list[Share]:
        self._restrict(stock, kinds, tracks)
        solution = self._master.solve(work)
        for _ in range(rounds):
            if not solution or not self._price(solution, stock, kinds, work, exact=False)[0]:
                break
            solution = self._master.solve(work)
        if not solution:
            return []
        amounts = solution.amounts[len(self._rows) :] * self._unit
        shares: dict[int, Share] = {}
        for column in np.flatnonzero(amounts > self._unit * 1e-7).tolist():
            index, pattern = self._columns[column]
            if index not in shares:
                shares[index] = Share(self.problem.kinds[index], np.zeros(len(stock.total)))
            share, length = shares[index], float(amounts[column])
            share.length += length
            share.phases.append((pattern, length))
            np.add.at(share.quota, [shape for shape, _ in pattern], length)
            work.spend(15)
        return list(shares.values())

    def _restrict(self, stock: Stock, kinds: Sequence[Kind], tracks: Tracks) -> Floats:
        demand = stock.total[self._shape]
        for row in np.flatnonzero(self._over).tolist():
            shape, over = self._rows[row]
            times = stock.times.get(shape, [])
            demand[row] = sum(times[bisect.bisect_right(times, over) :])
        of_type = {kind.node.name: kind for kind in self.problem.kinds}
        room = [-tracks.capacity(of_type[name]) for name in self._types]
        scaled: Floats = np.concatenate([demand, room]) / self._unit
        self._master.demand(scaled)
        if len(self.problem.kinds) > 1:
            allowed = [kind in kinds for kind in self.problem.kinds]
            columns = [allowed[index] for index, _ in self._columns]
            self._master.allow(np.array([True] * len(self._rows) + columns))
        return scaled

    def _price(
        self, solution: Solution, stock: Stock, kinds: Sequence[Kind], work: Work, *, exact: bool
    ) -> tuple[int, dict[Key, float], float]:
        """Also returns the most that each kind's pattern is worth, and how far above its cost."""
        added, carries, excess = 0, {}, 1e-12
        duals, rents = np.split(solution.duals, [len(self._rows)])
        rent = dict(zip(self._types, rents.tolist(), strict=True))
        for index, kind in enumerate(self.problem.kinds):
            if kind in kinds:
                values = np.bincount(self._shape, duals * (self._over < kind.horizon)).astype(float)
                cost = kind.hourly / self._scale + rent.get(kind.node.name, 0)
                pricing = Pricing(self.problem.sweep, kind, values, stock.counts, work)
                new = self.offer(index, pricing.search(cost, self.rng, exact=exact))
                work.spend(25 * new)
                added += new
                carries[kind.key] = pricing.ceiling
                excess = max(excess, pricing.ceiling / cost)
        return added, carries, excess


def rough_shares(
    problem: Problem, stock: Stock, kinds: Sequence[Kind], tracks: Tracks, bias: Floats
) -> list[Share]:
    """Without the LP: each shape goes to the kind where it looks cheapest, given a bias."""
    tables = [problem.sweep.table(kind) for kind in kinds]
    costs = []
    for kind, table, factor in zip(kinds, tables, bias.tolist(), strict=True):
        horizon = tracks.horizon(kind)
        cost = kind.hourly * factor / np.floor(np.maximum(1, 1 / table.width + 1e-9))
        cost = np.where(stock.longest <= horizon, cost, cost * 1e9)
        costs.append(np.where(table.holds & (stock.shortest <= horizon), cost, np.inf))
    home = np.where(np.isfinite(costs).any(axis=0), np.argmin(costs, axis=0), -1)
    shares = []
    for index, (kind, table) in enumerate(zip(kinds, tables, strict=True)):
        quota = np.where(home == index, stock.total, 0)
        if quota.any():
            shares.append(Share(kind, quota, (table.loads * quota[:, None]).sum(axis=0).max()))
    stock.work.spend(30 + len(kinds) * (40 + len(home) * 0.08))
    return shares


def _alone(problem: Problem, kind: Kind, shape: int) -> Pattern:
    room, need = Room(kind), problem.sweep.shapes[shape]
    slots = []
    for _ in range(problem.sweep.counts[shape]):
        if (gpus := room.find(need)) is None:
            break
        room.take(need, gpus)
        slots.append((shape, gpus))
    return tuple(slots)
