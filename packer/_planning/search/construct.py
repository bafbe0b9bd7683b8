"""One pass that turns some trials into jobs, in a given style."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from packer._planning.effort import Work
from packer._planning.ilp.pattern_lp import Fluid, Share, rough_shares
from packer._planning.ilp.pricing import Pattern, Slot
from packer._planning.problem import HOUR, Batch, Item, Kind, Problem
from packer._planning.schedule import Tracks
from packer._planning.search.job_edits import compact, join
from packer._planning.search.lanes import Filling, Leaning, Unit
from packer._planning.search.unplaced import Stock, Taste


@dataclass(frozen=True)
class Style:
    guide: str = ""
    """Follow the LP's patterns ``node`` by node or ``card`` by card, or only its ``shares``."""
    rank: str = "widest"
    """Which shape goes first otherwise: ``widest``, ``longest`` or ``balanced``."""
    lanes: bool = True
    """Plan a slot to the job's end at once, and not trial by trial."""
    blur: float = 0
    """Chance in the ranks, and in the choice of kinds."""
    stretch: float = 0
    """The last job aims this far from its lower bound (0) towards the plan to beat (1)."""
    even: bool = False
    """Jobs of equal length, and not full ones and a short one."""
    taste: Taste = field(default_factory=Taste)
    leaning: Leaning = field(default_factory=Leaning)


class Builder:
    def __init__(
        self, problem: Problem, fluid: Fluid | None, style: Style, rng: random.Random, work: Work
    ) -> None:
        self.problem, self.style, self.rng, self.work = problem, style, rng, work
        self.fluid = fluid if style.guide else None
        noise = np.random.default_rng(rng.getrandbits(32))
        self.blur = np.exp(style.blur * noise.standard_normal(len(problem.sweep.shapes)))
        self.bias = {kind: math.exp(2 * style.blur * rng.gauss()) for kind in problem.kinds}
        self.shunned = {k for k in problem.kinds if rng.random() < min(0.4, 2 * style.blur)}
        work.spend(90)

    def build(
        self, items: Sequence[Item], tracks: Tracks, to_beat: float
    ) -> tuple[list[Batch], list[Item]]:
        """The jobs, and the trials for which there was no time before the deadline."""
        stock = Stock(self.problem.sweep, items, self.style.taste, self.rng, self.work)
        kinds = list(self.problem.kinds)
        jobs: list[Filling] = []
        closed = False
        while stock.times and not closed:
            kinds = [kind for kind in kinds if tracks.horizon(kind) >= stock.shortest.min()]
            shares = self._shares(stock, kinds, tracks)
            if not shares:
                break
            share = self._first(stock, shares, tracks)
            kind, units = share.kind, self._units(share)
            # Asking again now and then corrects for lanes that came out short.
            for _ in range(max(1, int(0.6 * share.length / tracks.horizon(kind)))):
                if (horizon := tracks.horizon(kind)) <= 0 or not stock.times:
                    break
                last = len(shares) == 1 and share.length <= horizon
                spare = to_beat - sum(job.kind.cost(job.length) for job in jobs) if last else 0
                job = Filling(kind, self._target(stock, share, horizon, spare), stock, share.quota)
                job.by_units(units)
                job.by_rank(self.style.rank, self.style.leaning, self.blur, self.style.lanes)
                if not job.lanes:
                    if not (job.table.holds & (stock.shortest <= horizon)).any():
                        kinds.remove(kind)
                    break
                jobs.append(job)
                share.length -= job.length
                if closed := last and self._may_overflow(stock, job, horizon):
                    break
                tracks.book(kind, job.length)
        batches = [Batch(j.kind, [run for lane in j.lanes for run in lane.runs()]) for j in jobs]
        self.work.spend(1.5 * len(items) + 25 * len(jobs))
        left = stock.items
        if closed:
            kind = batches[-1].kind
            longer = compact(self.problem.sweep, kind, batches[-1].runs, left, self.work)
            if longer.length <= tracks.horizon(kind):
                batches[-1], left = longer, []
            else:
                tracks.book(kind, batches[-1].length)
                more, left = self.build(left, tracks, 0)
                batches += more
        return join(self.problem, batches, self.work), left

    def _shares(self, stock: Stock, kinds: Sequence[Kind], tracks: Tracks) -> list[Share]:
        for some in ([kind for kind in kinds if kind not in self.shunned], kinds):
            if some and self.fluid:
                if shares := self.fluid.shares(stock, some, tracks, self.work, 1):
                    return shares
            elif some:
                bias = np.array([self.bias[kind] for kind in some])
                if shares := rough_shares(self.problem, stock, some, tracks, bias):
                    return shares
        return []

    def _first(self, stock: Stock, shares: Sequence[Share], tracks: Tracks) -> Share:
        """The kind whose trials have the fewest other places. Others may ride along on it."""
        if len(shares) == 1:
            return shares[0]
        sweep = self.problem.sweep
        places = sum(
            sweep.table(s.kind).holds & (stock.longest <= tracks.horizon(s.kind)) for s in shares
        )
        self.work.spend(20 * len(shares))
        return min(
            shares,
            key=lambda s: (np.min(places, where=s.quota > 0, initial=99), -s.length * s.kind.rate),
        )

    def _target(self, stock: Stock, share: Share, horizon: int, spare: float) -> int:
        """Never too short for all of the trials that the kind could run."""
        kind, grid = share.kind, self.problem.sweep.grid
        length = share.length
        if length > horizon:
            if not self.style.even:
                return horizon
            length /= math.ceil(length / horizon - 1e-9)
        holds = self.problem.sweep.table(kind).holds
        shortest = int(stock.shortest.min(where=holds, initial=horizon))
        least = int(stock.longest.max(where=share.quota > 0, initial=shortest))
        length = max(length, least)
        if 0 < spare < math.inf:
            length += self.style.stretch * max(0, kind.length_in(spare / kind.rate * HOUR) - length)
        else:
            length *= 1 + 0.1 * self.style.stretch
        return min(horizon, max(least, math.ceil(length / grid * (1 - 1e-7)) * grid))

    def _may_overflow(self, stock: Stock, job: Filling, horizon: int) -> bool:
        """Whether to try what is left at the end of this job, before opening another."""
        return job.length < horizon and bool(job.table.holds[stock.counts > 0].all())

    def _units(self, share: Share) -> list[Unit]:
        if self.style.guide not in ("node", "card"):
            return []
        shapes, width = self.problem.sweep.shapes, self.problem.sweep.table(share.kind).width
        times: dict[Pattern, float] = {}
        for pattern, time in share.phases:
            for part in _by_card(pattern) if self.style.guide == "card" else [pattern]:
                times[part] = times.get(part, 0) + time
            self.work.spend(8 + 3 * len(pattern))
        units = [
            Unit(
                pattern,
                time,
                sorted({gpu for _, gpus in pattern for gpu in gpus}),
                sum(shapes[shape].cpus for shape, _ in pattern),
                sum(shapes[shape].memory for shape, _ in pattern),
            )
            for pattern, time in times.items()
        ]

        def rank(unit: Unit) -> tuple[float, float]:
            return -max(width[s] * self.blur[s] for s, _ in unit.pattern), -unit.time

        return sorted(units, key=rank)


def _by_card(pattern: Pattern) -> list[Pattern]:
    """The parts of a pattern that share no GPU, each with its GPUs numbered from 0."""
    parts: dict[object, list[Slot]] = {}
    for index, (shape, gpus) in enumerate(pattern):
        parts.setdefault(gpus or index, []).append((shape, tuple(range(len(gpus)))))
    return [tuple(sorted(part)) for part in parts.values()]
