"""Generates blocks as the columns of an LP, and dives from its solution to whole numbers.

A block is a pattern whose lanes are filled up to one length. It is a job, or a part of one. A dive
fixes the blocks that the LP uses most and solves for the rest, until every trial has a place.
"""

import itertools
import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from packer._planning.effort import Effort
from packer._planning.ilp.cover import cover, drop_spare_places
from packer._planning.ilp.knapsack import Knapsack
from packer._planning.ilp.pattern_lp import MOST_SHAPES, PatternCache
from packer._planning.ilp.pricing import Pattern, PatternSearch
from packer._planning.ilp.solver import LpSolution, MasterLp
from packer._planning.problem import (
    Floats,
    Ints,
    NodeOption,
    PackedJob,
    PackingProblem,
    PlacedTrial,
)
from packer._planning.search.lanes import Lane

_PENALTY = 100
"""What it costs to leave a trial out, over the dearest block. It keeps the LP feasible."""
_BEST_LENGTHS = 5
_BRANCHES = 3
"""Single blocks that a dive tries at one step."""
_LAST_DIVE = 8
"""Unless all trials take equally long; then diving goes on while effort is left."""
_ILP_BLOCKS_FREED, _ILP_BLOCKS_OFFERED = 14, 120
_SMALL = 1e-6

_LaneKnapsacks = dict[int, tuple[Ints, Knapsack]]
"""For each shape, the rows of its groups, and the knapsack that fills a lane from them."""


def suits_blocks(problem: PackingProblem) -> bool:
    """Say whether the groups are few and large enough for blocks, which repeat their lanes."""
    groups = problem.groups
    count = len(groups.trials)
    if groups.have_one_time:
        return count <= MOST_SHAPES
    return count <= 80 and len(groups.sizes) >= 5 * count


