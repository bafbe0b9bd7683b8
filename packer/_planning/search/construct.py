"""Builds jobs for some trials in one greedy pass."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from packer._planning.effort import Effort
from packer._planning.ilp.pattern_lp import Allotment, PatternLp, rough_allotments
from packer._planning.ilp.pricing import Pattern, Position
from packer._planning.problem import HOUR, NodeOption, PackedJob, PackingProblem, TrialSize
from packer._planning.schedule import NodeTimes
from packer._planning.search.job_edits import compact, join
from packer._planning.search.lanes import JobFiller, Rank, RankWeights, TimedPattern
from packer._planning.search.unplaced import LaneSettings, UnplacedTrials


class BuildRule(NamedTuple):
    """The rule by which a pass chooses what starts next."""

    from_lp: Literal["node patterns", "GPU patterns", "allotments"] | None
    """What it follows of the pattern LP's solution."""
    rank: Rank
    """Which shape goes first otherwise."""
    whole_lanes: bool
    """Whether a position is filled to the job's end at once, and not trial by trial."""


@dataclass(frozen=True)
class BuildSettings:
    """A rule, and the variations on it that local search draws at random."""

    rule: BuildRule
    noise: float = 0
    """Chance in the ranks, and in the choice of node options."""
    stretch: float = 0
    """The last job aims this far from its lower bound (0) towards the plan to beat (1)."""
    even: bool = False
    """Jobs of equal length, and not full ones and a short one."""
    lanes: LaneSettings = field(default_factory=LaneSettings)
    weights: RankWeights = field(default_factory=RankWeights)


