"""Packs one problem, by running the phases until a plan meets the lower bound."""

from typing import NamedTuple

from packer._planning import phases
from packer._planning.bounds import KnownBounds
from packer._planning.effort import Effort
from packer._planning.ilp.pattern_lp import PatternCache
from packer._planning.problem import PackingProblem, TrialGroups
from packer._planning.schedule import Schedule, best_of
from packer._planning.search.job_edits import split_at_idle


class Proposal(NamedTuple):
    """A schedule that a phase came up with, whether or not it was the best."""

    phase: str
    schedule: Schedule


class Packer:
    """Packs one set of trials for one measure, under any deadline.

    The patterns and the bounds that one call finds serve every later call.
    """

    def __init__(self, groups: TrialGroups, measure: str, *, sharing: bool = True) -> None:
        self.groups, self.measure, self.sharing = groups, measure, sharing
        self.proposals: list[Proposal] = []
        self._patterns: PatternCache = {}
        self._bounds = KnownBounds(self.problem(None))

    def problem(self, deadline: int | None, price_weight: float = 0) -> PackingProblem:
        """Pose the problem for that deadline."""
        return self.groups.problem(
            self.measure, deadline, price_weight=price_weight, sharing=self.sharing
        )

    def bound(self, problem: PackingProblem, effort: Effort, budget: float | None = None) -> float:
        """Bound the measure. Infinite if no plan can meet the deadline and the budget."""
        if budget is not None and self.measure != "cost":
            problem = problem.with_dominated()  # One of those may be the only affordable option.
        return self._bounds.lower_bound(problem, effort, budget)

    def pack(self, problem: PackingProblem, effort: Effort, enough: float = 0) -> Schedule | None:
        """Return the best schedule found. None does not prove that there is none.

        It stops early at a cost of ``enough``.
        """
        if not problem.is_placeable:
            return None
        state = phases.SearchState(problem, self._patterns, self._bounds, enough)
        state.update_bound(effort)
        for phase in phases.PHASES:
            if state.is_impossible:
                return None
            if state.search.best.jobs and not state.goes_on(effort):
                break
            phase.run(state, effort.part(phase.share))
            self.proposals += [Proposal(phase.name, s) for s in state.search.take_proposals()]
        if state.search.best.left:
            return None
        jobs = state.search.best.jobs
        return best_of(problem, [Schedule(problem, jobs), Schedule(problem, split_at_idle(jobs))])
