"""The pattern LP: how long to run each pattern, if trials could be cut into pieces at will."""

import bisect
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from packer._planning.capacity import FreeCapacity
from packer._planning.effort import Effort
from packer._planning.ilp.pricing import Pattern, PatternSearch, counts_of
from packer._planning.ilp.solver import Floats, LpSolution, MasterLp
from packer._planning.problem import UNLIMITED, NodeOption, PackingProblem
from packer._planning.schedule import NodeTimes
from packer._planning.search.unplaced import UnplacedTrials

MOST_SHAPES = 500
_PENALTY = 1e3

Key = tuple[str, int]
PatternCache = dict[Key, dict[tuple[tuple[int, int], ...], Pattern]]
"""The patterns known for each kind. They hold whatever the deadline and the prices."""


@dataclass(frozen=True, eq=False)
class Weighting:
    """Each trial has a weight, and no kind ever runs more weight at once than it ``carries``."""

    weights: Floats
    limits: dict[Key, float]


@dataclass(eq=False)
class Allotment:
    """A kind's part of the work."""

    option: NodeOption
    quota: Floats
    """The time that it owes each shape."""
    length: float = 0
    phases: list[tuple[Pattern, float]] = field(default_factory=list)


class PatternLp:
    """A row for each shape's total time; more where some trials are too long for some kinds."""

    def __init__(self, problem: PackingProblem, cache: PatternCache, rng: random.Random) -> None:
        self.problem, self.cache, self.rng = problem, cache, rng
        groups, options = problem.groups, problem.options
        self._unit = float(groups.times.mean())
        self._scale = min(
            option.hourly for option in options if option.weight or option is options[-1]
        )
        limits = sorted({0, *(option.max_length for option in options)})
        bands = np.searchsorted(limits, groups.times) - 1
        rows = sorted(set(zip(groups.shape_of.tolist(), bands.tolist(), strict=True)))
        self._rows = [(shape, limits[band]) for shape, band in rows]
        """Each covers the shape's trials that are longer than the limit."""
        self._shape, self._over = np.array(self._rows, dtype=np.int64).T
        self._of_shape: dict[int, list[int]] = {}
        for row, (shape, _) in enumerate(self._rows):
            self._of_shape.setdefault(shape, []).append(row)
        self._types = sorted(
            {option.node.name for option in options if option.capacity < UNLIMITED}
        )
        self._master = MasterLp(len(rows) + len(self._types))
        dearest = max(option.hourly for option in options) / self._scale
        for row in range(len(rows)):
            self._master.add(_PENALTY * dearest, [row], [1])
        self._columns: list[tuple[int, Pattern]] = []
        self._known: set[tuple[int, object]] = set()
        for index, option in enumerate(options):
            holds = np.flatnonzero(groups.shape_loads(option).holds).tolist()
            self.offer(index, [_alone(problem, option, shape) for shape in holds])
            self.offer(index, list(cache[option.key].values()))

    def offer(self, index: int, patterns: Iterable[Pattern]) -> int:
        option, before = self.problem.options[index], len(self._columns)
        known = self.cache.setdefault(option.key, {})
        for pattern in patterns:
            counts = counts_of(pattern)
            if (index, counts) not in self._known:
                self._known.add((index, counts))
                known.setdefault(counts, pattern)
                entries = {
                    row: float(copies)
                    for shape, copies in counts
                    for row in self._of_shape[shape]
                    if self._rows[row][1] < option.max_length
                }
                if option.node.name in self._types:
                    entries[len(self._rows) + self._types.index(option.node.name)] = -1
                self._master.add(option.hourly / self._scale, list(entries), list(entries.values()))
                self._columns.append((index, pattern))
        return len(self._columns) - before

    def solve(self, unplaced: UnplacedTrials, effort: Effort) -> Weighting | None:
        """Adds patterns until none helps, and returns the prices that prove most."""
        options, groups = self.problem.options, self.problem.groups
        demand = self._restrict(unplaced, options, NodeTimes(self.problem))
        best, proof = -np.inf, None
        while solution := self._master.solve(effort):
            added, ceilings, excess = self._price(solution, unplaced, options, effort, exact=False)
            if not added or not effort.left:
                added, ceilings, excess = self._price(
                    solution, unplaced, options, effort, exact=True
                )
            if (bound := float((solution.duals * demand).sum()) / excess) > best:
                best, proof = bound, (solution.duals, ceilings)
            if not added or not effort.left or best >= solution.cost * (1 - 1e-7):
                break
        if proof is None:
            return None
        weights = np.zeros(len(groups.items))
        ends = np.cumsum(groups.counts).tolist()
        for (shape, over), dual in zip(self._rows, proof[0].tolist(), strict=False):
            weights[bisect.bisect_right(groups.items, (shape, over)) : ends[shape]] += dual
        return Weighting(weights, proof[1])

    def allotments(
        self,
        unplaced: UnplacedTrials,
        options: Sequence[NodeOption],
        node_times: NodeTimes,
        effort: Effort,
        rounds: int,
    ) -> list[Allotment]:
        self._restrict(unplaced, options, node_times)
        solution = self._master.solve(effort)
        for _ in range(rounds):
            if not solution or not self._price(solution, unplaced, options, effort, exact=False)[0]:
                break
            solution = self._master.solve(effort)
        if not solution:
            return []
        amounts = solution.amounts[len(self._rows) :] * self._unit
        allotments: dict[int, Allotment] = {}
        for column in np.flatnonzero(amounts > self._unit * 1e-7).tolist():
            index, pattern = self._columns[column]
            if index not in allotments:
                allotments[index] = Allotment(
                    self.problem.options[index], np.zeros(len(unplaced.total))
                )
            share, length = allotments[index], float(amounts[column])
            share.length += length
            share.phases.append((pattern, length))
            np.add.at(share.quota, [shape for shape, _ in pattern], length)
            effort.spend(15)
        return list(allotments.values())

    def _restrict(
        self, unplaced: UnplacedTrials, options: Sequence[NodeOption], node_times: NodeTimes
    ) -> Floats:
        demand = unplaced.total[self._shape]
        for row in np.flatnonzero(self._over).tolist():
            shape, over = self._rows[row]
            times = unplaced.times.get(shape, [])
            demand[row] = sum(times[bisect.bisect_right(times, over) :])
        of_type = {option.node.name: option for option in self.problem.options}
        free = [-node_times.capacity(of_type[name]) for name in self._types]
        scaled: Floats = np.concatenate([demand, free]) / self._unit
        self._master.demand(scaled)
        if len(self.problem.options) > 1:
            allowed = [option in options for option in self.problem.options]
            columns = [allowed[index] for index, _ in self._columns]
            self._master.allow(np.array([True] * len(self._rows) + columns))
        return scaled

    def _price(
        self,
        solution: LpSolution,
        unplaced: UnplacedTrials,
        options: Sequence[NodeOption],
        effort: Effort,
        *,
        exact: bool,
    ) -> tuple[int, dict[Key, float], float]:
        """Also returns the most that each kind's pattern is worth, and how far above its cost."""
        added, ceilings, excess = 0, {}, 1e-12
        duals, rents = np.split(solution.duals, [len(self._rows)])
        rent = dict(zip(self._types, rents.tolist(), strict=True))
        for index, option in enumerate(self.problem.options):
            if option in options:
                values = np.bincount(self._shape, duals * (self._over < option.max_length)).astype(
                    float
                )
                cost = option.hourly / self._scale + rent.get(option.node.name, 0)
                pricing = PatternSearch(
                    self.problem.groups, option, values, unplaced.counts, effort
                )
                new = self.offer(index, pricing.search(cost, self.rng, exact=exact))
                effort.spend(25 * new)
                added += new
                ceilings[option.key] = pricing.ceiling
                excess = max(excess, pricing.ceiling / cost)
        return added, ceilings, excess


