"""One pass that turns some trials into jobs, in a given style."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from packer._planning.effort import Effort
from packer._planning.ilp.pattern_lp import Allotment, PatternLp, rough_allotments
from packer._planning.ilp.pricing import Pattern, Position
from packer._planning.problem import HOUR, NodeOption, PackedJob, PackingProblem, TrialSize
from packer._planning.schedule import NodeTimes
from packer._planning.search.job_edits import compact, join
from packer._planning.search.lanes import JobFiller, LaneGroup, RankWeights
from packer._planning.search.unplaced import LaneSettings, UnplacedTrials


@dataclass(frozen=True)
class BuildSettings:
    guide: str = ""
    """Follow the LP's patterns ``node`` by node or ``card`` by card, or only its ``shares``."""
    rank: str = "widest"
    """Which shape goes first otherwise: ``widest``, ``longest`` or ``balanced``."""
    lanes: bool = True
    """Plan a slot to the job's end at once, and not trial by trial."""
    noise: float = 0
    """Chance in the ranks, and in the choice of kinds."""
    stretch: float = 0
    """The last job aims this far from its lower bound (0) towards the plan to beat (1)."""
    even: bool = False
    """Jobs of equal length, and not full ones and a short one."""
    lane_settings: LaneSettings = field(default_factory=LaneSettings)
    weights: RankWeights = field(default_factory=RankWeights)


