"""Polish: takes a few jobs apart, builds them again in another style, and keeps what is better."""

import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packer._planning.effort import Effort
from packer._planning.ilp.pattern_lp import PatternLp
from packer._planning.problem import HOUR, PackedJob, PackingProblem, TrialSize
from packer._planning.schedule import NodeTimes, Schedule
from packer._planning.search.construct import BuildSettings, JobBuilder
from packer._planning.search.lanes import RankWeights
from packer._planning.search.refill import Refill
from packer._planning.search.unplaced import LaneSettings

_FAMILIES = (
    ("", "longest", False),
    ("", "widest", True),
    ("", "balanced", False),
    ("", "balanced", True),
    ("node", "widest", True),
    ("card", "widest", True),
    ("shares", "widest", True),
    ("shares", "balanced", False),
)


@dataclass(frozen=True)
class PartialPlan:
    jobs: Sequence[PackedJob]
    left: Sequence[TrialSize]
    """Trials that found no place before the deadline."""
    key: tuple[float, float]
    """How much is left out, and the cost."""


class LocalSearch:
    def __init__(self, problem: PackingProblem, rng: random.Random) -> None:
        self.problem, self.rng = problem, rng
        self.pattern_lp: PatternLp | None = None
        self.best = PartialPlan([], problem.groups.items, (math.inf, math.inf))
        self._refill = Refill(problem, rng)
        self.seen: list[PackedJob] = []
        """Jobs of whole plans, for the ILP to choose from."""
        self._width = problem.groups.shape_loads(
            max(problem.options, key=lambda k: k.gpus)
        ).width.tolist()
        self._waste: dict[PackedJob, float] = {}
        self._weights = RankWeights()
        self._wins: Counter[tuple[str, str, bool]] = Counter()

    @property
    def schedule(self) -> Schedule | None:
        return None if self.best.left else Schedule(self.problem, self.best.jobs)

    def consider(self, jobs: Sequence[PackedJob], left: Sequence[TrialSize] = ()) -> bool:
        """Keeps a draft that is no worse, and says whether it is better."""
        missing = sum(self._width[shape] * time for shape, time in left)
        key = missing, float(f"{sum(job.cost for job in jobs):.11g}")
        deadline = self.problem.deadline
        if key > self.best.key or (deadline and not Schedule(self.problem, jobs).ends_by(deadline)):
            return False
        better = key < self.best.key
        if better or len(jobs) > 1:
            self.best = PartialPlan(jobs, left, key)
        return better

    def starts(self, effort: Effort) -> Iterator[None]:
        """Builds the whole plan in each plain style, with the LP if there is one by now."""
        for guide, rank, lanes in _FAMILIES:
            if bool(guide) == bool(self.pattern_lp) and self._differs(guide):
                self._rebuild(self.best.jobs, BuildSettings(guide, rank, lanes), effort)
                yield

    def step(self, effort: Effort) -> None:
        rng = self.rng
        families = [f for f in _FAMILIES if (self.pattern_lp or not f[0]) and self._differs(f[0])]
        (family,) = rng.choices(families, [1 + min(4, self._wins[f]) for f in families])
        settings = BuildSettings(
            *family,
            noise=rng.choice((0, 0, 0.03, 0.15, 0.6)),
            stretch=rng.choice((0, rng.random(), rng.random(), 0.98)),
            even=rng.random() < 0.25,
            lane_settings=LaneSettings(
                rng.choice((0, 0, 0.2, 1)), rng.choice((2, 6, 20)), rng.random() < 0.5
            ),
            weights=RankWeights(*(part * rng.lognormvariate(0, 0.6) for part in self._weights)),
        )
        self._rebuild(self._jobs_to_rebuild(effort), settings, effort)

    def refill(self, bound: float, effort: Effort) -> None:
        best = self.best
        if best.jobs:
            self.consider(*self._refill.attempt(best.jobs, best.left, best.key[1] - bound, effort))
        effort.spend(50 + 4 * len(best.jobs))

    def _differs(self, guide: str) -> bool:
        return guide != "shares" or len(self.problem.options) > 1

    def _rebuild(
        self, removed: Sequence[PackedJob], settings: BuildSettings, effort: Effort
    ) -> None:
        gone = set(removed)
        kept = [job for job in self.best.jobs if job not in gone]
        items = [*self.best.left, *(item for job in removed for item in job.items)]
        to_beat = math.inf if self.best.left else sum(job.cost for job in removed)
        builder = JobBuilder(self.problem, self.pattern_lp, settings, self.rng, effort)
        jobs, left = builder.build(items, NodeTimes(self.problem, kept), to_beat)
        effort.spend(60 + len(kept) * (3 if self.problem.deadline else 0.6))
        if not kept and len(self.seen) < 2000:
            self.seen += jobs
        if self.consider(kept + jobs, left):
            self._wins[settings.guide, settings.rank, settings.lanes] += 1
            self._weights = settings.weights if settings.rank == "balanced" else self._weights

    def _jobs_to_rebuild(self, effort: Effort) -> Sequence[PackedJob]:
        """The shortest job, which can take up or give up time, wasteful ones, and any others."""
        jobs, rng = self.best.jobs, self.rng
        size = rng.choice((1, 2, 2, 3, 3, 4, 6, 10))
        if size >= len(jobs) or rng.random() < 0.5 / len(jobs):
            return jobs
        waste = self._waste
        self._waste = {b: waste.get(b) or self._wasted(b) for b in jobs}
        chosen = rng.choices(jobs, list(self._waste.values()), k=(size + 1) // 2)
        chosen += rng.sample(jobs, size // 2)
        if rng.random() < 0.75:
            chosen[0] = min(jobs, key=_fullness)
        effort.spend(0.6 * len(jobs))
        return list(dict.fromkeys(chosen))

    def _wasted(self, job: PackedJob) -> float:
        return max(1e-3 * job.cost, job.cost - job.option.hourly * self._used(job) / HOUR)

    def _used(self, job: PackedJob) -> float:
        """The length that the job would have if its fullest resource were never idle."""
        loads = self.problem.groups.shape_loads(job.option).loads
        shapes, times = zip(*job.items, strict=True)
        return float((loads[list(shapes)].T * times).sum(axis=1).max())


def _fullness(job: PackedJob) -> float:
    return job.length / job.option.max_length