def rough_allotments(
    problem: PackingProblem,
    unplaced: UnplacedTrials,
    options: Sequence[NodeOption],
    node_times: NodeTimes,
    bias: Floats,
) -> list[Allotment]:
    """Without the LP: each shape goes to the kind where it looks cheapest, given a bias."""
    all_loads = [problem.groups.shape_loads(option) for option in options]
    costs = []
    for option, shape_loads, factor in zip(options, all_loads, bias.tolist(), strict=True):
        max_length = node_times.max_length(option)
        cost = option.hourly * factor / np.floor(np.maximum(1, 1 / shape_loads.width + 1e-9))
        cost = np.where(unplaced.longest <= max_length, cost, cost * 1e9)
        costs.append(np.where(shape_loads.holds & (unplaced.shortest <= max_length), cost, np.inf))
    home = np.where(np.isfinite(costs).any(axis=0), np.argmin(costs, axis=0), -1)
    allotments = []
    for index, (option, shape_loads) in enumerate(zip(options, all_loads, strict=True)):
        quota = np.where(home == index, unplaced.total, 0)
        if quota.any():
            allotments.append(
                Allotment(option, quota, (shape_loads.loads * quota[:, None]).sum(axis=0).max())
            )
    unplaced.effort.spend(30 + len(options) * (40 + len(home) * 0.08))
    return allotments


def _alone(problem: PackingProblem, option: NodeOption, shape: int) -> Pattern:
    free, need = FreeCapacity(option), problem.groups.shapes[shape]
    slots = []
    for _ in range(problem.groups.counts[shape]):
        if (gpus := free.find(need)) is None:
            break
        free.take(need, gpus)
        slots.append((shape, gpus))
    return tuple(slots)
