"""``resumable``: a trial that is longer than any job runs in several, one after another."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from packer._model import NodeType, Plan, PlanError, Sweep, Trial
from packer._model.units import format_time
from packer._planning import make_plan, one_after_another
from packer._sizing.resize import longest_segment

_MOST_LEGS = 500


def split(sweep: Sweep, trials: Sequence[Trial], nodes: Sequence[NodeType]) -> list[list[Trial]]:
    """Each leg's trials, with the time that they run in it."""
    legs: list[list[Trial]] = [[]]
    for trial in trials:
        need, most = trial.resources, longest_segment(trial.resources, nodes)
        left, number = need.time, 0
        while sweep.resumable and left > most:
            legs[number].append(replace(trial, resources=replace(need, time=most)))
            left -= most - sweep.resumable.notice_for(most)
            number += 1
            if number >= _MOST_LEGS:
                cause = f"a trial would need more than {_MOST_LEGS} jobs"
                raise PlanError(("resumable",), cause, "raise max_time")
            legs += [[]] * (number == len(legs))
        legs[number].append(replace(trial, resources=replace(need, time=left)) if number else trial)
    return legs


def whole_plan(
    sweep: Sweep,
    trials: Sequence[Trial],
    nodes: Sequence[NodeType],
    plan: Callable[[Sequence[Trial]], Plan],
) -> Plan:
    first, *later = split(sweep, trials, nodes)
    if not later:
        return plan(first)
    goal = sweep.goal
    quick = replace(goal, deadline=None, budget=None, effort=goal.effort / len(later))
    whole = one_after_another([plan(first), *(make_plan(leg, nodes, quick) for leg in later)])
    if goal.deadline and whole.makespan_s > goal.deadline + 1e-6:
        fix = f"a deadline of {format_time(whole.makespan_s)} works"
        raise PlanError(("plan", "deadline"), "no plan was found within the deadline", fix)
    if goal.budget is not None and (cost := whole.cost or 0) > goal.budget * (1 + 1e-8):
        fix = f"a budget of {cost + 0.005:.2f} works"
        raise PlanError(("plan", "budget"), "no plan was found within the budget", fix)
    # The legs' bounds hold for these cuts only; the least for a single trial holds for any.
    floor = make_plan(
        [max(trials, key=lambda t: t.resources.time)],
        [replace(n, max_time=None) for n in nodes],
        quick,
    )
    return replace(whole, lower_bound=floor.lower_bound, optimal=False)
