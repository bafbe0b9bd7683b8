"""For small sweeps with little room to spare: an ILP that tiles every card at once.

Each card gets an equal part of the node, and runs one pattern, or two in turn. A lane is a path of
trials through time, so the model is a flow, in which equal cards and lanes are not told apart.
Whatever would waste more room than the aim leaves is not in it: the tighter, the smaller.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pulp

from packer._planning.capacity import FreeCapacity
from packer._planning.effort import Effort
from packer._planning.ilp.pattern_lp import Weighting
from packer._planning.ilp.solver import solve_ilp
from packer._planning.problem import UNLIMITED, NodeOption, PackedJob, PackingProblem, PlacedTrial
from packer._planning.search.job_edits import compact
from packer._planning.search.lanes import Lane

_MOST_SHAPES = 16
_MOST_PATTERNS = 80
_MOST_STEPS = 30_000
_MOST_ARCS = 3000
_SMALL = 1e-7

Rows = dict[Any, list[tuple[pulp.LpVariable, int]]]


class Tile(NamedTuple):
    """A pattern on a card of a job of that length. All in steps of the sweep's grid."""

    job: int
    start: int
    end: int
    shapes: tuple[int, ...]


class Arc(NamedTuple):
    """A trial in a lane, from that age of the lane on, or a pause."""

    shape: int
    start: int
    time: int
    is_trial: bool


