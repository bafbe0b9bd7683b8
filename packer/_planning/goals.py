"""Turns an objective, a deadline, a budget and slack into a few packing problems."""

import math
from collections.abc import Callable
from functools import cached_property

from packer._model import Goal, PlanError
from packer._model.units import format_time
from packer._planning.bounds import lower_bound
from packer._planning.pack import pack
from packer._planning.problem import SECOND, Sweep, ticks
from packer._planning.schedule import Schedule

_QUICK = 0.1
_PROBES = 12
_TOLERANCE = 1e-9


class Search:
    def __init__(self, sweep: Sweep, goal: Goal) -> None:
        self.sweep, self.goal = sweep, goal
        self.deadline = None if goal.deadline is None else ticks(goal.deadline)
        self.measure = goal.minimize
        if goal.minimize == "time":
            self.measure = "node-hours" if goal.budget is None else "cost"

    def best(self) -> tuple[Schedule, float]:
        """The schedule, and the lower bound in the objective's unit."""
        start = self.feasible()
        if self.goal.minimize == "time":
            fastest = self.hasten(start, self.affordable)
            return fastest, self.earliest(fastest.makespan, self.goal.budget) / SECOND
        allowed = start.value(self.measure) * (1 + self.goal.slack + _TOLERANCE)
        chosen = self.hasten(
            start, lambda s: s.value(self.measure) <= allowed and self.affordable(s)
        )
        return chosen, lower_bound(self.sweep.problem(self.measure, self.deadline))

    def affordable(self, schedule: Schedule) -> bool:
        return self.goal.budget is None or schedule.cost <= self.goal.budget * (1 + _TOLERANCE)

    def feasible(self) -> Schedule:
        found = self.in_time(self.measure)
        if self.affordable(found):
            return found
        found = self.in_time("cost")
        if not self.affordable(found):
            budget = self.goal.budget or 0
            proven = lower_bound(self.sweep.problem("cost", self.deadline)) > budget * (1 + 1e-6)
            raise PlanError(
                ("plan", "budget"),
                _verdict(proven, f"the budget of {budget:g}"),
                f"a budget of {math.ceil(found.cost * 100 - 1e-7) / 100:.2f} works",
            )
        return found

    def in_time(self, measure: str) -> Schedule:
        if found := pack(self.sweep.problem(measure, self.deadline), self.goal.effort):
            return found
        assert self.deadline is not None
        if self.fastest.makespan <= self.deadline:
            return self.fastest
        proven = self.earliest(self.fastest.makespan, None) > self.deadline
        raise PlanError(
            ("plan", "deadline"),
            _verdict(proven, f"the deadline of {format_time(self.deadline / SECOND)}"),
            f"a deadline of {format_time(self.fastest.makespan / SECOND)} works",
        )

    @cached_property
    def fastest(self) -> Schedule:
        start = pack(self.sweep.problem(self.measure), _QUICK)
        assert start is not None
        return self.hasten(start, lambda _: True)

    def by(self, deadline: int) -> Schedule | None:
        return pack(self.sweep.problem(self.measure, deadline), _QUICK)

    def hasten(self, best: Schedule, acceptable: Callable[[Schedule], bool]) -> Schedule:
        """Bisect for the earliest finish that is still acceptable."""
        low = probe = self.earliest(best.makespan, None)
        for _ in range(_PROBES):
            if low >= best.makespan:
                break
            found = self.by(probe)
            if found and acceptable(found):
                best = found
            else:
                low = probe + 1
            probe = (low + best.makespan) // 2
        return best

    def earliest(self, known: int, budget: float | None) -> int:
        """A proven bound on the finish."""
        problem = self.sweep.problem(self.measure)
        return max(
            min(k.startup + k.times[members[-1]] for k in problem.homes(members[-1]))
            for members in self.sweep.members
        )


def _verdict(proven: bool, limit: str) -> str:
    if proven:
        return f"{limit} is impossible"
    return f"no plan was found within {limit} (one may exist: raise plan.effort)"
