"""The ILP: how many copies of each candidate job cover every class of equal trials."""

from collections import Counter
from collections.abc import Sequence

import pulp

from packer._planning.problem import HOUR, Batch, Problem
from packer._planning.schedule import Schedule

_NODES = 200


def cover(problem: Problem, candidates: Sequence[Batch]) -> Schedule | None:
    sweep = problem.sweep
    class_of = list(zip(sweep.shape_of, sweep.nominal, strict=True))
    members: dict[tuple[int, int], list[int]] = {}
    for trial, key in enumerate(class_of):
        members.setdefault(key, []).append(trial)
    columns = {
        (id(batch.kind), *sorted(class_of[run.trial] for run in batch.runs), batch.length): batch
        for batch in candidates
    }
    model = pulp.LpProblem("cover", pulp.LpMinimize)
    copies = {
        batch: model.add_variable(f"job{index:06}", 0, cat=pulp.LpInteger)
        for index, batch in enumerate(columns.values())
    }
    model += pulp.lpSum(batch.cost * x for batch, x in copies.items())
    terms: dict[tuple[int, int], list[tuple[pulp.LpVariable, int]]] = {key: [] for key in members}
    for batch, x in copies.items():
        for key, count in Counter(class_of[run.trial] for run in batch.runs).items():
            terms[key].append((x, count))
    if not all(terms.values()):
        return None
    for key, row in terms.items():
        model += pulp.LpAffineExpression(row) >= len(members[key])
    for node in sweep.nodes:
        hours = [b.duration / HOUR * x for b, x in copies.items() if b.kind.node is node]
        if problem.deadline and node.max_count and hours:
            model += pulp.lpSum(hours) <= node.max_count * problem.deadline / HOUR
    model.solve(pulp.HiGHS(msg=False, threads=1, mip_max_nodes=_NODES))
    if model.sol_status not in (pulp.LpSolutionOptimal, pulp.LpSolutionIntegerFeasible):
        return None
    batches = []
    for batch, x in copies.items():
        for _ in range(round(x.value())):
            runs = [
                run._replace(trial=left.pop())
                for run in batch.runs
                if (left := members[class_of[run.trial]])
            ]
            if runs:
                batches.append(Batch(batch.kind, runs))
    return None if any(members.values()) else Schedule(batches)