class JobBuilder:
    """Allots trials to node options, and fills one job after another."""

    def __init__(
        self,
        problem: PackingProblem,
        pattern_lp: PatternLp | None,
        settings: BuildSettings,
        rng: random.Random,
        effort: Effort,
    ) -> None:
        self.problem, self.settings, self.rng, self.effort = problem, settings, rng, effort
        self.pattern_lp = pattern_lp if settings.rule.from_lp else None
        noise, options = settings.noise, problem.options
        generator = np.random.default_rng(rng.getrandbits(32))
        self._shape_noise = np.exp(noise * generator.standard_normal(len(problem.groups.shapes)))
        self._option_noise = {option: math.exp(2 * noise * rng.gauss()) for option in options}
        self._avoided = {option for option in options if rng.random() < min(0.4, 2 * noise)}

    def build(
        self, sizes: Sequence[TrialSize], node_times: NodeTimes, cost_to_beat: float
    ) -> tuple[list[PackedJob], list[TrialSize]]:
        """Return jobs for these trials, and the trials that found no time before the deadline."""
        groups = self.problem.groups
        unplaced = UnplacedTrials(groups, sizes, self.settings.lanes, self.rng, self.effort)
        fillers, last_is_open = self._fill_jobs(unplaced, node_times, cost_to_beat)
        jobs = [PackedJob(filler.option, filler.trials()) for filler in fillers]
        left = unplaced.sizes
        if last_is_open:
            last = jobs[-1]
            longer = compact(groups, last.option, last.trials, left, self.effort)
            if longer.length <= node_times.max_length(last.option):
                jobs[-1], left = longer, []
            else:
                node_times.book(last.option, last.length)
                more, left = self.build(left, node_times, 0)
                jobs += more
        return join(self.problem, jobs, self.effort), left

    def _fill_jobs(
        self, unplaced: UnplacedTrials, node_times: NodeTimes, cost_to_beat: float
    ) -> tuple[list[JobFiller], bool]:
        """Fill jobs while trials and time are left.

        Also says whether the last job is open: not booked yet, since it may take the rest too.
        """
        settings, options = self.settings, list(self.problem.options)
        fillers: list[JobFiller] = []
        while unplaced.times:
            shortest = unplaced.shortest.min()
            options = [option for option in options if node_times.max_length(option) >= shortest]
            allotments = self._allot(unplaced, options, node_times)
            if not allotments:
                break
            allotment = self._most_constrained(unplaced, allotments, node_times)
            option, patterns = allotment.option, self._patterns_to_follow(allotment)
            # Allotting again before all of it is used corrects for lanes that came out short.
            for _ in range(max(1, int(0.6 * allotment.length / node_times.max_length(option)))):
                max_length = node_times.max_length(option)
                if max_length <= 0 or not unplaced.times:
                    break
                is_last = len(allotments) == 1 and allotment.length <= max_length
                spare = 0.0
                if is_last:
                    spare = cost_to_beat - sum(job.option.cost(job.length) for job in fillers)
                target = self._target_length(unplaced, allotment, max_length, spare)
                filler = JobFiller(option, target, unplaced, allotment.quota)
                filler.follow_patterns(patterns)
                rule = settings.rule
                filler.fill_by_rank(
                    rule.rank, settings.weights, self._shape_noise, rule.whole_lanes
                )
                holds = filler.shape_loads.holds
                if not filler.lanes:
                    if not (holds & (unplaced.shortest <= max_length)).any():
                        options.remove(option)
                    break
                fillers.append(filler)
                allotment.length -= filler.length
                if is_last and filler.length < max_length and holds[unplaced.counts > 0].all():
                    return fillers, True
                node_times.book(option, filler.length)
        return fillers, False

    def _allot(
        self, unplaced: UnplacedTrials, options: Sequence[NodeOption], node_times: NodeTimes
    ) -> list[Allotment]:
        """Divide the trials among the options, without the avoided ones if that can be done."""
        preferred = [option for option in options if option not in self._avoided]
        for some in (preferred, options):
            if not some:
                continue
            if self.pattern_lp:
                allotments = self.pattern_lp.allotments(unplaced, some, node_times, self.effort)
            else:
                noise = [self._option_noise[option] for option in some]
                allotments = rough_allotments(unplaced, some, node_times, noise)
            if allotments:
                return allotments
        return []

    def _most_constrained(
        self, unplaced: UnplacedTrials, allotments: Sequence[Allotment], node_times: NodeTimes
    ) -> Allotment:
        """Pick the allotment whose trials have the fewest other options, and then the dearest."""
        if len(allotments) == 1:
            return allotments[0]
        option_counts = np.zeros(len(unplaced.longest), dtype=np.int64)
        for allotment in allotments:
            holds = self.problem.groups.shape_loads(allotment.option).holds
            option_counts += holds & (unplaced.longest <= node_times.max_length(allotment.option))

        def rank(allotment: Allotment) -> tuple[int, float]:
            fewest = np.min(option_counts, where=allotment.quota > 0, initial=99)
            return int(fewest), -allotment.length * allotment.option.rate

        return min(allotments, key=rank)

    def _target_length(
        self, unplaced: UnplacedTrials, allotment: Allotment, max_length: int, spare: float
    ) -> int:
        """Choose the next job's length. ``spare`` is what a last job may cost, and 0 for others.

        It is never too short for all of the trials that the option could run.
        """
        option, groups = allotment.option, self.problem.groups
        length = allotment.length
        if length > max_length:
            if not self.settings.even:
                return max_length
            length /= math.ceil(length / max_length - 1e-9)
        holds = groups.shape_loads(option).holds
        shortest = int(unplaced.shortest.min(where=holds, initial=max_length))
        least = int(unplaced.longest.max(where=allotment.quota > 0, initial=shortest))
        length = max(length, least)
        if 0 < spare < math.inf:
            affordable = option.length_in(spare / option.rate * HOUR)
            length += self.settings.stretch * max(0, affordable - length)
        else:
            length *= 1 + 0.1 * self.settings.stretch
        on_grid = math.ceil(length / groups.grid * (1 - 1e-7)) * groups.grid
        return min(max_length, max(least, on_grid))

    def _patterns_to_follow(self, allotment: Allotment) -> list[TimedPattern]:
        """List the LP's patterns that the rule follows, those with the widest shapes first."""
        from_lp, groups = self.settings.rule.from_lp, self.problem.groups
        if from_lp not in ("node patterns", "GPU patterns"):
            return []
        times: dict[Pattern, float] = {}
        for pattern, time in allotment.patterns:
            parts = _split_by_gpu(pattern) if from_lp == "GPU patterns" else [pattern]
            for part in parts:
                times[part] = times.get(part, 0) + time
        patterns = [
            TimedPattern(
                pattern,
                time,
                gpus=sorted({gpu for _, gpus in pattern for gpu in gpus}),
                cpus=sum(groups.shapes[shape].cpus for shape, _ in pattern),
                memory=sum(groups.shapes[shape].memory for shape, _ in pattern),
            )
            for pattern, time in times.items()
        ]
        widths = groups.shape_loads(allotment.option).width * self._shape_noise

        def rank(timed: TimedPattern) -> tuple[float, float]:
            return -max(widths[shape] for shape, _ in timed.pattern), -timed.time

        return sorted(patterns, key=rank)


def _split_by_gpu(pattern: Pattern) -> list[Pattern]:
    """Split a pattern into parts that share no GPU, each with its GPUs numbered from 0."""
    parts: dict[object, list[Position]] = {}
    for index, (shape, gpus) in enumerate(pattern):
        parts.setdefault(gpus or index, []).append((shape, tuple(range(len(gpus)))))
    return [tuple(sorted(part)) for part in parts.values()]
