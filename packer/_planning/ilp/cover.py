"""The ILP: how many copies of each block cover every class of equal trials at the least cost."""

from collections import Counter
from collections.abc import Sequence

import pulp

from packer._planning.effort import Effort
from packer._planning.ilp.solver import solve_ilp
from packer._planning.problem import HOUR, UNLIMITED, PackedJob, PackingProblem, TrialSize

_NODES = 60


def cover(
    problem: PackingProblem,
    candidates: Sequence[PackedJob],
    fixed: Sequence[PackedJob],
    effort: Effort,
) -> list[PackedJob] | None:
    """Its size depends on the classes and the candidates, not on the number of trials."""
    groups = problem.groups
    need = Counter(groups.items) - Counter(item for block in fixed for item in block.items)
    model = pulp.LpProblem("cover", pulp.LpMinimize)
    distinct = {(b.option, b.length, *sorted(b.items)): b for b in candidates}
    copies = {
        block: model.add_variable(f"block{index:06}", 0, len(groups.items), pulp.LpInteger)
        for index, block in enumerate(distinct.values())
    }
    terms: dict[TrialSize, list[tuple[pulp.LpVariable, int]]] = {item: [] for item in need}
    for block, x in copies.items():
        for item, count in Counter(block.items).items():
            if item in need:
                terms[item].append((x, min(count, need[item])))
    if not need or not all(terms.values()):
        return None
    for item, row in terms.items():
        model += pulp.LpAffineExpression(row) >= need[item]
    unit, total = float(groups.times.mean()), int(groups.times.sum())
    cost = []
    lengths: dict[str, list[pulp.LpAffineExpression]] = {}
    for index, option in enumerate(problem.options):
        length = pulp.lpSum(b.length / unit * x for b, x in copies.items() if b.option is option)
        length += sum(block.length for block in fixed if block.option is option) / unit
        job_count = model.add_variable(f"jobs{index:03}", 0, len(groups.items), pulp.LpInteger)
        model += length <= min(option.max_length, total) / unit * job_count
        if option.max_length < UNLIMITED:
            alone = [
                x
                for b, x in copies.items()
                if b.option is option and 2 * b.length > option.max_length
            ]
            given = sum(b.option is option and 2 * b.length > option.max_length for b in fixed)
            model += pulp.lpSum(alone) + given <= job_count
        cost.append(
            option.rate * (option.startup * job_count + unit / option.node.speed * length) / HOUR
        )
        lengths.setdefault(option.node.name, []).append(length)
    for name, option in {k.node.name: k for k in problem.options if k.capacity < UNLIMITED}.items():
        model += pulp.lpSum(lengths[name]) <= option.capacity / unit
    model += pulp.lpSum(cost) / max(option.cost(unit) for option in problem.options)
    if not solve_ilp(model, effort, _NODES).found:
        return None
    chosen = [block for block, x in copies.items() for _ in range(round(x.value() or 0))]
    return assemble(problem, [*fixed, *chosen])


def assemble(problem: PackingProblem, blocks: Sequence[PackedJob]) -> list[PackedJob] | None:
    """Drops the places for which no trial is left. None if a trial has no place."""
    left = Counter(problem.groups.items)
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
