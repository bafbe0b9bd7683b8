"""Lower bounds that hold for every plan. ``docs/packing.md`` has the arguments."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pulp

from packer._planning.effort import Work
from packer._planning.ilp.pattern_lp import MOST_SHAPES, Cut, Fluid
from packer._planning.ilp.solver import Floats, solve_ilp
from packer._planning.problem import ENDLESS, HOUR, ONE, RESOURCE_NAMES, Kind, Problem, Sweep
from packer._planning.search.unplaced import Stock, Taste

_Measure = tuple[Floats, Callable[[Kind], int]]
_DOUBT = 1 - 1e-9
"""Keeps a rounding error from being rounded up to a whole wave or job."""


def plain_cuts(problem: Problem) -> list[Cut]:
    """Each resource's area, as it is and after rounding sizes that cannot pair."""
    sweep, cuts = problem.sweep, []
    whole, share, gpu_memory, cpus, memory = sweep.needs.astype(float)
    sliced = (whole == 0) & (share + gpu_memory > 0)
    on_card: list[_Measure] = [
        (share, lambda k: ONE),
        (gpu_memory, lambda k: k.gpu_memory),
        (sliced * 1.0, lambda k: k.per_gpu),
    ]
    on_node: list[_Measure] = [(cpus, lambda k: k.cpus), (memory, lambda k: k.memory)]
    for resource, (sizes, room) in enumerate(on_card + on_node):
        card = resource < len(on_card)
        most = max((room(k) for k in problem.kinds if k.gpus or not card), default=0)
        if 0 < most < ENDLESS:
            for parts in _roundings(np.minimum(sizes / most, 1)):
                weights = np.where(whole > 0, whole, parts) if card else parts
                carries = {k.key: float(k.gpus if card else 1) for k in problem.kinds}
                cuts.append(Cut(weights[sweep.shape_of], carries))
            if not card:
                carries = {k.key: room(k) / most for k in problem.kinds}
                cuts.append(Cut(sizes[sweep.shape_of] / most, carries))
    for shape in np.argsort(-np.bincount(sweep.shape_of, sweep.times), kind="stable")[:12]:
        carries = {k.key: _at_once(sweep, k, shape) for k in problem.kinds}
        cuts.append(Cut((sweep.shape_of == shape) * 1.0, carries))
    return [cut for cut in cuts if cut.weights.any()]


def _at_once(sweep: Sweep, kind: Kind, shape: int) -> float:
    table = sweep.table(kind)
    most = np.floor(1 / table.width[shape] + 1e-9)
    if sweep.shapes[shape].is_slice and kind.gpus:
        on_card = table.loads[shape, : RESOURCE_NAMES.index("CPUs")].max() * kind.gpus
        most = min(most, kind.gpus * np.floor(1 / on_card + 1e-9))
    return float(min(most, sweep.counts[shape]) * table.holds[shape])


def _roundings(parts: Floats) -> Iterator[Floats]:
    """Sizes changed in ways under which whatever added up to at most 1 still does."""
    yield parts
    for k in (1, 2, 3):
        yield np.maximum(np.ceil(parts * (k + 1) - 1e-9) - 1, 0) / k


def card_cut(problem: Problem, work: Work) -> Cut | None:
    """The pattern LP of a single card, which is quick where that of a whole node is not."""
    sweep = problem.sweep
    cards = [kind for kind in problem.kinds if kind.gpus]
    sliced = [
        replace(trial, resources=replace(trial.resources, cpus=0, memory=0))
        for (shape, _), alike in sweep.trials.items()
        if sweep.shapes[shape].is_slice
        for trial in alike
    ]
    work.spend(8 * len(sliced))
    if not sliced:
        return None
    seats = max(kind.per_gpu for kind in cards)
    best = replace(
        max(cards, key=lambda kind: kind.gpu_memory).node,
        gpus=1,
        max_per_gpu=None if seats == ENDLESS else seats,
        max_time=None,
    )
    single = Sweep(sliced, [best])
    if len(single.shapes) > MOST_SHAPES:
        return None
    rng = random.Random(0)
    fluid = Fluid(single.problem("node-hours"), {}, rng)
    cut = fluid.converge(Stock(single, single.items, Taste(), rng, work), work)
    if not cut or not (carried := cut.carries[best.name, 1]):
        return None
    of_size = dict(zip(single.shapes, cut.weights[single.counts.cumsum() - 1], strict=True))
    weights = [
        shape.whole or of_size.get(shape._replace(cpus=0, memory=0), 0) / carried
        for shape in sweep.shapes
    ]
    return Cut(np.array(weights)[sweep.shape_of], {k.key: k.gpus for k in problem.kinds})