class BlockGeneration:
    """The LP over blocks: a row for each group, and for each node type whose time is limited."""

    def __init__(
        self, problem: PackingProblem, cache: PatternCache, rng: random.Random, effort: Effort
    ) -> None:
        self.problem, self.rng, self.effort = problem, rng, effort
        groups, options = problem.groups, problem.options
        self._sizes = sorted(groups.trials)
        self._group_count = len(self._sizes)
        self._row_of = {size: row for row, size in enumerate(self._sizes)}
        self._row_shape, self._row_time = np.array(self._sizes, dtype=np.int64).T
        self._types = list(problem.limited_types)
        self._one_time = groups.have_one_time
        self._unit_costs = self._one_time and len(options) == 1
        """Whether every block costs 1, so that an LP's value can be rounded up."""
        self._lengths = {option: self._block_lengths(option) for option in options}
        self._cost_unit = max(_block_cost(o, n) for o in options for n in self._lengths[o])
        self._time_unit = float(self._row_time.max())
        of_groups = [len(groups.trials[size]) for size in self._sizes]
        of_types = [-o.max_total_length / self._time_unit for o in problem.limited_types.values()]
        self._demand: Floats = np.array(of_groups + of_types, dtype=float)
        self._master = MasterLp(len(self._demand))
        for row in range(self._group_count):
            self._master.add_column(_PENALTY, [row], [1])

        # An entry for each block. A block's index in these is called its column.
        self._blocks: list[PackedJob] = []
        self._costs: list[float] = []
        self._entries = np.zeros((256, len(self._demand)))
        self._known: set[object] = set()
        self._banned: set[int] = set()
        self._best_cost = math.inf
        self._best: list[int] = []
        if self._one_time:
            for option in options:
                for pattern in cache.get(option.key, {}).values():
                    self._add(_single_wave(option, pattern, groups.grid))

    def plans(self) -> Iterator[list[PackedJob]]:
        """Yield ever better sets of blocks that give every trial a place."""
        root = self._solve(self._demand, rounds=1000, enough=0)
        if not root:
            return
        target = self._rounded_up(root.cost)
        kept: list[int] = []
        for attempt in itertools.count():
            chosen = self._dive(kept, target, is_first=attempt == 0)
            cost = self._cost_of(chosen)
            if chosen and cost <= self._best_cost + _SMALL:
                is_better = cost < self._best_cost - _SMALL
                self._best_cost, self._best = cost, chosen
                if is_better and (plan := drop_spare_places(self.problem, self._blocks_of(chosen))):
                    yield plan
            if self._unit_costs and self._best_cost <= target + _SMALL:
                return
            if attempt in (0, _LAST_DIVE) and (plan := self._finish_by_ilp()):
                yield plan
            if not self.effort.left or (attempt >= _LAST_DIVE and not self._one_time):
                return
            kept = self._part_to_keep(target)

    def _part_to_keep(self, target: float) -> list[int]:
        """Draw as much of the best dive as leaves the LP a way to reach the target."""
        best = self._best
        order = sorted(range(len(best)), key=lambda at: at * (0.3 + self.rng.random()))
        freed = self.rng.choice((6, 10, 16, 24))
        while freed < len(best) and self.effort.left:
            kept = [best[at] for at in order[:-freed]]
            spent = self._cost_of(kept)
            rest = self._solve(self._demand_after(kept), rounds=30, enough=target - spent)
            if not self._unit_costs or (rest and spent + rest.cost <= target + _SMALL):
                return kept
            freed = freed * 3 // 2
        return []

    def _dive(self, kept: Sequence[int], target: float, is_first: bool) -> list[int]:
        """Add blocks to those kept until every trial has a place. Return none if that fails."""
        chosen = list(kept)
        demand, spent = self._demand_after(chosen), self._cost_of(chosen)
        self._banned = set()
        solution = self._solve(demand, rounds=30, enough=target - spent if self._unit_costs else 0)
        while solution and demand[: self._group_count].max() > 0:
            amounts = solution.amounts[self._group_count :]
            if not amounts.size or amounts.max() < _SMALL or not (is_first or self.effort.left):
                return []
            branches = self._branches(amounts, with_noise=not is_first)
            is_on_target = spent + solution.cost <= target + _SMALL
            backtracks = self._unit_costs and self.effort.left and is_on_target
            # If no branch stays on target, the first is taken after all.
            to_try = [*branches, branches[0]] if backtracks else branches[:1]
            for branch in to_try:
                after = demand - self._entries[branch].sum(axis=0)
                cost = spent + self._cost_of(branch)
                enough = 0.0
                if self._unit_costs:
                    enough = max(target, self._rounded_up(spent + solution.cost)) - cost
                rest = self._solve(after, self._dive_rounds(), enough)
                if rest and cost + rest.cost <= target + _SMALL:
                    break
                if backtracks and len(branch) == 1:
                    self._banned.add(branch[0])
            chosen += branch
            demand, spent, solution = after, cost, rest
        self._banned = set()
        return chosen if solution else []

    def _branches(self, amounts: Floats, with_noise: bool) -> list[list[int]]:
        """List what a dive may fix next: the LP's whole copies, or one block that it uses most."""
        top = np.argsort(-amounts, kind="stable")[:16]
        if with_noise:
            noise = [self.rng.random() * 0.25 for _ in range(16)]
            top = top[np.argsort(-(amounts[top] + noise[: len(top)]), kind="stable")]
        branches = [[column] for column in top[amounts[top] > _SMALL][:_BRANCHES].tolist()]
        whole_copies = np.repeat(np.arange(len(amounts)), (amounts + _SMALL).astype(int)).tolist()
        if whole_copies:
            branches.insert(0, whole_copies)
        return branches

    def _dive_rounds(self) -> int:
        """Return the rounds of pricing that one step of a dive may take."""
        if not self._one_time:
            return 2
        return 30 if self.effort.left else 1

    def _finish_by_ilp(self) -> list[PackedJob] | None:
        """Keep the start of the best dive, and let the covering ILP choose the rest."""
        if not self.effort.left:
            return None
        kept = self._best[:-_ILP_BLOCKS_FREED]
        demand = self._demand_after(kept)
        solution = self._solve(demand, rounds=10, enough=0)
        if not solution:
            return None
        entries = self._entries[: len(self._blocks)]
        reduced_costs = np.array(self._costs) - (entries * solution.duals).sum(axis=1)
        useful = np.flatnonzero(self._fits(demand))
        ranked = useful[np.argsort(reduced_costs[useful], kind="stable")].tolist()
        offered = list(dict.fromkeys(self._best[len(kept) :] + ranked[:_ILP_BLOCKS_OFFERED]))
        return cover(self.problem, self._blocks_of(offered), self._blocks_of(kept), self.effort)

    def _blocks_of(self, columns: Sequence[int]) -> list[PackedJob]:
        return [self._blocks[column] for column in columns]

    def _cost_of(self, columns: Sequence[int]) -> float:
        return sum(self._costs[column] for column in columns)

    def _demand_after(self, columns: list[int]) -> Floats:
        demand: Floats = self._demand - self._entries[columns].sum(axis=0)
        return demand

    def _rounded_up(self, cost: float) -> float:
        return math.ceil(cost - _SMALL) if self._unit_costs else cost

    def _fits(self, demand: Floats) -> NDArray[np.bool_]:
        """Say for each block whether enough trials are left to fill all of its places."""
        places = self._entries[: len(self._blocks), : self._group_count]
        return np.asarray((places <= np.maximum(demand[: self._group_count], 0)).all(axis=1))

    def _solve(self, demand: Floats, rounds: int, enough: float) -> LpSolution | None:
        """Solve the LP, adding blocks for so many rounds or until it costs at most ``enough``.

        While a trial has no place at all, it takes up to 50 rounds more.
        """
        count = self._group_count
        left = np.maximum(demand[:count], 0).astype(np.int64)
        self._master.set_demand(np.concatenate([left, np.minimum(demand[count:], 0)]))
        allowed = self._fits(demand)
        allowed[list(self._banned)] = False
        self._master.allow(np.concatenate([np.ones(count, dtype=bool), allowed]))
        solution = self._master.solve(self.effort)
        for number in range(rounds + 50):
            if not solution or solution.cost <= enough + _SMALL:
                break
            places_all = solution.amounts[:count].max() <= _SMALL
            if places_all and (number >= rounds or not self.effort.left):
                break
            if not self._price(solution.duals, left):
                break
            solution = self._master.solve(self.effort)
        return solution

    def _price(self, duals: Floats, left: Ints) -> int:
        """Add blocks that are worth more than they cost, and return how many were new."""
        groups, before = self.problem.groups, len(self._blocks)
        dual_of_type = dict(zip(self._types, duals[self._group_count :].tolist(), strict=True))
        counts = np.bincount(self._row_shape, left).astype(np.int64)
        knapsacks = {} if self._one_time else self._lane_knapsacks(duals, left)
        for option, lengths in self._lengths.items():
            for length in lengths:
                values = duals[: self._group_count] if self._one_time else np.zeros(len(counts))
                for shape, (_, knapsack) in knapsacks.items():
                    values[shape] = knapsack.value(length)
                cost = _block_cost(option, length) / self._cost_unit
                cost += dual_of_type.get(option.node.name, 0) * length / self._time_unit
                search = PatternSearch(groups, option, values, counts, self.effort)
                patterns = search.search(cost, self.rng)
                if self._one_time:
                    for pattern in patterns:
                        self._add(_single_wave(option, pattern, length))
                else:
                    for pattern in patterns[:2]:
                        self._add(self._fill_lanes(option, pattern, length, knapsacks, left))
        return len(self._blocks) - before

    def _lane_knapsacks(self, duals: Floats, left: Ints) -> _LaneKnapsacks:
        """Find, for each shape, the most valuable lane of every length."""
        longest = max(lengths[-1] for lengths in self._lengths.values())
        knapsacks = {}
        for shape in np.unique(self._row_shape[left > 0]).tolist():
            rows = np.flatnonzero((self._row_shape == shape) & (left > 0))
            times = self._row_time[rows]
            knapsacks[shape] = rows, Knapsack(times, duals[rows], left[rows], longest, self.effort)
        return knapsacks

    def _fill_lanes(
        self,
        option: NodeOption,
        pattern: Pattern,
        length: int,
        knapsacks: _LaneKnapsacks,
        left: Ints,
    ) -> PackedJob:
        """Give each position of a pattern its shape's best lane, as far as trials are left."""
        available = left.tolist()
        trials: list[PlacedTrial] = []
        shapes = {shape for shape, _ in pattern}
        contents = {shape: knapsacks[shape][1].contents(length) for shape in shapes}
        for shape, gpus in pattern:
            rows, times = knapsacks[shape][0], []
            for item in contents[shape].elements():
                row = rows[item]
                if available[row]:
                    available[row] -= 1
                    times.append(self._sizes[row][1])
            trials += Lane(0, shape, gpus, times).trials()
        return PackedJob(option, trials)

    def _add(self, block: PackedJob) -> None:
        """Add a column for the block, unless it is empty or an equal one is known."""
        if not block.trials:
            return
        entries: dict[int, float] = dict(Counter(self._row_of[size] for size in block.sizes))
        key = block.option, block.length, frozenset(entries.items())
        if key in self._known:
            return
        self._known.add(key)
        if block.option.node.name in self._types:
            row = self._group_count + self._types.index(block.option.node.name)
            entries[row] = -block.length / self._time_unit
        if len(self._blocks) == len(self._entries):
            self._entries = np.vstack([self._entries, np.zeros_like(self._entries)])
        self._entries[len(self._blocks), list(entries)] = list(entries.values())
        self._blocks.append(block)
        self._costs.append(_block_cost(block.option, block.length) / self._cost_unit)
        self._master.add_column(self._costs[-1], list(entries), list(entries.values()))

    def _block_lengths(self, option: NodeOption) -> list[int]:
        """Choose lengths for blocks: those that lanes fill best, and the longest trials' own."""
        times = sorted({time for time in self._row_time.tolist() if time <= option.max_length})
        if self._one_time:
            return times
        top = option.max_length if option.max_length <= 12 * times[-1] else 6 * times[-1]
        multiples = {time * n for time in times for n in range(1, min(top // time, 200) + 1)}
        grids = np.array(sorted(set(self.problem.groups.grids)))

        def cost_of_filled(length: int) -> float:
            filled = np.where(grids <= length, length // grids * grids, length / 2).mean()
            return float(_block_cost(option, length) / filled)

        def rank(length: int) -> tuple[float, int]:
            return round(cost_of_filled(length) / cost_of_filled(top), 9), -length

        best = sorted(multiples, key=rank)[:_BEST_LENGTHS]
        longest_lanes = [top // time * time for time in times[-4:]]
        return sorted({*best, *longest_lanes, *times[-3:]})


def _single_wave(option: NodeOption, pattern: Pattern, time: int) -> PackedJob:
    """Make the block that runs one trial in each position of the pattern."""
    return PackedJob(option, [PlacedTrial(0, shape, time, gpus) for shape, gpus in pattern])


def _block_cost(option: NodeOption, length: int) -> float:
    """Return a block's cost with its part of the startup, in a job of as many as fit."""
    copies = option.max_length // length
    return option.cost(length * copies) / copies