class JobBuilder:
    def __init__(
        self,
        problem: PackingProblem,
        pattern_lp: PatternLp | None,
        settings: BuildSettings,
        rng: random.Random,
        effort: Effort,
    ) -> None:
        self.problem, self.settings, self.rng, self.effort = problem, settings, rng, effort
        self.pattern_lp = pattern_lp if settings.guide else None
        generator = np.random.default_rng(rng.getrandbits(32))
        self.noise = np.exp(settings.noise * generator.standard_normal(len(problem.groups.shapes)))
        self.bias = {
            option: math.exp(2 * settings.noise * rng.gauss()) for option in problem.options
        }
        self.avoided = {k for k in problem.options if rng.random() < min(0.4, 2 * settings.noise)}
        effort.spend(90)

    def build(
        self, items: Sequence[TrialSize], node_times: NodeTimes, to_beat: float
    ) -> tuple[list[PackedJob], list[TrialSize]]:
        """The jobs, and the trials for which there was no time before the deadline."""
        unplaced = UnplacedTrials(
            self.problem.groups, items, self.settings.lane_settings, self.rng, self.effort
        )
        options = list(self.problem.options)
        fillers: list[JobFiller] = []
        closed = False
        while unplaced.times and not closed:
            options = [
                option
                for option in options
                if node_times.max_length(option) >= unplaced.shortest.min()
            ]
            allotments = self._allotments(unplaced, options, node_times)
            if not allotments:
                break
            share = self._first(unplaced, allotments, node_times)
            option, units = share.option, self._units(share)
            # Asking again now and then corrects for lanes that came out short.
            for _ in range(max(1, int(0.6 * share.length / node_times.max_length(option)))):
                if (max_length := node_times.max_length(option)) <= 0 or not unplaced.times:
                    break
                last = len(allotments) == 1 and share.length <= max_length
                spare = (
                    to_beat - sum(filler.option.cost(filler.length) for filler in fillers)
                    if last
                    else 0
                )
                filler = JobFiller(
                    option, self._target(unplaced, share, max_length, spare), unplaced, share.quota
                )
                filler.follow_patterns(units)
                filler.fill_by_rank(
                    self.settings.rank, self.settings.weights, self.noise, self.settings.lanes
                )
                if not filler.lanes:
                    if not (filler.shape_loads.holds & (unplaced.shortest <= max_length)).any():
                        options.remove(option)
                    break
                fillers.append(filler)
                share.length -= filler.length
                if closed := last and self._may_overflow(unplaced, filler, max_length):
                    break
                node_times.book(option, filler.length)
        jobs = [
            PackedJob(j.option, [trial for lane in j.lanes for trial in lane.trials()])
            for j in fillers
        ]
        self.effort.spend(1.5 * len(items) + 25 * len(fillers))
        left = unplaced.items
        if closed:
            option = jobs[-1].option
            longer = compact(self.problem.groups, option, jobs[-1].trials, left, self.effort)
            if longer.length <= node_times.max_length(option):
                jobs[-1], left = longer, []
            else:
                node_times.book(option, jobs[-1].length)
                more, left = self.build(left, node_times, 0)
                jobs += more
        return join(self.problem, jobs, self.effort), left

    def _allotments(
        self, unplaced: UnplacedTrials, options: Sequence[NodeOption], node_times: NodeTimes
    ) -> list[Allotment]:
        for some in ([option for option in options if option not in self.avoided], options):
            if some and self.pattern_lp:
                if allotments := self.pattern_lp.allotments(
                    unplaced, some, node_times, self.effort, 1
                ):
                    return allotments
            elif some:
                bias = np.array([self.bias[option] for option in some])
                if allotments := rough_allotments(self.problem, unplaced, some, node_times, bias):
                    return allotments
        return []

    def _first(
        self, unplaced: UnplacedTrials, allotments: Sequence[Allotment], node_times: NodeTimes
    ) -> Allotment:
        """The kind whose trials have the fewest other places. Others may ride along on it."""
        if len(allotments) == 1:
            return allotments[0]
        groups = self.problem.groups
        places = sum(
            groups.shape_loads(s.option).holds
            & (unplaced.longest <= node_times.max_length(s.option))
            for s in allotments
        )
        self.effort.spend(20 * len(allotments))
        return min(
            allotments,
            key=lambda s: (
                np.min(places, where=s.quota > 0, initial=99),
                -s.length * s.option.rate,
            ),
        )

    def _target(
        self, unplaced: UnplacedTrials, share: Allotment, max_length: int, spare: float
    ) -> int:
        """Never too short for all of the trials that the kind could run."""
        option, grid = share.option, self.problem.groups.grid
        length = share.length
        if length > max_length:
            if not self.settings.even:
                return max_length
            length /= math.ceil(length / max_length - 1e-9)
        holds = self.problem.groups.shape_loads(option).holds
        shortest = int(unplaced.shortest.min(where=holds, initial=max_length))
        least = int(unplaced.longest.max(where=share.quota > 0, initial=shortest))
        length = max(length, least)
        if 0 < spare < math.inf:
            length += self.settings.stretch * max(
                0, option.length_in(spare / option.rate * HOUR) - length
            )
        else:
            length *= 1 + 0.1 * self.settings.stretch
        return min(max_length, max(least, math.ceil(length / grid * (1 - 1e-7)) * grid))

    def _may_overflow(self, unplaced: UnplacedTrials, filler: JobFiller, max_length: int) -> bool:
        """Whether to try what is left at the end of this job, before opening another."""
        return filler.length < max_length and bool(
            filler.shape_loads.holds[unplaced.counts > 0].all()
        )

    def _units(self, share: Allotment) -> list[LaneGroup]:
        if self.settings.guide not in ("node", "card"):
            return []
        shapes, width = (
            self.problem.groups.shapes,
            self.problem.groups.shape_loads(share.option).width,
        )
        times: dict[Pattern, float] = {}
        for pattern, time in share.phases:
            for part in _by_gpu(pattern) if self.settings.guide == "card" else [pattern]:
                times[part] = times.get(part, 0) + time
            self.effort.spend(8 + 3 * len(pattern))
        units = [
            LaneGroup(
                pattern,
                time,
                sorted({gpu for _, gpus in pattern for gpu in gpus}),
                sum(shapes[shape].cpus for shape, _ in pattern),
                sum(shapes[shape].memory for shape, _ in pattern),
            )
            for pattern, time in times.items()
        ]

        def rank(unit: LaneGroup) -> tuple[float, float]:
            return -max(width[s] * self.noise[s] for s, _ in unit.pattern), -unit.time

        return sorted(units, key=rank)


def _by_gpu(pattern: Pattern) -> list[Pattern]:
    """The parts of a pattern that share no GPU, each with its GPUs numbered from 0."""
    parts: dict[object, list[Position]] = {}
    for index, (shape, gpus) in enumerate(pattern):
        parts.setdefault(gpus or index, []).append((shape, tuple(range(len(gpus)))))
    return [tuple(sorted(part)) for part in parts.values()]
