"""The ILP: how many copies of each block cover every class of equal trials at the least cost."""

from collections import Counter
from collections.abc import Sequence

import pulp

from packer._planning.effort import Work
from packer._planning.ilp.solver import solve_ilp
from packer._planning.problem import ENDLESS, HOUR, Batch, Item, Problem

_NODES = 60


def cover(
    problem: Problem, candidates: Sequence[Batch], fixed: Sequence[Batch], work: Work
) -> list[Batch] | None:
    """Its size depends on the classes and the candidates, not on the number of trials."""
    sweep = problem.sweep
    need = Counter(sweep.items) - Counter(item for block in fixed for item in block.items)
    model = pulp.LpProblem("cover", pulp.LpMinimize)
    distinct = {(b.kind, b.length, *sorted(b.items)): b for b in candidates}
    copies = {
        block: model.add_variable(f"block{index:06}", 0, len(sweep.items), pulp.LpInteger)
        for index, block in enumerate(distinct.values())
    }
    terms: dict[Item, list[tuple[pulp.LpVariable, int]]] = {item: [] for item in need}
    for block, x in copies.items():
        for item, count in Counter(block.items).items():
            if item in need:
                terms[item].append((x, min(count, need[item])))
    if not need or not all(terms.values()):
        return None
    for item, row in terms.items():
        model += pulp.LpAffineExpression(row) >= need[item]
    unit, total = float(sweep.times.mean()), int(sweep.times.sum())
    cost = []
    lengths: dict[str, list[pulp.LpAffineExpression]] = {}
    for index, kind in enumerate(problem.kinds):
        length = pulp.lpSum(b.length / unit * x for b, x in copies.items() if b.kind is kind)
        length += sum(block.length for block in fixed if block.kind is kind) / unit
        jobs = model.add_variable(f"jobs{index:03}", 0, len(sweep.items), pulp.LpInteger)
        model += length <= min(kind.horizon, total) / unit * jobs
        if kind.horizon < ENDLESS:
            alone = [x for b, x in copies.items() if b.kind is kind and 2 * b.length > kind.horizon]
            given = sum(b.kind is kind and 2 * b.length > kind.horizon for b in fixed)
            model += pulp.lpSum(alone) + given <= jobs
        cost.append(kind.rate * (kind.startup * jobs + unit / kind.node.speed * length) / HOUR)
        lengths.setdefault(kind.node.name, []).append(length)
    for name, kind in {k.node.name: k for k in problem.kinds if k.capacity < ENDLESS}.items():
        model += pulp.lpSum(lengths[name]) <= kind.capacity / unit
    model += pulp.lpSum(cost) / max(kind.cost(unit) for kind in problem.kinds)
    if not solve_ilp(model, work, _NODES).found:
        return None
    chosen = [block for block, x in copies.items() for _ in range(round(x.value() or 0))]
    return assemble(problem, [*fixed, *chosen])


def assemble(problem: Problem, blocks: Sequence[Batch]) -> list[Batch] | None:
    """Drops the places for which no trial is left. None if a trial has no place."""
    left = Counter(problem.sweep.items)
    batches = []
    for block in blocks:
        runs = []
        for run in block.runs:
            if left[run.shape, run.time]:
                left[run.shape, run.time] -= 1
                runs.append(run)
        if runs:
            batches.append(Batch(block.kind, runs))
    return None if left.total() else batches
