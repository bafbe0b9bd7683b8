"""Fine polish: cuts a job short, and finds room for what falls off by refilling a few cards."""

import math
import random
from collections import Counter
from collections.abc import Sequence

import numpy as np

from packer._planning.effort import Effort
from packer._planning.problem import HOUR, PackedJob, PackingProblem, PlacedTrial, TrialSize
from packer._planning.search.job_edits import compact
from packer._planning.search.lanes import JobFiller, RankWeights
from packer._planning.search.unplaced import LaneSettings, UnplacedTrials

_MOST_TRIALS = 24
"""Of one job in one move. Few trials are soon refilled, and often better."""


class Refill:
    def __init__(self, problem: PackingProblem, rng: random.Random) -> None:
        self.problem, self.groups, self.rng = problem, problem.groups, rng
        self._noise = np.random.default_rng(rng.getrandbits(32))
        self._width = np.max(
            [problem.groups.shape_loads(k).width.clip(0, 1) for k in problem.options], 0
        )
        self._gpu_part = {
            k: (problem.groups.shape_loads(k).loads[:, :3].max(axis=1) * k.gpus).clip(0, 1).tolist()
            for k in problem.options
        }
        self._jobs: list[PackedJob] = []
        self._targets: list[int] = []
        self._loose: list[TrialSize] = []
        self._idle: list[list[float]] = []

    def attempt(
        self, jobs: Sequence[PackedJob], left: Sequence[TrialSize], gap: float, effort: Effort
    ) -> tuple[list[PackedJob], list[TrialSize]]:
        """Tries to place what is ``left``, or else to save a part of ``gap``, which is a cost."""
        self._jobs, self._loose = list(jobs), list(left)
        self._targets = [job.length for job in jobs]
        if left:
            self._relax()
        else:
            self._shorten(gap)
        self._idle = [self._idle_of(index, effort) for index in range(len(self._jobs))]
        misses = 0
        while self._loose and self._jobs and effort.left and misses < 80 + 10 * len(self._jobs):
            misses = 0 if self._move(effort) else misses + 1
        return [job for job in self._jobs if job.trials], self._loose

    def _relax(self) -> None:
        """Lets each job grow to its limit, unless another one waits for its node."""
        indices = Counter(job.option.node.name for job in self._jobs)
        for index, job in enumerate(self._jobs):
            node = job.option.node
            alone = not self.problem.deadline or indices[node.name] <= (node.max_count or math.inf)
            if alone and job.option.max_length < 2 * job.length:
                self._targets[index] = job.option.max_length

    def _shorten(self, gap: float) -> None:
        rng, grid = self.rng, self.groups.grid
        index = min(range(len(self._jobs)), key=lambda at: self._jobs[at].length)
        if rng.random() < 0.3:
            index = rng.randrange(len(self._jobs))
        job = self._jobs[index]
        if len(self._jobs) > 1 and job.cost <= gap * (1 + 1e-9) and rng.random() < 0.7:
            self._loose = list(job.items)
            del self._jobs[index], self._targets[index]
            self._relax()
            return
        saving = min(gap, job.cost) / job.option.rate * HOUR * job.option.node.speed
        target = job.length - max(1, int(saving * rng.choice((0.05, 0.15, 0.4)) / grid)) * grid
        self._targets[index] = target
        self._loose = [(r.shape, r.time) for r in job.trials if r.start + r.time > target]
        self._jobs[index] = PackedJob(
            job.option, [r for r in job.trials if r.start + r.time <= target]
        )

    def _idle_of(self, index: int, effort: Effort) -> list[float]:
        """For each card of the job, roughly how long it has room."""
        job, target = self._jobs[index], self._targets[index]
        chosen_gpus = max(1, job.option.gpus)
        idle = [float(target)] * chosen_gpus
        part = self._gpu_part[job.option]
        for trial in job.trials:
            for gpu in trial.gpus:
                idle[gpu] -= trial.time * part[trial.shape]
        effort.spend(5 + 0.3 * len(job.trials))
        return [max(time, 0) + max(target, 1) * 2e-3 for time in idle]

    def _move(self, effort: Effort) -> bool:
        """Refills parts of one to three jobs. Says whether less is loose now."""
        rng = self.rng
        indices = range(len(self._jobs))
        chosen = rng.choices(indices, list(map(sum, self._idle)), k=rng.choice((1, 1, 2)))
        chosen = list(dict.fromkeys(chosen + rng.choices(indices, k=rng.choice((0, 1, 1)))))
        parts = [self._ruin(index, len(chosen), effort) for index in chosen]
        items = self._loose + [
            (trial.shape, trial.time) for _, _, _, gone in parts for trial in gone
        ]
        lane_settings = LaneSettings(rng.choice((0, 0.2, 1)), rng.choice((0, 3)), spread=False)
        unplaced = UnplacedTrials(self.groups, items, lane_settings, rng, effort)
        rank, lanes = rng.choice((("widest", True),) * 3 + (("longest", False), ("longest", True)))
        noise = np.exp(rng.choice((0, 0.1, 0.6)) * self._noise.standard_normal(len(self._width)))
        filled = []
        for index, (now, chosen_gpus, kept, _) in zip(chosen, parts, strict=True):
            option = self._jobs[index].option
            filling = JobFiller(option, self._targets[index], unplaced, unplaced.total.copy())
            filling.resume(now, chosen_gpus, kept)
            filling.fill_by_rank(rank, RankWeights(), noise, lanes)
            filled.append((option, kept, filling.lanes))
        before, after = self._weight(self._loose), self._weight(unplaced.items)
        # A slightly worse state is taken now and then, to get out of dead ends.
        if after <= before * (1 + 0.15 * rng.random() ** 6):
            self._loose = unplaced.items
            for index, (option, kept, opened) in zip(chosen, filled, strict=True):
                self._jobs[index] = PackedJob(
                    option, kept + [r for lane in opened for r in lane.trials()]
                )
                self._idle[index] = self._idle_of(index, effort)
        effort.spend(70 * len(chosen))
        return after < before * 0.97

    def _ruin(
        self, index: int, among: int, effort: Effort
    ) -> tuple[int, set[int], list[PlacedTrial], list[PlacedTrial]]:
        """A moment and some cards, the runs that stay, and those on the cards from then on."""
        rng, job = self.rng, self._jobs[index]
        if job.trials and len(job.trials) < 400 and rng.random() < 0.1:
            end = job.length
            mirrored = [
                trial._replace(start=end - trial.start - trial.time) for trial in job.trials
            ]
            job = self._jobs[index] = compact(self.groups, job.option, mirrored, (), effort)
        gpus = job.option.gpus
        size = gpus if rng.random() < 0.25 else min(gpus, rng.choice((1, 2)) + (among == 1))
        chosen_gpus = set(rng.sample(range(gpus), max(0, size - 1)))
        if gpus:
            chosen_gpus = {*rng.choices(range(gpus), self._idle[index]), *chosen_gpus}
        if size == gpus:
            chosen_gpus = set(range(gpus))
        no_gpu = size == gpus or rng.random() < 0.4

        def hit(trial: PlacedTrial) -> bool:
            return not chosen_gpus.isdisjoint(trial.gpus) if trial.gpus else no_gpu

        starts = sorted(trial.start for trial in job.trials if hit(trial))
        most = rng.randint(_MOST_TRIALS // 3, 2 * _MOST_TRIALS)
        now = starts[-most] if len(starts) > most else 0
        while (
            wider := {g for r in job.trials if r.start + r.time > now and hit(r) for g in r.gpus}
            - chosen_gpus
        ):
            chosen_gpus |= wider
        kept: list[PlacedTrial] = []
        gone: list[PlacedTrial] = []
        for trial in job.trials:
            (gone if trial.start >= now and hit(trial) else kept).append(trial)
        effort.spend(20 + 1.3 * len(job.trials))
        return now, chosen_gpus, kept, gone

    def _weight(self, items: Sequence[TrialSize]) -> float:
        """Several short trials are easier to place than a long one."""
        return sum(self._width[shape] * time * math.sqrt(math.sqrt(time)) for shape, time in items)
