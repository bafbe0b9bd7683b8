"""The covering ILP: how many copies of each block give every trial a place at the least cost.

    minimise    sum over options o of  rate[o] * (startup[o] * jobs[o] + length[o] / speed[o])
    subject to  sum over blocks b of places(g, b) * copies[b] >= the trials of group g
                length[o] = sum over the b of o of length(b) * copies[b] <= max_length[o] * jobs[o]
                the copies of o's blocks that are over half of max_length[o] <= jobs[o]
                the length of a node type's options <= what it can run by the deadline

Its solution is a proposal: spare places are then dropped, and blocks are joined into jobs.
"""

from collections import Counter
from collections.abc import Sequence

import pulp

from packer._planning.effort import Effort
from packer._planning.ilp.solver import solve_ilp
from packer._planning.problem import HOUR, UNLIMITED, PackedJob, PackingProblem, TrialSize

_MOST_ILP_NODES = 60


def cover(
    problem: PackingProblem,
    blocks: Sequence[PackedJob],
    fixed: Sequence[PackedJob],
    effort: Effort,
) -> list[PackedJob] | None:
    """Choose blocks for the trials that have no place in ``fixed``, and return both together."""
    groups = problem.groups
    demand = Counter(groups.sizes) - Counter(size for block in fixed for size in block.sizes)
    model = pulp.LpProblem("cover", pulp.LpMinimize)
    distinct = {(block.option, block.length, *sorted(block.sizes)): block for block in blocks}
    copies = {
        block: model.add_variable(f"block{index:06}", 0, len(groups.sizes), pulp.LpInteger)
        for index, block in enumerate(distinct.values())
    }
    places: dict[TrialSize, list[tuple[pulp.LpVariable, int]]] = {size: [] for size in demand}
    for block, variable in copies.items():
        for size, count in Counter(block.sizes).items():
            if size in demand:
                places[size].append((variable, min(count, demand[size])))
    if not demand or not all(places.values()):
        return None
    for size, terms in places.items():
        model += pulp.LpAffineExpression(terms) >= demand[size]

    unit, total = float(groups.times.mean()), int(groups.times.sum())
    costs = []
    lengths: dict[str, list[pulp.LpAffineExpression]] = {}
    for index, option in enumerate(problem.options):
        own = {block: variable for block, variable in copies.items() if block.option is option}
        own_fixed = [block for block in fixed if block.option is option]
        length = pulp.lpSum(block.length / unit * variable for block, variable in own.items())
        length += sum(block.length for block in own_fixed) / unit
        jobs = model.add_variable(f"jobs{index:03}", 0, len(groups.sizes), pulp.LpInteger)
        model += length <= min(option.max_length, total) / unit * jobs
        if option.max_length < UNLIMITED:
            long = [own[block] for block in own if 2 * block.length > option.max_length]
            long_fixed = [block for block in own_fixed if 2 * block.length > option.max_length]
            model += pulp.lpSum(long) + len(long_fixed) <= jobs
        duration = option.startup * jobs + unit / option.node.speed * length
        costs.append(option.rate * duration / HOUR)
        lengths.setdefault(option.node.name, []).append(length)
    for name, option in problem.limited_types.items():
        model += pulp.lpSum(lengths[name]) <= option.max_total_length / unit
    model += pulp.lpSum(costs) / max(option.cost(unit) for option in problem.options)

    if not solve_ilp(model, effort, _MOST_ILP_NODES).found:
        return None
    chosen = list(fixed)
    for block, variable in copies.items():
        chosen += [block] * round(variable.value() or 0)
    return drop_spare_places(problem, chosen)


def drop_spare_places(
    problem: PackingProblem, blocks: Sequence[PackedJob]
) -> list[PackedJob] | None:
    """Drop the places for which no trial is left. Return None if a trial has no place."""
    left = Counter(problem.groups.sizes)
    jobs = []
    for block in blocks:
        trials = []
        for trial in block.trials:
            if left[trial.shape, trial.time]:
                left[trial.shape, trial.time] -= 1
                trials.append(trial)
        if trials:
            jobs.append(PackedJob(block.option, trials))
    return None if left.total() else jobs