def tile(
    problem: PackingProblem, option: NodeOption, cuts: Sequence[Weighting], effort: Effort
) -> list[PackedJob] | None:
    """A plan on that kind alone, of the least length that any of the cuts allows."""
    groups = problem.groups
    cards = max(1, option.gpus)
    if (
        len(groups.shapes) > _MOST_SHAPES
        or not problem.can_run[problem.options.index(option)].all()
    ):
        return None
    firsts = groups.counts.cumsum() - groups.counts
    totals = np.bincount(groups.shape_of, groups.times / groups.grid)
    weights = max(
        (np.minimum.reduceat(c.weights, firsts) / (c.limits[option.key] or math.inf) for c in cuts),
        key=lambda weights: float((weights * totals).sum()),
    )
    area = float((weights * totals).sum())
    total = max(math.ceil(area - _SMALL), int(groups.times.max()) // groups.grid)
    full, rest = divmod(total, option.max_length // groups.grid)
    lengths = [option.max_length // groups.grid] * full + [rest] * bool(rest)
    if lengths[0] > _MOST_STEPS:
        return None
    tiling = _Tiling(problem, option, (weights * cards).tolist(), (total - area) * cards + _SMALL)
    return tiling.solve(lengths, 1, effort) or tiling.solve(lengths, 2, effort)


class _Tiling:
    def __init__(
        self, problem: PackingProblem, option: NodeOption, weights: list[float], spare: float
    ) -> None:
        """A card never runs a weight of over 1, and all may idle for ``spare`` steps."""
        self.groups, self.option, self.weights, self.spare = problem.groups, option, weights, spare
        self.cards = max(1, option.gpus)
        self.classes: dict[int, list[tuple[int, int]]] = defaultdict(list)
        """For each shape, its times and their counts, longest first."""
        for (shape, time), alike in sorted(self.groups.trials.items(), reverse=True):
            self.classes[shape].append((time // self.groups.grid, len(alike)))

    def solve(self, lengths: Sequence[int], phases: int, effort: Effort) -> list[PackedJob] | None:
        patterns = list(itertools.islice(self._patterns(effort), _MOST_PATTERNS + 1))
        if len(patterns) > _MOST_PATTERNS:
            return None
        most = min(_MOST_ARCS, int(effort.left / 300))
        found = self._blocks(patterns, sorted(set(lengths)), phases, effort)
        blocks = list(itertools.islice(found, most + 1))
        paths = (arc for shape in self.classes for arc in self._arcs(shape, blocks))
        arcs = list(itertools.islice(paths, max(0, most + 1 - len(blocks))))
        effort.spend(3 * (len(blocks) + len(arcs)))
        if len(blocks) + len(arcs) > most:
            return None
        chosen = self._choose(blocks, arcs, lengths, effort)
        return self._jobs(*chosen, lengths, effort) if chosen else None

    def _patterns(self, effort: Effort) -> Iterator[tuple[int, ...]]:
        """What fills a card with its part of the node; and each multi-GPU shape alone."""
        shapes, option = self.groups.shapes, self.option
        cpus, memory = (
            n if n == UNLIMITED else n // self.cards for n in (option.cpus, option.memory)
        )
        free = FreeCapacity(replace(option, gpus=min(1, option.gpus), cpus=cpus, memory=memory))
        shortest = min(time for classes in self.classes.values() for time, _ in classes)
        counts = self.groups.counts.tolist()
        stop = Effort(3e4, effort)

        def extend(pattern: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
            stop.spend(3 * len(shapes))
            if pattern and self._idle(pattern) * shortest <= self.spare:
                yield pattern
            for shape in range(pattern[-1] if pattern else 0, len(shapes)):
                gpus = free.find(shapes[shape])
                if gpus is not None and pattern.count(shape) < counts[shape] and stop.left:
                    free.take(shapes[shape], gpus)
                    yield from extend((*pattern, shape))
                    free.take(shapes[shape], gpus, -1)

        yield from extend(())
        for shape, need in enumerate(shapes):
            fits = need.cpus <= cpus * need.whole and need.memory <= memory * need.whole
            if need.whole > 1 and fits:
                yield (shape,)

    def _width(self, pattern: Sequence[int]) -> int:
        return max(1, self.groups.shapes[pattern[0]].whole)

    def _idle(self, pattern: Sequence[int]) -> float:
        return self._width(pattern) - sum(self.weights[shape] for shape in pattern)

    def _starts(self, shape: int, top: int) -> list[int]:
        """As bits: the ages at which each class can start, longest first, and lanes can end."""
        mask, reached, starts = (2 << top) - 1, 1, []
        for time, count in self.classes[shape]:
            for _ in range(min(count - 1, top // time)):
                reached |= reached << time & mask
            starts.append(reached)
            reached |= reached << time & mask
        return [*starts, reached]

    def _blocks(
        self,
        patterns: Sequence[tuple[int, ...]],
        lengths: Sequence[int],
        phases: int,
        effort: Effort,
    ) -> Iterator[Tile]:
        """With one phase, only a multi-GPU lane may go before a card's pattern."""
        top = lengths[-1]
        ages, short_by = np.arange(top + 1), {}
        for shape in self.classes:
            ends = np.zeros(top + 1, dtype=np.int64)
            reached = list(_bits(self._starts(shape, top)[-1]))
            ends[reached] = reached
            short_by[shape] = ages - np.maximum.accumulate(ends)
            effort.spend(30 + 0.3 * len(reached))
        firsts, lasts = {}, {}
        for pattern in patterns:
            waste = self._idle(pattern) * ages + sum(self.weights[s] * short_by[s] for s in pattern)
            lasts[pattern] = (waste <= self.spare) & (ages > 0)
            firsts[pattern] = lasts[pattern] & np.any([short_by[s] == 0 for s in pattern], axis=0)
            effort.spend(len(pattern) * (10 + top / 200))
        narrow = [pattern for pattern in patterns if self._width(pattern) == 1]
        any_last = np.any([ages <= self.spare, *(lasts[p] for p in narrow)], axis=0)
        for job in lengths:
            cuts = {0}
            for pattern in patterns:
                reach = job if self._width(pattern) > 1 else job // 2 * (phases - 1)
                suits_blocks = firsts[pattern][: reach + 1] & any_last[job::-1][: reach + 1]
                for end in np.flatnonzero(suits_blocks).tolist():
                    cuts.add(end)
                    yield Tile(job, 0, end, pattern)
            for start, pattern in itertools.product(sorted(cuts), narrow):
                if lasts[pattern][job - start]:
                    yield Tile(job, start, job, pattern)

    def _arcs(self, shape: int, blocks: Sequence[Tile]) -> Iterator[Arc]:
        """Those on some path to the length of a block."""
        wanted = {block.end - block.start for block in blocks if shape in block.shapes}
        top = max(wanted, default=0)
        pause = min(top, int(self.spare / (self.weights[shape] or _SMALL**2)))
        good = 0
        for length in wanted:
            good |= (2 << length) - (1 << max(0, length - pause))
        *starts, reached = self._starts(shape, top)
        stops = sorted({*_bits(good & reached), *wanted})
        for before, after in itertools.pairwise(stops):
            if after - before <= pause:
                yield Arc(shape, before, after - before, False)
        for (time, count), ages in zip(self.classes[shape][::-1], starts[::-1], strict=True):
            for _ in range(min(count - 1, top // time)):
                good |= good >> time
            yield from (Arc(shape, age, time, True) for age in _bits(ages & good >> time))
            good |= good >> time

    def _choose(
        self, blocks: Sequence[Tile], arcs: Sequence[Arc], lengths: Sequence[int], effort: Effort
    ) -> tuple[Counter[Tile], Counter[Arc]] | None:
        model = pulp.LpProblem("tiles", pulp.LpMinimize)
        x = [
            model.add_variable(f"x{index:05}", 0, len(self.groups.items), pulp.LpInteger)
            for index in range(len(blocks) + len(arcs))
        ]
        lanes: Rows = defaultdict(list)
        cards: Rows = defaultdict(list)
        trials: Rows = defaultdict(list)
        spans: Rows = defaultdict(list)
        offered: Rows = defaultdict(list)
        for block, copies in zip(blocks, x, strict=False):
            for shape, count in Counter(block.shapes).items():
                lanes[shape, block.end - block.start].append((copies, -count))
            spans[block.shapes].append((copies, block.end - block.start))
            cards[block.job, block.start].append((copies, self._width(block.shapes)))
            if block.end < block.job:
                cards[block.job, block.end].append((copies, -self._width(block.shapes)))
        for arc, copies in zip(arcs, x[len(blocks) :], strict=True):
            lanes[arc.shape, arc.start].append((copies, -1))
            lanes[arc.shape, arc.start + arc.time].append((copies, 1))
            if arc.is_trial:
                trials[arc.shape, arc.time].append((copies, 1))
        if len(trials) < len(self.groups.trials):
            return None
        for shape, classes in self.classes.items():
            for time, count in classes:
                model += pulp.LpAffineExpression(trials[shape, time]) == count
        for (_, age), row in lanes.items():
            if age:
                model += pulp.LpAffineExpression(row) == 0
        for (job, moment), row in cards.items():
            free = 0 if moment else self.cards * lengths.count(job)
            model += pulp.LpAffineExpression(row) <= free
        # Redundant, but the solver gets on sooner if it can branch on a pattern's total time.
        for number, (pattern, row) in enumerate(spans.items()):
            span = model.add_variable(f"t{number:03}", 0, None, pulp.LpInteger)
            model += pulp.LpAffineExpression(row) == span
            for shape, count in Counter(pattern).items():
                offered[shape].append((span, count))
        for shape, classes in self.classes.items():
            model += pulp.LpAffineExpression(offered[shape]) >= sum(map(math.prod, classes))
        effort.spend(40 * len(x))
        if not solve_ilp(model, effort).found:
            return None
        counts = [round(copies.value()) for copies in x]
        return (
            +Counter(dict(zip(blocks, counts, strict=False))),
            +Counter(dict(zip(arcs, counts[len(blocks) :], strict=True))),
        )

    def _jobs(
        self, blocks: Counter[Tile], arcs: Counter[Arc], lengths: Sequence[int], effort: Effort
    ) -> list[PackedJob] | None:
        grid, shapes = self.groups.grid, self.groups.shapes
        free_at = [[0] * self.cards for _ in lengths]
        trials: list[list[PlacedTrial]] = [[] for _ in lengths]
        for block in sorted(blocks.elements(), key=lambda b: (b.start, -self._width(b.shapes))):
            width = self._width(block.shapes)
            for job, moments in enumerate(free_at):
                gpus = [gpu for gpu, moment in enumerate(moments) if moment == block.start][:width]
                if lengths[job] == block.job and len(gpus) == width:
                    break
            else:
                return None  # Enough cards are free, but not on one node.
            for gpu in gpus:
                moments[gpu] = block.end
            for shape in block.shapes:
                times = [time * grid for time in _path(arcs, shape, block.end - block.start)]
                used = tuple(gpus) if shapes[shape].whole or shapes[shape].is_slice else ()
                trials[job] += Lane(block.start * grid, shape, used, times).trials()
        return [compact(self.groups, self.option, some, (), effort) for some in trials if some]


def _path(arcs: Counter[Arc], shape: int, age: int) -> Iterator[int]:
    """Takes one lane out of the flow, from its end backwards."""
    while age:
        arc = next(a for a in arcs.elements() if (a.shape, a.start + a.time) == (shape, age))
        arcs[arc] -= 1
        age = arc.start
        if arc.is_trial:
            yield arc.time


def _bits(number: int) -> Iterator[int]:
    return (at for at, digit in enumerate(reversed(bin(number))) if digit == "1")
