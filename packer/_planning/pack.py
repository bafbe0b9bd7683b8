"""The seam between the goals and the packer: a problem in, the best schedule found out."""

from packer._planning.cover import cover
from packer._planning.problem import Problem
from packer._planning.schedule import Schedule, best_of
from packer._planning.stream import stream


def pack(problem: Problem, effort: float) -> Schedule | None:
    """None means that no schedule was found, not that there is none."""
    if not problem.has_homes:
        return None
    found = [
        stream(problem, [first, *(k for k in problem.kinds if k is not first)], widest, one_wave)
        for first in problem.kinds
        for widest in (True, False)
        for one_wave in (True, False)
    ]
    candidates = [batch for schedule in found if schedule for batch in schedule.batches]
    if effort >= 1 and candidates:
        found.append(cover(problem, candidates))
    return best_of(problem, found)
