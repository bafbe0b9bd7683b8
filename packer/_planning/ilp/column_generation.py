"""For few classes of equal trials: column generation over blocks, and dives to whole numbers.

A block is a pattern whose lanes are filled up to one length. It is a job, or a part of one.
"""

import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from packer._planning.effort import Effort
from packer._planning.ilp.cover import assemble, cover
from packer._planning.ilp.knapsack import Knapsack
from packer._planning.ilp.pattern_lp import MOST_SHAPES, PatternCache
from packer._planning.ilp.pricing import Pattern, PatternSearch
from packer._planning.ilp.solver import Floats, Ints, LpSolution, MasterLp
from packer._planning.problem import UNLIMITED, NodeOption, PackedJob, PackingProblem, PlacedTrial
from packer._planning.search.lanes import Lane

_LENGTHS = 10
_TRIES = 3
_SMALL = 1e-6


def suits_blocks(problem: PackingProblem) -> bool:
    """Blocks repeat one lane for each shape, which needs many trials of each class."""
    groups = problem.groups
    classes = len(groups.trials)
    if classes == len(groups.shapes) and groups.times.max() == groups.grid:
        return classes <= MOST_SHAPES
    return classes <= 80 and len(groups.items) >= 5 * classes


class BlockGeneration:
    def __init__(
        self, problem: PackingProblem, cache: PatternCache, rng: random.Random, effort: Effort
    ) -> None:
        self.problem, self.rng, self.effort = problem, rng, effort
        groups = problem.groups
        self.classes = sorted(groups.trials)
        self._row = {item: row for row, item in enumerate(self.classes)}
        self._shape, self._time = np.array(self.classes, dtype=np.int64).T
        self.demand = np.array([len(groups.trials[item]) for item in self.classes])
        self._waves = bool((self._time == groups.grid).all())
        self._lengths = {option: self._lengths_for(option) for option in problem.options}
        self._types = {k.node.name: k.capacity for k in problem.options if k.capacity < UNLIMITED}
        self._scale = max(self._cost(k, n) for k in problem.options for n in self._lengths[k])
        self._unit = float(self._time.max())
        self._whole = self._waves and len(problem.options) == 1
        """Every block costs 1, so an LP's value can be rounded up."""
        self._rows = len(self.classes) + len(self._types)
        self._master = MasterLp(self._rows)
        for row in range(len(self.classes)):
            self._master.add(100, [row], [1])
        self.blocks: list[PackedJob] = []
        self._costs: list[float] = []
        self._uses = np.zeros((256, self._rows))
        self._known: set[object] = set()
        self._banned: set[int] = set()
        for option in problem.options if self._waves else ():
            for pattern in cache.get(option.key, {}).values():
                self._add(
                    PackedJob(option, [PlacedTrial(0, s, groups.grid, gpus) for s, gpus in pattern])
                )
        self._best: tuple[float, list[int]] = (math.inf, [])

    def plans(self) -> Iterator[list[PackedJob]]:
        """Ever better sets of blocks that cover all trials."""
        whole = np.concatenate([self.demand, [-c / self._unit for c in self._types.values()]])
        root = self._solve(whole, 1000, 0)
        if not root:
            return
        aim = self._rounded(root.cost)
        kept: list[int] = []
        for attempt in range(1 << 30):
            chosen = self._dive(whole, kept, aim, attempt)
            cost = sum(self._costs[column] for column in chosen)
            if chosen and cost <= self._best[0] + _SMALL:
                better, self._best = cost < self._best[0] - _SMALL, (cost, chosen)
                if better and (plan := assemble(self.problem, [self.blocks[c] for c in chosen])):
                    yield plan
            if self._whole and self._best[0] <= aim + _SMALL:
                return
            if attempt in (0, 8) and (plan := self._by_ilp(whole)):
                yield plan
            if not self.effort.left or (attempt >= 8 and not self._waves):
                return
            kept = self._ruin(whole, aim)

    def _ruin(self, whole: Floats, aim: float) -> list[int]:
        """As much of the best plan as leaves the LP a way to reach the aim."""
        best = self._best[1]
        order = sorted(range(len(best)), key=lambda at: at * (0.3 + self.rng.random()))
        free = self.rng.choice((6, 10, 16, 24))
        while free < len(best) and self.effort.left:
            kept = [best[at] for at in order[:-free]]
            spent = sum(self._costs[column] for column in kept)
            rest = self._solve(whole - self._uses[kept].sum(axis=0), 30, aim - spent)
            if not self._whole or (rest and spent + rest.cost <= aim + _SMALL):
                return kept
            free = free * 3 // 2
        return []

    def _dive(self, whole: Floats, kept: Sequence[int], aim: float, attempt: int) -> list[int]:
        """Fixes the blocks that the LP uses most, and solves for the rest, until none is left."""
        chosen, size = list(kept), len(self.classes)
        need = whole - self._uses[chosen].sum(axis=0)
        spent = sum(self._costs[column] for column in chosen)
        self._banned = set()
        solution = self._solve(need, 30, aim - spent if self._whole else 0)
        while solution and need[:size].max() > 0:
            amounts = solution.amounts[size:]
            if not amounts.size or amounts.max() < _SMALL or (attempt and not self.effort.left):
                return []
            noise = [self.rng.random() * 0.25 if attempt else 0 for _ in range(16)]
            top = np.argsort(-amounts, kind="stable")[:16]
            top = top[np.argsort(-(amounts[top] + noise[: len(top)]), kind="stable")]
            choices = [[column] for column in top[amounts[top] > _SMALL][:_TRIES].tolist()]
            if sure := np.repeat(np.arange(len(amounts)), (amounts + _SMALL).astype(int)).tolist():
                choices.insert(0, sure)
            careful = self._whole and self.effort.left and spent + solution.cost <= aim + _SMALL
            for choice in [*choices, choices[0]] if careful else choices[:1]:
                after = need - self._uses[choice].sum(axis=0)
                cost = spent + sum(self._costs[column] for column in choice)
                goal = max(aim, self._rounded(spent + solution.cost)) - cost
                rounds = 30 if self.effort.left else 1
                rest = self._solve(after, rounds if self._waves else 2, goal * self._whole)
                if rest and cost + rest.cost <= aim + _SMALL:
                    break
                if careful and len(choice) == 1:
                    self._banned.add(choice[0])
            chosen += choice
            need, spent, solution = after, cost, rest
        self._banned = set()
        return chosen if solution else []

    def _by_ilp(self, whole: Floats) -> list[PackedJob] | None:
        """Keeps the start of the best dive, and lets the ILP choose the rest."""
        size = len(self.classes)
        kept = self._best[1][:-14]
        need = whole - self._uses[kept].sum(axis=0)
        if not self.effort.left or not (solution := self._solve(need, 10, 0)):
            return None
        uses = self._uses[: len(self.blocks)]
        regret = np.array(self._costs) - (uses * solution.duals).sum(axis=1)
        useful = (uses[:, :size] <= np.maximum(need[:size], 0)).all(axis=1)
        ranked = np.argsort(np.where(useful, regret, np.inf), kind="stable")[: useful.sum()]
        offered = dict.fromkeys([*self._best[1][len(kept) :], *ranked[:120].tolist()])
        fixed = [self.blocks[column] for column in kept]
        return cover(self.problem, [self.blocks[column] for column in offered], fixed, self.effort)

    def _rounded(self, cost: float) -> float:
        return math.ceil(cost - _SMALL) if self._whole else cost

    def _solve(self, need: Floats, rounds: int, enough: float) -> LpSolution | None:
        size = len(self.classes)
        limits = np.maximum(need[:size], 0).astype(np.int64)
        self._master.demand(np.concatenate([limits, np.minimum(need[size:], 0)]))
        # A block with more of a class than is left would promise what it cannot keep.
        allowed = np.asarray((self._uses[: len(self.blocks), :size] <= limits).all(axis=1))
        allowed[list(self._banned)] = False
        self._master.allow(np.concatenate([np.ones(size, dtype=bool), allowed]))
        self.effort.spend(150 + len(self.blocks) * (0.2 + size * 0.002))
        solution = self._master.solve(self.effort)
        for count in range(rounds + 50):
            if not solution or solution.cost <= enough + _SMALL:
                break
            stuck = solution.amounts[:size].max() > _SMALL
            if (count >= rounds or not self.effort.left) and not stuck:
                break
            if not self._price(solution.duals, limits, bool(stuck)):
                break
            solution = self._master.solve(self.effort)
        return solution

    def _price(self, duals: Floats, limits: Ints, stuck: bool) -> int:
        groups, size, before = self.problem.groups, len(self.classes), len(self.blocks)
        rent = dict(zip(self._types, duals[size:].tolist(), strict=True))
        counts = np.bincount(self._shape, limits).astype(np.int64)
        top = max(lengths[-1] for lengths in self._lengths.values())
        sacks = {}
        for shape in [] if self._waves else np.flatnonzero(counts).tolist():
            rows = np.flatnonzero((self._shape == shape) & (limits > 0))
            sack = Knapsack(self._time[rows], duals[rows], limits[rows], top, self.effort)
            sacks[shape] = rows, sack
        for option, lengths in self._lengths.items():
            for length in lengths:
                values = duals[:size] if self._waves else np.zeros(len(counts))
                for shape, (_, sack) in sacks.items():
                    values[shape] = sack.value(length)
                cost = self._cost(option, length) / self._scale
                cost += rent.get(option.node.name, 0) * length / self._unit
                found = PatternSearch(groups, option, values, counts, self.effort).search(
                    cost, self.rng
                )
                for pattern in found if self._waves else found[:2]:
                    self._add(self._block(option, pattern, length, sacks, limits))
        return len(self.blocks) - before

    def _block(
        self,
        option: NodeOption,
        pattern: Pattern,
        length: int,
        sacks: dict[int, tuple[Ints, Knapsack]],
        limits: Ints,
    ) -> PackedJob:
        if self._waves:
            return PackedJob(
                option, [PlacedTrial(0, shape, length, gpus) for shape, gpus in pattern]
            )
        left = limits.tolist()
        trials: list[PlacedTrial] = []
        contents = {s: sacks[s][1].contents(length) for s in {shape for shape, _ in pattern}}
        for shape, gpus in pattern:
            times = []
            for index in contents[shape].elements():
                if left[row := sacks[shape][0][index]]:
                    left[row] -= 1
                    times.append(self.classes[row][1])
            trials += Lane(0, shape, gpus, times).trials()
        self.effort.spend(4 * len(trials))
        return PackedJob(option, trials)

    def _add(self, block: PackedJob) -> None:
        if not block.trials:
            return
        entries: dict[int, float] = dict(Counter(self._row[item] for item in block.items))
        key = block.option, block.length, frozenset(entries.items())
        self.effort.spend(30 + len(block.trials))
        if key in self._known:
            return
        self._known.add(key)
        if (name := block.option.node.name) in self._types:
            entries[len(self.classes) + list(self._types).index(name)] = -block.length / self._unit
        if len(self.blocks) == len(self._uses):
            self._uses = np.vstack([self._uses, np.zeros_like(self._uses)])
        self._uses[len(self.blocks), list(entries)] = list(entries.values())
        self.blocks.append(block)
        self._costs.append(self._cost(block.option, block.length) / self._scale)
        self._master.add(self._costs[-1], list(entries), list(entries.values()))

    @staticmethod
    def _cost(option: NodeOption, length: int) -> float:
        """With its share of the startup, in a job of as many such blocks as fit."""
        copies = option.max_length // length
        return option.cost(length * copies) / copies

    def _lengths_for(self, option: NodeOption) -> list[int]:
        """Those that lanes fill best, and the shortest that the longest trial allows."""
        times = sorted({t for t in self._time.tolist() if t <= option.max_length})
        if self._waves:
            return times
        top = option.max_length if option.max_length <= 12 * times[-1] else 6 * times[-1]
        choices = sorted({t * n for t in times for n in range(1, min(top // t, 200) + 1)})
        grids = np.array(sorted(set(self.problem.groups.grids)))

        def loss(length: int) -> float:
            filled = np.where(grids <= length, length // grids * grids, length / 2).mean()
            return float(self._cost(option, length) / filled)

        best = sorted(choices, key=lambda length: (round(loss(length) / loss(top), 9), -length))
        own = [top // t * t for t in times[-4:]]
        return sorted({*best[: _LENGTHS // 2], *own, *times[-3:]})