def lower_bound(
    problem: Problem, cuts: Sequence[Cut], work: Work, budget: float | None = None
) -> float:
    """Weighted hours; infinite when it is proven that no plan meets the deadline and budget."""
    if not problem.has_homes:
        return math.inf
    sweep, kinds = problem.sweep, problem.kinds
    work.spend(len(cuts) * (60 + len(sweep.items) * 0.03))
    # In time as in space: trials that cannot follow each other in a job need more jobs.
    longest = max(kind.horizon for kind in kinds)
    claims = list(_roundings(sweep.times / longest)) if longest < ENDLESS else []
    jobs = [max((float((c.weights * part).sum()) for part in claims), default=0) for c in cuts]
    if len(kinds) > 1:
        return _over_kinds(problem, cuts, jobs, work, budget)
    (kind,) = kinds
    length, count = int(sweep.times.max()), 1
    useful = [(cut, n) for cut, n in zip(cuts, jobs, strict=True) if cut.carries[kind.key] > 0]
    for cut, needed in useful:
        carried = cut.carries[kind.key]
        length = max(length, _length(sweep, cut.weights / carried, kind.horizon))
        count = max(count, math.ceil(needed / carried * _DOUBT))
    count = max(count, -(-length // kind.horizon))
    hours = (count * kind.startup + length / kind.node.speed) / HOUR
    if length > kind.capacity or hours > _hours(problem, kind) / _DOUBT:
        return math.inf
    if budget is not None and hours * (kind.node.price or 0) * _DOUBT**2 > budget:
        return math.inf
    return kind.weight * hours


def _hours(problem: Problem, kind: Kind) -> float:
    if problem.deadline and kind.node.max_count:
        return problem.deadline * kind.node.max_count / HOUR
    return math.inf


def _length(sweep: Sweep, weights: Floats, horizon: int) -> int:
    """The least total length of jobs that carry a weight of 1."""
    times = sweep.times
    # Look at the jobs, laid end to end, once every `step`: each look sees a weight of at most 1.
    steps = {sweep.grid, *np.quantile(times, [0, 0.25, 0.5, 0.75], method="lower").tolist()}
    least = max(s * math.ceil(float((weights * (times // s)).sum()) * _DOUBT) for s in steps)
    # Trials longer than half a job all overlap: at each age, enough jobs must still be running.
    order = np.argsort(-times, kind="stable")
    order = order[times[order] > horizon // 2]
    running = np.ceil(weights[order].cumsum() * _DOUBT).astype(np.int64)
    return int(max(least, (np.diff(running, prepend=0) * times[order]).sum()))


def _over_kinds(
    problem: Problem, cuts: Sequence[Cut], jobs: Sequence[float], work: Work, budget: float | None
) -> float:
    """A small ILP: how many jobs of each kind, and how long in all."""
    sweep, kinds = problem.sweep, problem.kinds
    total = int(sweep.times.sum())
    coarse = total // sweep.grid < 200_000
    unit = sweep.grid if coarse else int(sweep.times.mean())
    model = pulp.LpProblem("bound", pulp.LpMinimize)
    lengths, counts, hours = [], [], []
    for index, kind in enumerate(kinds):
        category = pulp.LpInteger if coarse else pulp.LpContinuous
        lengths.append(model.add_variable(f"length{index:03}", 0, total / unit, category))
        counts.append(model.add_variable(f"jobs{index:03}", 0, len(sweep.items), pulp.LpInteger))
        model += lengths[-1] <= min(kind.horizon, total) / unit * counts[-1]
        hours.append((kind.startup * counts[-1] + unit / kind.node.speed * lengths[-1]) / HOUR)
    scale = HOUR / unit / (max(kind.weight for kind in kinds) or 1)
    model += pulp.lpSum(k.weight * scale * h for k, h in zip(kinds, hours, strict=True))
    for cut, needed in zip(cuts, jobs, strict=True):
        carries = [cut.carries[kind.key] for kind in kinds]
        top = max(carries) or 1
        # A solver drops tiny coefficients, which here would make the row too strict.
        carries = [max(c / top, 1e-6) if c else 0 for c in carries]
        area = float((cut.weights * sweep.times).sum()) / unit
        model += pulp.lpDot(carries, lengths) >= area / top * _DOUBT
        model += pulp.lpDot(carries, counts) >= needed / top * _DOUBT
    homes, group = np.unique(problem.homes, axis=1, return_inverse=True)
    for number, places in enumerate(homes.T):
        longest = int(sweep.times[group.ravel() == number].max())
        hosts = []
        for index in np.flatnonzero(places).tolist():
            hosts.append(model.add_variable(f"host{number}_{index}", cat=pulp.LpBinary))
            model += lengths[index] >= longest / unit * hosts[-1]
            model += counts[index] >= hosts[-1]
        model += pulp.lpSum(hosts) >= 1
    for name, kind in {k.node.name: k for k in kinds if k.capacity < ENDLESS}.items():
        mine = [index for index, other in enumerate(kinds) if other.node.name == name]
        model += pulp.lpSum(lengths[i] for i in mine) <= kind.capacity / unit
        model += pulp.lpSum(hours[i] * (HOUR / unit) for i in mine) <= (
            _hours(problem, kind) * HOUR / unit
        )
    if budget is not None:
        prices = [(kind.node.price or 0) * HOUR / unit for kind in kinds]
        model += pulp.lpDot(prices, hours) <= budget * HOUR / unit / _DOUBT**2
    return max(0, solve_ilp(model, work, 200).bound / scale)
