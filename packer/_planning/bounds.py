"""Lower bounds that hold for every plan. ``docs/packing.md`` has the arguments."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pulp

from packer._planning.effort import Effort
from packer._planning.ilp.pattern_lp import MOST_SHAPES, PatternLp, Weighting
from packer._planning.ilp.solver import Floats, solve_ilp
from packer._planning.problem import (
    HOUR,
    RESOURCE_NAMES,
    UNLIMITED,
    WHOLE,
    NodeOption,
    PackingProblem,
    TrialGroups,
)
from packer._planning.search.unplaced import LaneSettings, UnplacedTrials

_Measure = tuple[Floats, Callable[[NodeOption], int]]
_DOUBT = 1 - 1e-9
"""Keeps a rounding error from being rounded up to a whole wave or job."""


def resource_weightings(problem: PackingProblem) -> list[Weighting]:
    """Each resource's area, as it is and after rounding sizes that cannot pair."""
    groups, weightings = problem.groups, []
    whole, share, gpu_memory, cpus, memory = groups.needs.astype(float)
    sliced = (whole == 0) & (share + gpu_memory > 0)
    on_gpu: list[_Measure] = [
        (share, lambda k: WHOLE),
        (gpu_memory, lambda k: k.gpu_memory),
        (sliced * 1.0, lambda k: k.per_gpu),
    ]
    on_node: list[_Measure] = [(cpus, lambda k: k.cpus), (memory, lambda k: k.memory)]
    for resource, (sizes, capacity) in enumerate(on_gpu + on_node):
        is_on_gpu = resource < len(on_gpu)
        most = max((capacity(k) for k in problem.options if k.gpus or not is_on_gpu), default=0)
        if 0 < most < UNLIMITED:
            for parts in _roundings(np.minimum(sizes / most, 1)):
                weights = np.where(whole > 0, whole, parts) if is_on_gpu else parts
                limits = {k.key: float(k.gpus if is_on_gpu else 1) for k in problem.options}
                weightings.append(Weighting(weights[groups.shape_of], limits))
            if not is_on_gpu:
                limits = {k.key: capacity(k) / most for k in problem.options}
                weightings.append(Weighting(sizes[groups.shape_of] / most, limits))
    for shape in np.argsort(-np.bincount(groups.shape_of, groups.times), kind="stable")[:12]:
        limits = {k.key: _at_once(groups, k, shape) for k in problem.options}
        weightings.append(Weighting((groups.shape_of == shape) * 1.0, limits))
    return [weighting for weighting in weightings if weighting.weights.any()]


def _at_once(groups: TrialGroups, option: NodeOption, shape: int) -> float:
    shape_loads = groups.shape_loads(option)
    most = np.floor(1 / shape_loads.width[shape] + 1e-9)
    if groups.shapes[shape].is_slice and option.gpus:
        on_gpu = shape_loads.loads[shape, : RESOURCE_NAMES.index("CPUs")].max() * option.gpus
        most = min(most, option.gpus * np.floor(1 / on_gpu + 1e-9))
    return float(min(most, groups.counts[shape]) * shape_loads.holds[shape])


def _roundings(parts: Floats) -> Iterator[Floats]:
    """Sizes changed in ways under which whatever added up to at most 1 still does."""
    yield parts
    for k in (1, 2, 3):
        yield np.maximum(np.ceil(parts * (k + 1) - 1e-9) - 1, 0) / k


def gpu_weighting(problem: PackingProblem, effort: Effort) -> Weighting | None:
    """The pattern LP of a single card, which is quick where that of a whole node is not."""
    groups = problem.groups
    with_gpus = [option for option in problem.options if option.gpus]
    sliced = [
        replace(trial, resources=replace(trial.resources, cpus=0, memory=0))
        for (shape, _), alike in groups.trials.items()
        if groups.shapes[shape].is_slice
        for trial in alike
    ]
    effort.spend(8 * len(sliced))
    if not sliced:
        return None
    places = max(option.per_gpu for option in with_gpus)
    best = replace(
        max(with_gpus, key=lambda option: option.gpu_memory).node,
        gpus=1,
        max_per_gpu=None if places == UNLIMITED else places,
        max_time=None,
    )
    single = TrialGroups(sliced, [best])
    if len(single.shapes) > MOST_SHAPES:
        return None
    rng = random.Random(0)
    pattern_lp = PatternLp(single.problem("node-hours"), {}, rng)
    weighting = pattern_lp.solve(
        UnplacedTrials(single, single.items, LaneSettings(), rng, effort), effort
    )
    if not weighting or not (carried := weighting.limits[best.name, 1]):
        return None
    of_size = dict(zip(single.shapes, weighting.weights[single.counts.cumsum() - 1], strict=True))
    weights = [
        shape.whole or of_size.get(shape._replace(cpus=0, memory=0), 0) / carried
        for shape in groups.shapes
    ]
    return Weighting(np.array(weights)[groups.shape_of], {k.key: k.gpus for k in problem.options})


