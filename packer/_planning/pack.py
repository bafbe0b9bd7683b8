"""Packs one problem: greedy starts, the pattern LP, blocks, and local search."""

import math
import random
from collections.abc import Sequence

from packer._planning.bounds import gpu_weighting, lower_bound, resource_weightings
from packer._planning.effort import Effort
from packer._planning.ilp import column_generation
from packer._planning.ilp.cover import cover
from packer._planning.ilp.pattern_lp import MOST_SHAPES, PatternCache, PatternLp, Weighting
from packer._planning.problem import PackedJob, PackingProblem, TrialGroups
from packer._planning.schedule import Schedule, best_of
from packer._planning.search.construct import BuildRule
from packer._planning.search.job_edits import join, shorten, split_at_idle
from packer._planning.search.local_search import GREEDY_RULES, LocalSearch
from packer._planning.search.unplaced import LaneSettings, UnplacedTrials

_CLOSE_ENOUGH = 1e-4
_MANY_SHAPES = 32
"""With more, and with varied times, a node's patterns are too many to be of use."""


class Packer:
    """Packs one sweep for one measure, under any deadline.

    What it learns, patterns and cuts, serves every later call.
    """

    def __init__(self, groups: TrialGroups, measure: str, *, sharing: bool = True) -> None:
        self.groups, self.measure, self.sharing = groups, measure, sharing
        self._cache: PatternCache = {}
        self._all = self.problem(None).with_dominated()
        self._weightings: list[tuple[float, Weighting]] = [
            (math.inf, c) for c in resource_weightings(self._all)
        ]
        """Each holds up to the deadline beside it."""
        self._has_gpu_weighting = False

    def problem(self, deadline: int | None, price_weight: float = 0) -> PackingProblem:
        return self.groups.problem(
            self.measure, deadline, price_weight=price_weight, sharing=self.sharing
        )

    def _weightings_for(self, problem: PackingProblem) -> list[Weighting]:
        return [
            weighting
            for until, weighting in self._weightings
            if (problem.deadline or math.inf) <= until
        ]

    def bound(self, problem: PackingProblem, effort: Effort, budget: float | None = None) -> float:
        weightings = self._weightings_for(problem)
        if budget is not None and self.measure != "cost":
            problem = problem.with_dominated()
        return lower_bound(problem, weightings, effort, budget)

    def pack(
        self,
        problem: PackingProblem,
        effort: Effort,
        enough: float = 0,
        later: Schedule | None = None,
    ) -> Schedule | None:
        """None means that no schedule was found, not that there is none.

        Stops early at a cost of ``enough``. ``later`` is a schedule for a later deadline.
        """
        bound = self.bound(problem, effort)
        if bound == math.inf:
            return None
        rng = random.Random(0)
        search = LocalSearch(problem, rng)

        def goes_on(spare: Effort = effort) -> bool:
            missing, cost = search.best.rank
            close = 1 + (_CLOSE_ENOUGH if len(self.groups.sizes) > 50 else 1e-9)
            return bool(spare.left) and (missing > 0 or cost > max(enough, bound * close))

        def run_starts(rules: Sequence[BuildRule], share: float) -> None:
            spare = effort.part(share)
            for rule in rules:
                search.build_all(rule, spare)
                if not goes_on(spare):
                    break

        if later and (shortened := shorten(problem, later.jobs)):
            search.consider(*shortened)
            spare = effort.part(0.6)
            while search.best.left and search.best.jobs and spare.left:
                search.refill(bound, spare)
        if goes_on() or not search.best.jobs:
            run_starts(GREEDY_RULES, 0.3)
        if goes_on():
            search.pattern_lp = self._relax(problem, search.seen, rng, effort.part(0.35))
            bound = self.bound(problem, effort)
            if bound == math.inf:
                return None
        if goes_on() and search.pattern_lp:
            run_starts(search.lp_rules, 0.3)
        if goes_on() and column_generation.suits_blocks(problem):
            spare = effort.part(0.95 if self.groups.times.max() == self.groups.grid else 0.4)
            for plan in column_generation.BlockGeneration(problem, self._cache, rng, spare).plans():
                search.consider(join(problem, plan, effort))
                if not goes_on():
                    break
        early = effort.part(0.25)
        while goes_on(early):
            search.rebuild_some(early)
        several = len(search.best.jobs) > 1 and len(self.groups.trials) <= 150
        offered = [*search.best.jobs, *search.seen[-100:]]
        worthwhile = goes_on() and several and effort.left > 1e5
        if worthwhile and (chosen := cover(problem, offered, (), effort)):
            search.consider(join(problem, chosen, effort))
        rebuilding, refilling = effort.part(1), effort.part(1)
        while goes_on():
            if refilling.spent < 3 * rebuilding.spent:
                search.refill(bound, Effort(min(effort.left, effort.allowance / 5), refilling))
            else:
                search.rebuild_some(rebuilding)
        if search.best.left:
            return None
        found = Schedule(problem, search.best.jobs)
        return best_of(problem, [found, Schedule(problem, split_at_idle(found.jobs))])

    def _relax(
        self, problem: PackingProblem, jobs: list[PackedJob], rng: random.Random, effort: Effort
    ) -> PatternLp | None:
        """Solves the pattern LP, starting from the patterns with which these jobs begin."""
        if not self._has_gpu_weighting and len(self.groups.shapes) > 8:
            self._has_gpu_weighting = True
            several = any(option.gpus > 1 for option in problem.options)
            if several and (of_gpu := gpu_weighting(self._all, effort.part(0.5))):
                self._weightings.append((math.inf, of_gpu))
        if len(self.groups.shapes) > MOST_SHAPES:
            return None
        if len(self.groups.shapes) > _MANY_SHAPES and not column_generation.suits_blocks(problem):
            if len(problem.options) == 1:
                return None
            effort = effort.part(0.5)
        pattern_lp = PatternLp(problem, self._cache, rng)
        for job in jobs:
            first = tuple((trial.shape, trial.gpus) for trial in job.trials if not trial.start)
            pattern_lp.add_patterns(job.option, [first])
        effort.spend(25 * (len(jobs) + sum(map(len, self._cache.values()))))
        if proof := pattern_lp.solve(
            UnplacedTrials(self.groups, self.groups.sizes, LaneSettings(), rng, effort), effort
        ):
            for option in problem.dominated:
                betters = (other for other in problem.options if other.dominates(option))
                proof.limits[option.key] = min(proof.limits[other.key] for other in betters)
            self._weightings.append((problem.deadline or math.inf, proof))
        return pattern_lp
