"""What the same sweep costs without packing, at its best."""

import bisect

import numpy as np

from packer._planning.effort import Effort
from packer._planning.pack import Packer
from packer._planning.problem import NodeOption, PackedJob, PackingProblem, PlacedTrial, TrialGroups
from packer._planning.schedule import Schedule, best_of
from packer._planning.search.job_edits import split_at_idle


def trial_per_gpu(
    groups: TrialGroups, measure: str, deadline: int | None, effort: Effort
) -> Schedule:
    """By the deadline if it can be."""
    packer = Packer(groups, measure, sharing=False)
    found = packer.pack(packer.problem(deadline), effort.part(0.9))
    found = found or packer.pack(packer.problem(None), effort)
    assert found
    return found


def trial_per_node(groups: TrialGroups, measure: str, deadline: int | None) -> Schedule:
    """By the deadline if it can be."""
    problem = groups.problem(measure, deadline)
    if problem.is_placeable:
        favourites = [None, *(problem.options if 1 < len(problem.options) <= 6 else ())]
        if found := best_of(problem, [_one_by_one(problem, option) for option in favourites]):
            return found
    return trial_per_node(groups, measure, None)


def _one_by_one(problem: PackingProblem, favourite: NodeOption | None) -> Schedule:
    """Each trial on its cheapest kind; longest first, into the fullest job that has time."""
    groups = problem.groups
    costs = np.array([0 if option is favourite else option.hourly for option in problem.options])
    home = np.where(problem.can_run, costs[:, None], np.inf).argmin(axis=0)
    jobs = []
    for index, option in enumerate(problem.options):
        open_jobs: list[tuple[int, list[PlacedTrial]]] = []
        mine = [groups.items[at] for at in np.flatnonzero(home == index).tolist()]
        max_length = option.max_length
        for shape, time in sorted(mine, key=lambda item: -item[1]):
            at = bisect.bisect_left(open_jobs, time, key=lambda job: job[0])
            left, trials = open_jobs.pop(at) if at < len(open_jobs) else (max_length, [])
            need = groups.shapes[shape]
            trials.append(
                PlacedTrial(
                    max_length - left, shape, time, tuple(range(need.whole or need.is_slice))
                )
            )
            bisect.insort(open_jobs, (left - time, trials), key=lambda job: job[0])
        jobs += [PackedJob(option, trials) for _, trials in open_jobs]
    return Schedule(problem, split_at_idle(jobs))
