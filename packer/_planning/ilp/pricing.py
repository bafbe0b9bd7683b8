"""Patterns: sets of trials that fit one node side by side. Finds those that are worth most."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pulp

from packer._planning.capacity import FreeCapacity
from packer._planning.effort import Effort
from packer._planning.ilp.knapsack import Knapsack
from packer._planning.ilp.solver import Floats, Ints, solve_ilp
from packer._planning.problem import WHOLE, NodeOption, TrialGroups

Position = tuple[int, tuple[int, ...]]
"""A shape and its GPUs."""
Pattern = tuple[Position, ...]

_MARGIN = 1 + 1e-6
_MOST_FILLINGS = 300


def counts_of(pattern: Pattern) -> tuple[tuple[int, int], ...]:
    return tuple(sorted(Counter(shape for shape, _ in pattern).items()))


class PatternSearch:
    """One search: each shape has a value, and a limit on its copies."""

    def __init__(
        self, groups: TrialGroups, option: NodeOption, values: Floats, limits: Ints, effort: Effort
    ) -> None:
        self.groups, self.option, self.values, self.effort = groups, option, values, effort
        shape_loads = groups.shape_loads(option)
        self.useful = np.flatnonzero(shape_loads.holds & (values > 1e-12) & (limits > 0))
        self.loads = shape_loads.loads[self.useful]
        alone = np.floor(1 / shape_loads.width + 1e-9).astype(np.int64)
        self.limits = np.minimum(limits, alone)
        self.ceiling = self._fractional()
        """No pattern is worth more. Searching lowers it."""
        effort.spend(90 + len(self.useful) * 0.3)

    def worth(self, pattern: Pattern) -> float:
        return float(sum(self.values[shape] for shape, _ in pattern))

    def search(self, above: float, rng: random.Random, *, exact: bool = False) -> list[Pattern]:
        """Patterns worth over ``above``, best first, by the cheapest method that finds any."""
        above *= _MARGIN
        methods = [self._by_knapsack(above, 2048), self._greedily(rng)]
        if len(self.useful) < 8 or self.option.gpus > 1:
            methods.reverse()
        if exact:
            methods += [self._by_knapsack(above, 1 << 17), self._by_ilp()]
        for method in methods:
            if self.ceiling <= above:
                break
            worth = {pattern: self.worth(pattern) for pattern in method}
            if found := [pattern for pattern in worth if worth[pattern] > above]:
                return sorted(found, key=lambda pattern: -worth[pattern])
        return []

    def _fractional(self) -> float:
        """The least, over the resources, of what a node could hold if trials could be cut."""
        limits = self.limits[self.useful]
        values = (self.values[self.useful] * limits)[:, None]
        loads = np.maximum(self.loads * limits[:, None], 1e-18)
        order = np.argsort(-values / loads, axis=0, kind="stable")
        loads = np.take_along_axis(loads, order, axis=0)
        taken = np.clip((1 - (loads.cumsum(axis=0) - loads)) / loads, 0, 1)
        self._optimism = (values[order, 0] * taken).sum(axis=0)
        return float(self._optimism.min())

    def _arrange(self, wishes: Iterable[tuple[int, int]]) -> Pattern:
        """Places each shape up to that many times, as far as there is room."""
        free, shapes = FreeCapacity(self.option), self.groups.shapes
        slots: list[Position] = []
        used: dict[int, int] = {}
        tries = 0
        for shape, copies in wishes:
            for _ in range(min(copies, self.limits[shape] - used.get(shape, 0))):
                tries += 1
                if (gpus := free.find(shapes[shape])) is None:
                    break
                free.take(shapes[shape], gpus)
                slots.append((shape, gpus))
                used[shape] = used.get(shape, 0) + 1
        self.effort.spend(12 + tries * (1.2 + self.option.gpus / 6) + 2 * len(slots))
        return tuple(slots)

    def _greedily(self, rng: random.Random) -> Iterator[Pattern]:
        values, limits = self.values[self.useful], self.limits.tolist()
        scarcity = self._optimism.min() / self._optimism
        for attempt in range(4 if len(values) < 8 else 8):
            prices = scarcity**4 * [rng.random() ** 2 if attempt else 1 for _ in scarcity]
            sizes = (self.loads * prices).sum(axis=1) + 1e-12
            appeal = values / sizes ** (1 if attempt % 2 else 0.9)
            order = self.useful[np.argsort(-appeal, kind="stable")].tolist()
            wishes = [(shape, limits[shape]) for shape in order]
            self.effort.spend(25)
            if attempt > 1:
                few = (rng.choice(order[:12]) for _ in range(rng.randint(1, 3)))
                wishes[:0] = [(shape, rng.randint(1, limits[shape])) for shape in few]
            yield self._arrange(wishes)

    def _by_knapsack(self, above: float, cells: int) -> Iterator[Pattern]:
        """Packs the scarcest resource alone, and keeps of that what fits the others."""
        option, useful = self.option, self.useful
        resource = int(np.argmin(self._optimism))
        whole, share, gpu_memory, cpus, memory = self.groups.needs[:, useful]
        size, capacity = [
            (share, WHOLE),
            (gpu_memory, option.gpu_memory or 1),
            ((share + gpu_memory > 0) * 1, min(option.per_gpu, len(self.groups.items))),
            (cpus, option.cpus),
            (memory, option.memory),
        ][resource]
        gpu_counts = max(1, option.gpus) if resource < 3 else 1
        values, limits = self.values[useful], self.limits[useful]
        gpuless = 0.0
        if resource < 3:
            size = np.where(whole > 0, capacity, size)
            values = values / np.maximum(whole, 1)
        if gpu_counts > 1:
            gpuless = float((values * limits)[size == 0].sum())
            values = np.where(size == 0, 0, values)
        sack = Knapsack(size, values, limits, capacity, self.effort, cells=cells)
        upper = sack
        if not sack.exact:
            upper = Knapsack(size, values, limits, capacity, self.effort, cells=cells, relaxed=True)
        self.ceiling = min(self.ceiling, upper.value() * gpu_counts + gpuless)
        rest = [(s, self.limits[s]) for s in useful[np.argsort(-values, kind="stable")].tolist()]
        for chosen in [
            sack.contents(),
            *sack.others(above / gpu_counts, 30 if gpu_counts == 1 else 4),
        ]:
            wishes = sorted((int(useful[item]), copies) for item, copies in chosen.items())
            yield self._arrange(wishes * gpu_counts + (rest if gpu_counts > 1 else []))

    def _by_ilp(self) -> Iterator[Pattern]:
        if not self.effort.left:
            return
        option, shapes = self.option, self.groups.shapes
        model = pulp.LpProblem("pattern", pulp.LpMinimize)
        copies = {
            s: model.add_variable(f"n{s:05}", 0, int(self.limits[s]), pulp.LpInteger)
            for s in self.useful.tolist()
        }
        model += pulp.lpSum(-self.values[s] / self.ceiling * n for s, n in copies.items())
        for resource in range(self.loads.shape[1]):
            parts = zip(copies.values(), self.loads[:, resource].tolist(), strict=True)
            model += pulp.LpAffineExpression([(n, p) for n, p in parts if p > 1e-8]) <= 1
        sizes: dict[tuple[int, int], list[int]] = {}
        for s in copies:
            if shapes[s].is_slice:
                sizes.setdefault((shapes[s].share, shapes[s].gpu_memory), []).append(s)
        most = [int(self.limits[alike].sum()) for alike in sizes.values()]
        fillings = _fillings(option, list(sizes), most) if option.gpus > 1 and sizes else []
        gpu_counts = [
            model.add_variable(f"c{index:05}", 0, option.gpus, pulp.LpInteger)
            for index in range(len(fillings))
        ]
        if gpu_counts:
            taken = [shapes[s].whole * n for s, n in copies.items()]
            model += pulp.lpSum(gpu_counts + taken) <= option.gpus
            for index, alike in enumerate(sizes.values()):
                places = (f[index] * count for f, count in zip(fillings, gpu_counts, strict=True))
                model += pulp.lpSum(copies[s] for s in alike) <= pulp.lpSum(places)
        result = solve_ilp(model, self.effort, 100)
        self.ceiling *= min(1, max(0, -result.bound)) if result.bound < np.inf else 1
        if not result.found:
            return
        left = {s: round(n.value() or 0) for s, n in copies.items()}
        if not gpu_counts:
            yield self._arrange(left.items())
            return
        free = FreeCapacity(option)
        slots: list[Position] = []
        chosen = [
            f for f, n in zip(fillings, gpu_counts, strict=True) for _ in range(round(n.value()))
        ]
        for gpu, filling in enumerate(chosen):
            for seats_left, alike in zip(filling, sizes.values(), strict=True):
                for s in list(Counter({one: left[one] for one in alike}).elements())[:seats_left]:
                    left[s] -= 1
                    free.take(shapes[s], (gpu,))
                    slots.append((s, (gpu,)))
        for s in Counter(left).elements():
            if (gpus := free.find(shapes[s])) is not None:
                free.take(shapes[s], gpus)
                slots.append((s, gpus))
        if min(free.cpus, free.memory) >= 0:
            yield tuple(slots)


def _fillings(
    option: NodeOption, sizes: Sequence[tuple[int, int]], most: Sequence[int]
) -> list[list[int]]:
    """Every way to fill one card with slices of these sizes, or none if there are too many."""
    ways: list[tuple[list[int], int, int, int]] = [([], WHOLE, option.gpu_memory, option.per_gpu)]
    for index, (share, memory) in enumerate(sizes):
        longer = []
        for counts, shares, memories, places in ways:
            top = min(
                most[index],
                places,
                shares // share if share else places,
                memories // memory if memory else places,
            )
            for n in range(top if index == len(sizes) - 1 else 0, top + 1):
                longer.append(([*counts, n], shares - n * share, memories - n * memory, places - n))
            if len(longer) > 10 * _MOST_FILLINGS:
                return []
        ways = longer
    full = [
        counts
        for counts, shares, memories, places in ways
        if not any(
            places and n < limit and share <= shares and memory <= memories
            for n, limit, (share, memory) in zip(counts, most, sizes, strict=True)
        )
    ]
    return full if len(full) <= _MOST_FILLINGS else []
