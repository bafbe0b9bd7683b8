"""Keeps the best plan so far, and improves it by taking a few jobs apart and rebuilding them."""

import bisect
import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from packer._planning.effort import Charge, Effort
from packer._planning.ilp.pattern_lp import PatternLp
from packer._planning.problem import HOUR, PackedJob, PackingProblem, TrialSize, comparable
from packer._planning.schedule import NodeTimes, Schedule
from packer._planning.search.construct import BuildRule, BuildSettings, JobBuilder
from packer._planning.search.lanes import RankWeights
from packer._planning.search.unplaced import LaneSettings

GREEDY_RULES = (
    BuildRule(None, "longest", whole_lanes=False),
    BuildRule(None, "widest", whole_lanes=True),
    BuildRule(None, "balanced", whole_lanes=False),
    BuildRule(None, "balanced", whole_lanes=True),
)
_PATTERN_RULES = (
    BuildRule("node patterns", "widest", whole_lanes=True),
    BuildRule("GPU patterns", "widest", whole_lanes=True),
)
_ALLOTMENT_RULES = (
    BuildRule("allotments", "widest", whole_lanes=True),
    BuildRule("allotments", "balanced", whole_lanes=False),
)
_MOST_SEEN = 2000
_MOST_PROPOSALS = 4


@dataclass(frozen=True)
class PartialPlan:
    """Jobs, and the trials that found no place in them before the deadline."""

    jobs: Sequence[PackedJob]
    left: Sequence[TrialSize]
    left_area: float
    """The time of the trials that are left, each weighted by its width."""
    cost: float

    @property
    def rank(self) -> tuple[float, float]:
        """Lower is better."""
        return self.left_area, self.cost


class LocalSearch:
    """Holds the best plan for one problem, and the moves that may improve it."""

    def __init__(self, problem: PackingProblem, rng: random.Random) -> None:
        self.problem, self.rng = problem, rng
        self.pattern_lp: PatternLp | None = None
        self.best = PartialPlan([], problem.groups.sizes, math.inf, math.inf)
        self.seen: list[PackedJob] = []
        """The jobs of each plan that was built from nothing."""
        self._cheapest: list[PartialPlan] = []
        largest = max(problem.options, key=lambda option: option.gpus)
        self._widths = problem.groups.shape_loads(largest).width.tolist()
        self._waste: dict[PackedJob, float] = {}
        self._weights = RankWeights()
        self._wins: Counter[BuildRule] = Counter()

    @property
    def lp_rules(self) -> Sequence[BuildRule]:
        """The rules that follow the pattern LP, once it is solved."""
        if not self.pattern_lp:
            return ()
        if len(self.problem.options) == 1:
            return _PATTERN_RULES  # With one option, there is nothing to allot.
        return _PATTERN_RULES + _ALLOTMENT_RULES

    def consider(self, jobs: Sequence[PackedJob], left: Sequence[TrialSize] = ()) -> bool:
        """Keep a plan if it is no worse than the best, and say whether it is better."""
        left_area = sum(self._widths[shape] * time for shape, time in left)
        plan = PartialPlan(jobs, left, left_area, comparable(sum(job.cost for job in jobs)))
        if not left:
            bisect.insort(self._cheapest, plan, key=lambda plan: plan.cost)
            del self._cheapest[_MOST_PROPOSALS:]
        if plan.rank > self.best.rank:
            return False
        deadline = self.problem.deadline
        if deadline and not Schedule(self.problem, jobs).ends_by(deadline):
            return False
        is_better = plan.rank < self.best.rank
        if is_better or len(jobs) > 1:
            self.best = plan
        return is_better

    def take_proposals(self) -> list[Schedule]:
        """Return the cheapest few whole plans that it has considered since the last call."""
        plans, self._cheapest = self._cheapest, []
        return [Schedule(self.problem, plan.jobs) for plan in plans]

    def build_all(self, rule: BuildRule, effort: Effort) -> None:
        """Build a whole plan by that rule, with no noise."""
        self._rebuild(self.best.jobs, BuildSettings(rule), effort)

    def rebuild_some(self, effort: Effort) -> None:
        """Rebuild a few jobs with random settings, favouring the rules that have helped."""
        rng, rules = self.rng, [*GREEDY_RULES, *self.lp_rules]
        (rule,) = rng.choices(rules, [1 + min(4, self._wins[rule]) for rule in rules])
        settings = BuildSettings(
            rule,
            noise=rng.choice((0, 0, 0.03, 0.15, 0.6)),
            stretch=rng.choice((0, rng.random(), rng.random(), 0.98)),
            even=rng.random() < 0.25,
            lanes=LaneSettings(
                noise=rng.choice((0, 0, 0.2, 1)),
                exchanges=rng.choice((2, 6, 20)),
                spread=rng.random() < 0.5,
            ),
            weights=RankWeights(*(part * rng.lognormvariate(0, 0.6) for part in self._weights)),
        )
        self._rebuild(self._jobs_to_rebuild(), settings, effort)

    def _rebuild(
        self, removed: Sequence[PackedJob], settings: BuildSettings, effort: Effort
    ) -> None:
        """Build new jobs for the trials of these jobs, and for those that are left."""
        gone = set(removed)
        kept = [job for job in self.best.jobs if job not in gone]
        sizes = [*self.best.left, *(size for job in removed for size in job.sizes)]
        cost_to_beat = math.inf if self.best.left else sum(job.cost for job in removed)
        builder = JobBuilder(self.problem, self.pattern_lp, settings, self.rng, effort)
        jobs, left = builder.build(sizes, NodeTimes(self.problem, kept), cost_to_beat)
        effort.charge(Charge.REBUILD, len(sizes) + len(kept))
        if not kept and len(self.seen) < _MOST_SEEN:
            self.seen += jobs
        if self.consider(kept + jobs, left):
            self._wins[settings.rule] += 1
            if settings.rule.rank == "balanced":
                self._weights = settings.weights

    def _jobs_to_rebuild(self) -> Sequence[PackedJob]:
        """Draw some wasteful jobs, some others, and mostly the one with the most time to spare."""
        jobs, rng = self.best.jobs, self.rng
        count = rng.choice((1, 2, 2, 3, 3, 4, 6, 10))
        if count >= len(jobs) or rng.random() < 0.5 / len(jobs):
            return jobs
        known = self._waste
        self._waste = {job: known.get(job) or self._wasted_cost(job) for job in jobs}
        chosen = rng.choices(jobs, list(self._waste.values()), k=(count + 1) // 2)
        chosen += rng.sample(jobs, count // 2)
        if rng.random() < 0.75:
            chosen[0] = min(jobs, key=lambda job: job.length / job.option.max_length)
        return list(dict.fromkeys(chosen))

    def _wasted_cost(self, job: PackedJob) -> float:
        """Return what the job would save if its fullest resource were never idle. Never zero."""
        loads = self.problem.groups.shape_loads(job.option).loads
        shapes, times = zip(*job.sizes, strict=True)
        busy = float((loads[list(shapes)].T * times).sum(axis=1).max())
        return max(1e-3 * job.cost, job.cost - job.option.hourly * busy / HOUR)
