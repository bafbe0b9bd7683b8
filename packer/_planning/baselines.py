"""What the same sweep costs without packing, at its best."""

import bisect

import numpy as np

from packer._planning.effort import Work
from packer._planning.pack import Packer
from packer._planning.problem import Batch, Kind, Problem, Run, Sweep
from packer._planning.schedule import Schedule, best_of
from packer._planning.search.job_edits import cut


def trial_per_gpu(sweep: Sweep, measure: str, deadline: int | None, work: Work) -> Schedule:
    """By the deadline if it can be."""
    packer = Packer(sweep, measure, sharing=False)
    found = packer.pack(packer.problem(deadline), work.part(0.9))
    found = found or packer.pack(packer.problem(None), work)
    assert found
    return found


def trial_per_node(sweep: Sweep, measure: str, deadline: int | None) -> Schedule:
    """By the deadline if it can be."""
    problem = sweep.problem(measure, deadline)
    if problem.has_homes:
        favourites = [None, *(problem.kinds if 1 < len(problem.kinds) <= 6 else ())]
        if found := best_of(problem, [_one_by_one(problem, kind) for kind in favourites]):
            return found
    return trial_per_node(sweep, measure, None)


def _one_by_one(problem: Problem, favourite: Kind | None) -> Schedule:
    """Each trial on its cheapest kind; longest first, into the fullest job that has time."""
    sweep = problem.sweep
    costs = np.array([0 if kind is favourite else kind.hourly for kind in problem.kinds])
    home = np.where(problem.homes, costs[:, None], np.inf).argmin(axis=0)
    batches = []
    for index, kind in enumerate(problem.kinds):
        jobs: list[tuple[int, list[Run]]] = []
        mine = [sweep.items[at] for at in np.flatnonzero(home == index).tolist()]
        horizon = kind.horizon
        for shape, time in sorted(mine, key=lambda item: -item[1]):
            at = bisect.bisect_left(jobs, time, key=lambda job: job[0])
            left, runs = jobs.pop(at) if at < len(jobs) else (horizon, [])
            need = sweep.shapes[shape]
            runs.append(Run(horizon - left, shape, time, tuple(range(need.whole or need.is_slice))))
            bisect.insort(jobs, (left - time, runs), key=lambda job: job[0])
        batches += [Batch(kind, runs) for _, runs in jobs]
    return Schedule(problem, cut(batches))