def lower_bound(
    problem: PackingProblem,
    weightings: Sequence[Weighting],
    effort: Effort,
    budget: float | None = None,
) -> float:
    """Weighted hours; infinite when it is proven that no plan meets the deadline and budget."""
    if not problem.is_placeable:
        return math.inf
    groups, options = problem.groups, problem.options
    effort.spend(len(weightings) * (60 + len(groups.items) * 0.03))
    # In time as in space: trials that cannot follow each other in a job need more jobs.
    longest = max(option.max_length for option in options)
    claims = list(_roundings(groups.times / longest)) if longest < UNLIMITED else []
    job_counts = [
        max((float((c.weights * part).sum()) for part in claims), default=0) for c in weightings
    ]
    if len(options) > 1:
        return _bound_over_options(problem, weightings, job_counts, effort, budget)
    (option,) = options
    length, count = int(groups.times.max()), 1
    useful = [
        (weighting, n)
        for weighting, n in zip(weightings, job_counts, strict=True)
        if weighting.limits[option.key] > 0
    ]
    for weighting, needed in useful:
        carried = weighting.limits[option.key]
        length = max(length, _length(groups, weighting.weights / carried, option.max_length))
        count = max(count, math.ceil(needed / carried * _DOUBT))
    count = max(count, -(-length // option.max_length))
    hours = (count * option.startup + length / option.node.speed) / HOUR
    if length > option.capacity or hours > _hours(problem, option) / _DOUBT:
        return math.inf
    if budget is not None and hours * (option.node.price or 0) * _DOUBT**2 > budget:
        return math.inf
    return option.weight * hours


def _hours(problem: PackingProblem, option: NodeOption) -> float:
    if problem.deadline and option.node.max_count:
        return problem.deadline * option.node.max_count / HOUR
    return math.inf


def _length(groups: TrialGroups, weights: Floats, max_length: int) -> int:
    """The least total length of jobs that carry a weight of 1."""
    times = groups.times
    # Look at the jobs, laid end to end, once every `step`: each look sees a weight of at most 1.
    steps = {groups.grid, *np.quantile(times, [0, 0.25, 0.5, 0.75], method="lower").tolist()}
    least = max(s * math.ceil(float((weights * (times // s)).sum()) * _DOUBT) for s in steps)
    # Trials longer than half a job all overlap: at each age, enough jobs must still be running.
    order = np.argsort(-times, kind="stable")
    order = order[times[order] > max_length // 2]
    running = np.ceil(weights[order].cumsum() * _DOUBT).astype(np.int64)
    return int(max(least, (np.diff(running, prepend=0) * times[order]).sum()))


def _bound_over_options(
    problem: PackingProblem,
    weightings: Sequence[Weighting],
    job_counts: Sequence[float],
    effort: Effort,
    budget: float | None,
) -> float:
    """A small ILP: how many jobs of each kind, and how long in all."""
    groups, options = problem.groups, problem.options
    total = int(groups.times.sum())
    coarse = total // groups.grid < 200_000
    unit = groups.grid if coarse else int(groups.times.mean())
    model = pulp.LpProblem("bound", pulp.LpMinimize)
    lengths, counts, hours = [], [], []
    for index, option in enumerate(options):
        category = pulp.LpInteger if coarse else pulp.LpContinuous
        lengths.append(model.add_variable(f"length{index:03}", 0, total / unit, category))
        counts.append(model.add_variable(f"jobs{index:03}", 0, len(groups.items), pulp.LpInteger))
        model += lengths[-1] <= min(option.max_length, total) / unit * counts[-1]
        hours.append((option.startup * counts[-1] + unit / option.node.speed * lengths[-1]) / HOUR)
    scale = HOUR / unit / (max(option.weight for option in options) or 1)
    model += pulp.lpSum(k.weight * scale * h for k, h in zip(options, hours, strict=True))
    for weighting, needed in zip(weightings, job_counts, strict=True):
        limits = [weighting.limits[option.key] for option in options]
        top = max(limits) or 1
        # A solver drops tiny coefficients, which here would make the row too strict.
        limits = [max(c / top, 1e-6) if c else 0 for c in limits]
        area = float((weighting.weights * groups.times).sum()) / unit
        model += pulp.lpDot(limits, lengths) >= area / top * _DOUBT
        model += pulp.lpDot(limits, counts) >= needed / top * _DOUBT
    can_run, group = np.unique(problem.can_run, axis=1, return_inverse=True)
    for number, places in enumerate(can_run.T):
        longest = int(groups.times[group.ravel() == number].max())
        hosts = []
        for index in np.flatnonzero(places).tolist():
            hosts.append(model.add_variable(f"host{number}_{index}", cat=pulp.LpBinary))
            model += lengths[index] >= longest / unit * hosts[-1]
            model += counts[index] >= hosts[-1]
        model += pulp.lpSum(hosts) >= 1
    for name, option in {k.node.name: k for k in options if k.capacity < UNLIMITED}.items():
        mine = [index for index, other in enumerate(options) if other.node.name == name]
        model += pulp.lpSum(lengths[i] for i in mine) <= option.capacity / unit
        model += pulp.lpSum(hours[i] * (HOUR / unit) for i in mine) <= (
            _hours(problem, option) * HOUR / unit
        )
    if budget is not None:
        prices = [(option.node.price or 0) * HOUR / unit for option in options]
        model += pulp.lpDot(prices, hours) <= budget * HOUR / unit / _DOUBT**2
    return max(0, solve_ilp(model, effort, 200).bound / scale)
