"""Turns an objective, a deadline, a budget and slack into a few packing problems."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from packer._model import Goal, PlanError
from packer._model.units import format_time
from packer._planning.effort import Effort
from packer._planning.pack import Packer
from packer._planning.problem import SECOND, TrialGroups, ticks
from packer._planning.schedule import Schedule
from packer._planning.search.job_edits import move_to_smaller_nodes

_PROBES = 12
_MARGIN = 1 + 1e-9


class GoalSearch:
    def __init__(self, groups: TrialGroups, goal: Goal, effort: Effort) -> None:
        self.groups, self.goal, self.effort = groups, goal, effort
        self.deadline = None if goal.deadline is None else ticks(goal.deadline)
        self.measure = goal.minimize
        if goal.minimize == "time":
            self.measure = "node-hours" if goal.budget is None else "cost"
        self.packer = Packer(groups, self.measure)

    def best(self, rivals: Iterable[Schedule]) -> tuple[Schedule, float]:
        """The schedule, no worse than any rival, and the lower bound in the objective's unit."""
        goal, effort = self.goal, self.effort
        start = self.feasible()
        allowed = [s for s in rivals if s.ends_by(self.deadline) and self._affordable(s)]
        if goal.minimize == "time":
            start = min([start, *allowed], key=lambda s: round(s.makespan))
            fastest = self._finish_sooner(start, math.inf, goal.budget, effort.part(0.85))
            end = round(fastest.makespan)
            cheaper = self.packer.pack(self.packer.problem(end), effort.part(1), 0, fastest)
            if cheaper and self._value(cheaper) < self._value(fastest):
                fastest = cheaper
            fastest = self._on_smaller_nodes(fastest)
            return fastest, self._earliest(round(fastest.makespan), math.inf, goal.budget) / SECOND
        start = min([start, *allowed], key=lambda s: float(f"{self._value(s):.11g}"))
        limit = self._value(start) * (1 + goal.slack) * _MARGIN
        chosen = self._on_smaller_nodes(
            self._finish_sooner(start, limit, goal.budget, effort.part(1))
        )
        return chosen, self.packer.bound(self.packer.problem(self.deadline), effort, goal.budget)

    def feasible(self) -> Schedule:
        """The best schedule within the deadline and the budget. Raises PlanError without one."""
        share = 0.1 if self.goal.minimize == "time" else 0.35 if self.goal.slack else 0.8
        found = self._in_time(self.packer, self.effort.part(share))
        if self._affordable(found):
            return found
        by_cost = self.packer if self.measure == "cost" else Packer(self.groups, "cost")
        cheapest = min(
            [found, self._in_time(by_cost, self.effort.extra(0.5))], key=lambda s: s.value("cost")
        )
        if not self._affordable(cheapest):
            budget = self.goal.budget or 0
            least = by_cost.bound(by_cost.problem(self.deadline), self.effort)
            within = "" if self.deadline is None else " that meets the deadline"
            raise PlanError(
                ("plan", "budget"),
                f"the budget of {budget:g} is impossible: every plan{within} costs "
                f"at least {math.floor(least * 100 + 1e-7) / 100:.2f}"
                if least > budget * (1 + 1e-6)
                else _not_found(f"the budget of {budget:g}"),
                f"a budget of {_enough_for(cheapest)} works",
            )
        return self._use_budget(cheapest)

    def by(self, deadline: int, effort: Effort) -> Schedule | None:
        return self.packer.pack(self.packer.problem(deadline), effort)

    @cached_property
    def longest_trial(self) -> int:
        """No plan ends before this, even with endless nodes."""
        problem = self.packer.problem(None)
        ends = [
            option.startup + self.groups.times / option.node.speed for option in problem.options
        ]
        return math.ceil(float(np.where(problem.can_run, ends, np.inf).min(axis=0).max()) - 0.01)

    def _on_smaller_nodes(self, schedule: Schedule) -> Schedule:
        """Among equal plans, the one on the cheaper or smaller nodes."""
        other = Schedule(
            schedule.problem, move_to_smaller_nodes(schedule.problem, schedule.jobs, self.effort)
        )
        fine = other.ends_by(schedule.makespan) and self._value(other) <= self._value(schedule)
        return other if fine and self._affordable(other) else schedule

    def _value(self, schedule: Schedule) -> float:
        return schedule.value(self.measure)

    def _affordable(self, schedule: Schedule) -> bool:
        return self.goal.budget is None or schedule.value("cost") <= self.goal.budget * _MARGIN

    def _use_budget(self, best: Schedule) -> Schedule:
        """From the cheapest plan towards the objective, as far as the budget goes."""
        low, high = 0.0, 1.0
        for _ in range(0 if self.measure == "cost" else 5):
            price_weight = (low + high) / 2
            problem = self.packer.problem(self.deadline, price_weight)
            found = self.packer.pack(problem, self.effort.extra(0.04))
            if found and self._affordable(found):
                best, high = min(best, found, key=self._value), price_weight
            else:
                low = price_weight
        return best

    def _in_time(self, packer: Packer, effort: Effort) -> Schedule:
        if found := packer.pack(packer.problem(self.deadline), effort):
            return found
        assert self.deadline is not None
        fastest = self._fastest
        if fastest.ends_by(self.deadline):
            return fastest
        limit = f"the deadline of {format_time(self.deadline / SECOND)}"
        if self.deadline < self.longest_trial:
            needed = format_time(self.longest_trial / SECOND)
            cause = f"{limit} is impossible: the longest trial takes {needed} with the startup"
        elif self.packer.bound(self.packer.problem(self.deadline), effort) == math.inf:
            capped = [f"{n.name}: {n.max_count}" for n in self.groups.nodes if n.max_count]
            cause = f"{limit} is impossible: max_count allows too few nodes ({', '.join(capped)})"
        else:
            cause = _not_found(limit)
        end = math.ceil(fastest.makespan / SECOND - 1e-6)
        fix = f"a deadline of {format_time(end)} works"
        if not self._affordable(fastest):
            fix += f", with a budget of {_enough_for(fastest)}"
        raise PlanError(("plan", "deadline"), cause, fix)

    @cached_property
    def _fastest(self) -> Schedule:
        """The same whatever the deadline, so that the one that an error names does work."""
        effort = Effort(self.effort.allowance * 0.7, self.effort)
        free = GoalSearch(self.groups, Goal(self.measure), effort)
        start = free.packer.pack(free.packer.problem(None), effort.part(0.15))
        assert start
        return free._finish_sooner(start, math.inf, None, effort)

    def _finish_sooner(
        self, best: Schedule, limit: float, budget: float | None, effort: Effort
    ) -> Schedule:
        """Searches for the earliest finish whose value is within the limit."""
        low = probe = self._earliest(round(best.makespan), limit, budget, steps=12)
        enough = limit if budget is None or self.measure != "cost" else budget
        proven = low
        for count in range(_PROBES):
            if best.ends_by(proven) or not effort.left:
                break
            near = best if best.makespan < 1.2 * probe else None
            share = effort.part(1 / min(6, _PROBES - count))
            found = self.packer.pack(self.packer.problem(probe), share, enough, near)
            if found and self._value(found) <= limit and (not budget or self._affordable(found)):
                best = found if found.makespan < best.makespan else best
                # A failure with little effort proves nothing, so part of the range opens again.
                low = max(proven, low - (low - proven) // 2) if near else low
            else:
                low = probe + 1
            # The answer tends to lie near the bound, so the steps from there start small.
            middle = (low + best.makespan) / 2
            probe = math.floor(min(middle, low * (1 + 0.03 * 3**count), best.makespan - 1))
        return best

    def _earliest(self, known: int, limit: float, budget: float | None, steps: int = 22) -> int:
        """No plan within the limit and the budget ends before this."""

        def possible(deadline: int) -> bool:
            bound = self.packer.bound(self.packer.problem(deadline), self.effort, budget)
            return bound < math.inf and bound <= limit * _MARGIN

        return _first_true(possible, self.longest_trial, known, steps, self._round_up)

    def _round_up(self, time: int) -> int:
        """The first moment from then on at which a job can end that starts at once."""
        grid = self.groups.grid
        options = self.packer.problem(None).options
        if any(option.node.max_count and option.node.max_time for option in options):
            return time
        ends = (k.duration(-(-k.length_in(time) // grid) * grid) for k in options)
        return max(time, math.floor(min(ends)))


def _first_true(
    possible: Callable[[int], bool], low: int, high: int, steps: int, round_up: Callable[[int], int]
) -> int:
    """Bisects; every value below the answer has been ruled out."""
    if low >= high or not possible(high - 1):
        return high
    if possible(low):
        return low
    for _ in range(steps):
        middle = (low + high) // 2
        if possible(middle):
            high = middle
        elif (low := round_up(middle + 1) - 1) + 1 >= high:
            break
    return min(low + 1, high)


def _not_found(limit: str) -> str:
    return f"no plan was found within {limit} (one may exist: raise plan.effort)"


def _enough_for(schedule: Schedule) -> str:
    return f"{math.ceil(schedule.value('cost') * 100 - 1e-7) / 100:.2f}"
