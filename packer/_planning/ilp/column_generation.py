"""For few classes of equal trials: column generation over blocks, and dives to whole numbers.

A block is a pattern whose lanes are filled up to one length. It is a job, or a part of one.
"""

import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from packer._planning.effort import Work
from packer._planning.ilp.cover import assemble, cover
from packer._planning.ilp.knapsack import Knapsack
from packer._planning.ilp.pattern_lp import MOST_SHAPES, Pool
from packer._planning.ilp.pricing import Pattern, Pricing
from packer._planning.ilp.solver import Floats, Ints, Master, Solution
from packer._planning.problem import ENDLESS, Batch, Kind, Problem, Run
from packer._planning.search.lanes import Lane

_LENGTHS = 10
_TRIES = 3
_SMALL = 1e-6


def suits(problem: Problem) -> bool:
    """Blocks repeat one lane for each shape, which needs many trials of each class."""
    sweep = problem.sweep
    classes = len(sweep.trials)
    if classes == len(sweep.shapes) and sweep.times.max() == sweep.grid:
        return classes <= MOST_SHAPES
    return classes <= 80 and len(sweep.items) >= 5 * classes


class Blocks:
    def __init__(self, problem: Problem, pool: Pool, rng: random.Random, work: Work) -> None:
        self.problem, self.rng, self.work = problem, rng, work
        sweep = problem.sweep
        self.classes = sorted(sweep.trials)
        self._row = {item: row for row, item in enumerate(self.classes)}
        self._shape, self._time = np.array(self.classes, dtype=np.int64).T
        self.demand = np.array([len(sweep.trials[item]) for item in self.classes])
        self._waves = bool((self._time == sweep.grid).all())
        self._lengths = {kind: self._lengths_for(kind) for kind in problem.kinds}
        self._types = {k.node.name: k.capacity for k in problem.kinds if k.capacity < ENDLESS}
        self._scale = max(self._cost(k, n) for k in problem.kinds for n in self._lengths[k])
        self._unit = float(self._time.max())
        self._whole = self._waves and len(problem.kinds) == 1
        """Every block costs 1, so an LP's value can be rounded up."""
        self._rows = len(self.classes) + len(self._types)
        self._master = Master(self._rows)
        for row in range(len(self.classes)):
            self._master.add(100, [row], [1])
        self.blocks: list[Batch] = []
        self._costs: list[float] = []
        self._uses = np.zeros((256, self._rows))
        self._known: set[object] = set()
        self._banned: set[int] = set()
        for kind in problem.kinds if self._waves else ():
            for pattern in pool.get(kind.key, {}).values():
                self._add(Batch(kind, [Run(0, s, sweep.grid, gpus) for s, gpus in pattern]))
        self._best: tuple[float, list[int]] = (math.inf, [])

    def plans(self) -> Iterator[list[Batch]]:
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
            if not self.work.left or (attempt >= 8 and not self._waves):
                return
            kept = self._ruin(whole, aim)

    def _ruin(self, whole: Floats, aim: float) -> list[int]:
        """As much of the best plan as leaves the LP a way to reach the aim."""
        best = self._best[1]
        order = sorted(range(len(best)), key=lambda at: at * (0.3 + self.rng.random()))
        free = self.rng.choice((6, 10, 16, 24))
        while free < len(best) and self.work.left:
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
            if not amounts.size or amounts.max() < _SMALL or (attempt and not self.work.left):
                return []
            noise = [self.rng.random() * 0.25 if attempt else 0 for _ in range(16)]
            top = np.argsort(-amounts, kind="stable")[:16]
            top = top[np.argsort(-(amounts[top] + noise[: len(top)]), kind="stable")]
            options = [[column] for column in top[amounts[top] > _SMALL][:_TRIES].tolist()]
            if sure := np.repeat(np.arange(len(amounts)), (amounts + _SMALL).astype(int)).tolist():
                options.insert(0, sure)
            careful = self._whole and self.work.left and spent + solution.cost <= aim + _SMALL
            for option in [*options, options[0]] if careful else options[:1]:
                after = need - self._uses[option].sum(axis=0)
                cost = spent + sum(self._costs[column] for column in option)
                goal = max(aim, self._rounded(spent + solution.cost)) - cost
                rounds = 30 if self.work.left else 1
                trial = self._solve(after, rounds if self._waves else 2, goal * self._whole)
                if trial and cost + trial.cost <= aim + _SMALL:
                    break
                if careful and len(option) == 1:
                    self._banned.add(option[0])
            chosen += option
            need, spent, solution = after, cost, trial
        self._banned = set()
        return chosen if solution else []

    def _by_ilp(self, whole: Floats) -> list[Batch] | None:
        """Keeps the start of the best dive, and lets the ILP choose the rest."""
        size = len(self.classes)
        kept = self._best[1][:-14]
        need = whole - self._uses[kept].sum(axis=0)
        if not self.work.left or not (solution := self._solve(need, 10, 0)):
            return None
        uses = self._uses[: len(self.blocks)]
        regret = np.array(self._costs) - (uses * solution.duals).sum(axis=1)
        useful = (uses[:, :size] <= np.maximum(need[:size], 0)).all(axis=1)
        ranked = np.argsort(np.where(useful, regret, np.inf), kind="stable")[: useful.sum()]
        offered = dict.fromkeys([*self._best[1][len(kept) :], *ranked[:120].tolist()])
        fixed = [self.blocks[column] for column in kept]
        return cover(self.problem, [self.blocks[column] for column in offered], fixed, self.work)

    def _rounded(self, cost: float) -> float:
        return math.ceil(cost - _SMALL) if self._whole else cost

    def _solve(self, need: Floats, rounds: int, enough: float) -> Solution | None:
        size = len(self.classes)
        limits = np.maximum(need[:size], 0).astype(np.int64)
        self._master.demand(np.concatenate([limits, np.minimum(need[size:], 0)]))
        # A block with more of a class than is left would promise what it cannot keep.
        allowed = np.asarray((self._uses[: len(self.blocks), :size] <= limits).all(axis=1))
        allowed[list(self._banned)] = False
        self._master.allow(np.concatenate([np.ones(size, dtype=bool), allowed]))
        self.work.spend(150 + len(self.blocks) * (0.2 + size * 0.002))
        solution = self._master.solve(self.work)
        for count in range(rounds + 50):
            if not solution or solution.cost <= enough + _SMALL:
                break
            stuck = solution.amounts[:size].max() > _SMALL
            if (count >= rounds or not self.work.left) and not stuck:
                break
            if not self._price(solution.duals, limits, bool(stuck)):
                break
            solution = self._master.solve(self.work)
        return solution

    def _price(self, duals: Floats, limits: Ints, stuck: bool) -> int:
        sweep, size, before = self.problem.sweep, len(self.classes), len(self.blocks)
        rent = dict(zip(self._types, duals[size:].tolist(), strict=True))
        counts = np.bincount(self._shape, limits).astype(np.int64)
        top = max(lengths[-1] for lengths in self._lengths.values())
        sacks = {}
        for shape in [] if self._waves else np.flatnonzero(counts).tolist():
            rows = np.flatnonzero((self._shape == shape) & (limits > 0))
            sack = Knapsack(self._time[rows], duals[rows], limits[rows], top, self.work)
            sacks[shape] = rows, sack
        for kind, lengths in self._lengths.items():
            for length in lengths:
                values = duals[:size] if self._waves else np.zeros(len(counts))
                for shape, (_, sack) in sacks.items():
                    values[shape] = sack.value(length)
                cost = self._cost(kind, length) / self._scale
                cost += rent.get(kind.node.name, 0) * length / self._unit
                found = Pricing(sweep, kind, values, counts, self.work).search(cost, self.rng)
                for pattern in found if self._waves else found[:2]:
                    self._add(self._block(kind, pattern, length, sacks, limits))
        return len(self.blocks) - before

    def _block(
        self,
        kind: Kind,
        pattern: Pattern,
        length: int,
        sacks: dict[int, tuple[Ints, Knapsack]],
        limits: Ints,
    ) -> Batch:
        if self._waves:
            return Batch(kind, [Run(0, shape, length, gpus) for shape, gpus in pattern])
        left = limits.tolist()
        runs: list[Run] = []
        contents = {s: sacks[s][1].contents(length) for s in {shape for shape, _ in pattern}}
        for shape, gpus in pattern:
            times = []
            for index in contents[shape].elements():
                if left[row := sacks[shape][0][index]]:
                    left[row] -= 1
                    times.append(self.classes[row][1])
            runs += Lane(0, shape, gpus, times).runs()
        self.work.spend(4 * len(runs))
        return Batch(kind, runs)

    def _add(self, block: Batch) -> None:
        if not block.runs:
            return
        entries: dict[int, float] = dict(Counter(self._row[item] for item in block.items))
        key = block.kind, block.length, frozenset(entries.items())
        self.work.spend(30 + len(block.runs))
        if key in self._known:
            return
        self._known.add(key)
        if (name := block.kind.node.name) in self._types:
            entries[len(self.classes) + list(self._types).index(name)] = -block.length / self._unit
        if len(self.blocks) == len(self._uses):
            self._uses = np.vstack([self._uses, np.zeros_like(self._uses)])
        self._uses[len(self.blocks), list(entries)] = list(entries.values())
        self.blocks.append(block)
        self._costs.append(self._cost(block.kind, block.length) / self._scale)
        self._master.add(self._costs[-1], list(entries), list(entries.values()))

    @staticmethod
    def _cost(kind: Kind, length: int) -> float:
        """With its share of the startup, in a job of as many such blocks as fit."""
        copies = kind.horizon // length
        return kind.cost(length * copies) / copies

    def _lengths_for(self, kind: Kind) -> list[int]:
        """Those that lanes fill best, and the shortest that the longest trial allows."""
        times = sorted({t for t in self._time.tolist() if t <= kind.horizon})
        if self._waves:
            return times
        top = kind.horizon if kind.horizon <= 12 * times[-1] else 6 * times[-1]
        options = sorted({t * n for t in times for n in range(1, min(top // t, 200) + 1)})
        grids = np.array(sorted(set(self.problem.sweep.grids)))

        def loss(length: int) -> float:
            filled = np.where(grids <= length, length // grids * grids, length / 2).mean()
            return float(self._cost(kind, length) / filled)

        best = sorted(options, key=lambda length: (round(loss(length) / loss(top), 9), -length))
        own = [top // t * t for t in times[-4:]]
        return sorted({*best[: _LENGTHS // 2], *own, *times[-3:]})
