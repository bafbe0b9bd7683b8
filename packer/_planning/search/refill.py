"""Fine polish: cuts a job short, and finds room for what falls off by refilling a few cards."""

import math
import random
from collections import Counter
from collections.abc import Sequence

import numpy as np

from packer._planning.effort import Work
from packer._planning.problem import HOUR, Batch, Item, Problem, Run
from packer._planning.search.job_edits import compact
from packer._planning.search.lanes import Filling, Leaning
from packer._planning.search.unplaced import Stock, Taste

_MOST_RUNS = 24
"""Of one job in one move. Few trials are soon refilled, and often better."""


class Squeeze:
    def __init__(self, problem: Problem, rng: random.Random) -> None:
        self.problem, self.sweep, self.rng = problem, problem.sweep, rng
        self._noise = np.random.default_rng(rng.getrandbits(32))
        self._width = np.max([problem.sweep.table(k).width.clip(0, 1) for k in problem.kinds], 0)
        self._card_part = {
            k: (problem.sweep.table(k).loads[:, :3].max(axis=1) * k.gpus).clip(0, 1).tolist()
            for k in problem.kinds
        }
        self._jobs: list[Batch] = []
        self._targets: list[int] = []
        self._loose: list[Item] = []
        self._idle: list[list[float]] = []

    def attempt(
        self, batches: Sequence[Batch], left: Sequence[Item], gap: float, work: Work
    ) -> tuple[list[Batch], list[Item]]:
        """Tries to place what is ``left``, or else to save a part of ``gap``, which is a cost."""
        self._jobs, self._loose = list(batches), list(left)
        self._targets = [job.length for job in batches]
        if left:
            self._relax()
        else:
            self._shorten(gap)
        self._idle = [self._idle_of(index, work) for index in range(len(self._jobs))]
        misses = 0
        while self._loose and self._jobs and work.left and misses < 80 + 10 * len(self._jobs):
            misses = 0 if self._move(work) else misses + 1
        return [job for job in self._jobs if job.runs], self._loose

    def _relax(self) -> None:
        """Lets each job grow to its limit, unless another one waits for its node."""
        jobs = Counter(job.kind.node.name for job in self._jobs)
        for index, job in enumerate(self._jobs):
            node = job.kind.node
            alone = not self.problem.deadline or jobs[node.name] <= (node.max_count or math.inf)
            if alone and job.kind.horizon < 2 * job.length:
                self._targets[index] = job.kind.horizon

    def _shorten(self, gap: float) -> None:
        rng, grid = self.rng, self.sweep.grid
        index = min(range(len(self._jobs)), key=lambda at: self._jobs[at].length)
        if rng.random() < 0.3:
            index = rng.randrange(len(self._jobs))
        job = self._jobs[index]
        if len(self._jobs) > 1 and job.cost <= gap * (1 + 1e-9) and rng.random() < 0.7:
            self._loose = list(job.items)
            del self._jobs[index], self._targets[index]
            self._relax()
            return
        saving = min(gap, job.cost) / job.kind.rate * HOUR * job.kind.node.speed
        target = job.length - max(1, int(saving * rng.choice((0.05, 0.15, 0.4)) / grid)) * grid
        self._targets[index] = target
        self._loose = [(r.shape, r.time) for r in job.runs if r.start + r.time > target]
        self._jobs[index] = Batch(job.kind, [r for r in job.runs if r.start + r.time <= target])

    def _idle_of(self, index: int, work: Work) -> list[float]:
        """For each card of the job, roughly how long it has room."""
        job, target = self._jobs[index], self._targets[index]
        cards = max(1, job.kind.gpus)
        idle = [float(target)] * cards
        part = self._card_part[job.kind]
        for run in job.runs:
            for gpu in run.gpus:
                idle[gpu] -= run.time * part[run.shape]
        work.spend(5 + 0.3 * len(job.runs))
        return [max(time, 0) + max(target, 1) * 2e-3 for time in idle]

    def _move(self, work: Work) -> bool:
        """Refills parts of one to three jobs. Says whether less is loose now."""
        rng = self.rng
        jobs = range(len(self._jobs))
        chosen = rng.choices(jobs, list(map(sum, self._idle)), k=rng.choice((1, 1, 2)))
        chosen = list(dict.fromkeys(chosen + rng.choices(jobs, k=rng.choice((0, 1, 1)))))
        parts = [self._ruin(index, len(chosen), work) for index in chosen]
        items = self._loose + [(run.shape, run.time) for _, _, _, gone in parts for run in gone]
        taste = Taste(rng.choice((0, 0.2, 1)), rng.choice((0, 3)), spread=False)
        stock = Stock(self.sweep, items, taste, rng, work)
        rank, lanes = rng.choice((("widest", True),) * 3 + (("longest", False), ("longest", True)))
        blur = np.exp(rng.choice((0, 0.1, 0.6)) * self._noise.standard_normal(len(self._width)))
        filled = []
        for index, (now, cards, kept, _) in zip(chosen, parts, strict=True):
            kind = self._jobs[index].kind
            filling = Filling(kind, self._targets[index], stock, stock.total.copy())
            filling.resume(now, cards, kept)
            filling.by_rank(rank, Leaning(), blur, lanes)
            filled.append((kind, kept, filling.lanes))
        before, after = self._weight(self._loose), self._weight(stock.items)
        # A slightly worse state is taken now and then, to get out of dead ends.
        if after <= before * (1 + 0.15 * rng.random() ** 6):
            self._loose = stock.items
            for index, (kind, kept, opened) in zip(chosen, filled, strict=True):
                self._jobs[index] = Batch(kind, kept + [r for lane in opened for r in lane.runs()])
                self._idle[index] = self._idle_of(index, work)
        work.spend(70 * len(chosen))
        return after < before * 0.97

    def _ruin(
        self, index: int, among: int, work: Work
    ) -> tuple[int, set[int], list[Run], list[Run]]:
        """A moment and some cards, the runs that stay, and those on the cards from then on."""
        rng, job = self.rng, self._jobs[index]
        if job.runs and len(job.runs) < 400 and rng.random() < 0.1:
            end = job.length
            mirrored = [run._replace(start=end - run.start - run.time) for run in job.runs]
            job = self._jobs[index] = compact(self.sweep, job.kind, mirrored, (), work)
        gpus = job.kind.gpus
        size = gpus if rng.random() < 0.25 else min(gpus, rng.choice((1, 2)) + (among == 1))
        cards = set(rng.sample(range(gpus), max(0, size - 1)))
        if gpus:
            cards = {*rng.choices(range(gpus), self._idle[index]), *cards}
        if size == gpus:
            cards = set(range(gpus))
        no_gpu = size == gpus or rng.random() < 0.4

        def hit(run: Run) -> bool:
            return not cards.isdisjoint(run.gpus) if run.gpus else no_gpu

        starts = sorted(run.start for run in job.runs if hit(run))
        most = rng.randint(_MOST_RUNS // 3, 2 * _MOST_RUNS)
        now = starts[-most] if len(starts) > most else 0
        while (
            wider := {g for r in job.runs if r.start + r.time > now and hit(r) for g in r.gpus}
            - cards
        ):
            cards |= wider
        kept: list[Run] = []
        gone: list[Run] = []
        for run in job.runs:
            (gone if run.start >= now and hit(run) else kept).append(run)
        work.spend(20 + 1.3 * len(job.runs))
        return now, cards, kept, gone

    def _weight(self, items: Sequence[Item]) -> float:
        """Several short trials are easier to place than a long one."""
        return sum(self._width[shape] * time * math.sqrt(math.sqrt(time)) for shape, time in items)
