"""Cuts a job short, and finds room for the trials that were cut off by refilling a few GPUs."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from packer._planning.effort import Charge, Effort
from packer._planning.problem import (
    GPU_RESOURCES,
    HOUR,
    PackedJob,
    PackingProblem,
    PlacedTrial,
    TrialSize,
)
from packer._planning.search.job_edits import compact, truncate
from packer._planning.search.lanes import JobFiller, Rank, RankWeights
from packer._planning.search.unplaced import LaneSettings, UnplacedTrials

_FEWEST_REMOVED, _MOST_REMOVED = 8, 48
"""Trials of one job in one move. Few trials are soon refilled, and often better."""
_RULES: Sequence[tuple[Rank, bool]] = (
    ("widest", True),
    ("widest", True),
    ("widest", True),
    ("longest", False),
    ("longest", True),
)
"""A rank, and whether to fill whole lanes. One is drawn for each move."""


class _ClearedPart(NamedTuple):
    """Some GPUs of a job, cleared from one moment on."""

    start: int
    gpus: set[int]
    kept: list[PlacedTrial]
    removed: list[PlacedTrial]


class Refill:
    """Searches for places for a few trials, in jobs whose lengths may not pass their targets."""

    def __init__(self, problem: PackingProblem, rng: random.Random) -> None:
        self.problem, self.groups, self.rng = problem, problem.groups, rng
        self._generator = np.random.default_rng(rng.getrandbits(32))
        loads = {option: self.groups.shape_loads(option) for option in problem.options}
        self._widths = np.max([of_option.width.clip(0, 1) for of_option in loads.values()], axis=0)
        self._gpu_parts = {}
        """For each option and shape, the part that the shape takes of each of its GPUs."""
        for option, of_option in loads.items():
            in_gpus = of_option.loads[:, :GPU_RESOURCES].max(axis=1) * option.gpus
            self._gpu_parts[option] = in_gpus.clip(0, 1).tolist()
        self._left: list[TrialSize] = []
        # An entry for each job of the current attempt.
        self._jobs: list[PackedJob] = []
        self._targets: list[int] = []
        self._idle: list[list[float]] = []

    def attempt(
        self, jobs: Sequence[PackedJob], left: Sequence[TrialSize], gap: float, effort: Effort
    ) -> tuple[list[PackedJob], list[TrialSize]]:
        """Try to place what is ``left``, or else to save a part of ``gap``, which is a cost."""
        self._jobs, self._left = list(jobs), list(left)
        self._targets = [job.length for job in jobs]
        if left:
            self._raise_targets()
        else:
            self._lower_a_target(gap)
        self._idle = [self._idle_times(index) for index in range(len(self._jobs))]
        misses = 0
        while self._left and self._jobs and effort.left and misses < 80 + 10 * len(self._jobs):
            misses = 0 if self._move(effort) else misses + 1
        return [job for job in self._jobs if job.trials], self._left

    def _raise_targets(self) -> None:
        """Let each job grow to its limit, unless another one waits for its node."""
        counts = Counter(job.option.node.name for job in self._jobs)
        for index, job in enumerate(self._jobs):
            node = job.option.node
            is_awaited = self.problem.deadline and counts[node.name] > (node.max_count or math.inf)
            if not is_awaited and job.option.max_length < 2 * job.length:
                self._targets[index] = job.option.max_length

    def _lower_a_target(self, gap: float) -> None:
        """Cut one job short, mostly the shortest, or drop it if the gap is as large."""
        rng, grid = self.rng, self.groups.grid
        index = min(range(len(self._jobs)), key=lambda at: self._jobs[at].length)
        if rng.random() < 0.3:
            index = rng.randrange(len(self._jobs))
        job = self._jobs[index]
        if len(self._jobs) > 1 and job.cost <= gap * (1 + 1e-9) and rng.random() < 0.7:
            self._left = list(job.sizes)
            del self._jobs[index], self._targets[index]
            self._raise_targets()
            return
        gap_as_length = min(gap, job.cost) / job.option.rate * HOUR * job.option.node.speed
        steps = max(1, int(gap_as_length * rng.choice((0.05, 0.15, 0.4)) / grid))
        self._targets[index] = job.length - steps * grid
        self._jobs[index], self._left = truncate(job, self._targets[index])

    def _idle_times(self, index: int) -> list[float]:
        """Estimate, for each GPU of a job, how long it has room. Never zero."""
        job, target = self._jobs[index], self._targets[index]
        idle = [float(target)] * max(1, job.option.gpus)
        parts = self._gpu_parts[job.option]
        for trial in job.trials:
            for gpu in trial.gpus:
                idle[gpu] -= trial.time * parts[trial.shape]
        return [max(time, 0) + max(target, 1) * 2e-3 for time in idle]

    def _move(self, effort: Effort) -> bool:
        """Clear and refill parts of one to three jobs, and say whether clearly less is left."""
        rng, indices = self.rng, range(len(self._jobs))
        chosen = rng.choices(indices, [sum(idle) for idle in self._idle], k=rng.choice((1, 1, 2)))
        chosen += rng.choices(indices, k=rng.choice((0, 1, 1)))
        chosen = list(dict.fromkeys(chosen))
        parts = [self._clear(index, len(chosen) == 1, effort) for index in chosen]
        sizes = self._left + [(trial.shape, trial.time) for part in parts for trial in part.removed]
        settings = LaneSettings(rng.choice((0, 0.2, 1)), rng.choice((0, 3)), spread=False)
        unplaced = UnplacedTrials(self.groups, sizes, settings, rng, effort)
        rank, whole_lanes = rng.choice(_RULES)
        spread = rng.choice((0, 0.1, 0.6))
        noise = np.exp(spread * self._generator.standard_normal(len(self._widths)))
        fillers = []
        for index, part in zip(chosen, parts, strict=True):
            option, target = self._jobs[index].option, self._targets[index]
            filler = JobFiller(option, target, unplaced, unplaced.total.copy())
            filler.resume(part.start, part.gpus, part.kept)
            filler.fill_by_rank(rank, RankWeights(), noise, whole_lanes)
            fillers.append(filler)
        before, after = self._difficulty(self._left), self._difficulty(unplaced.sizes)
        # A slightly worse state is taken now and then, to get out of dead ends.
        if after <= before * (1 + 0.15 * rng.random() ** 6):
            self._left = unplaced.sizes
            for index, part, filler in zip(chosen, parts, fillers, strict=True):
                self._jobs[index] = PackedJob(filler.option, part.kept + filler.trials())
                self._idle[index] = self._idle_times(index)
        return after < before * 0.97

    def _clear(self, index: int, is_only_job: bool, effort: Effort) -> _ClearedPart:
        """Draw some GPUs of a job, and remove the last trials that run on them."""
        rng, job = self.rng, self._jobs[index]
        if job.trials and len(job.trials) < 400 and rng.random() < 0.1:
            # Reversing the job in time lets its first trials be removed too.
            mirrored = [trial._replace(start=job.length - trial.end) for trial in job.trials]
            job = self._jobs[index] = compact(self.groups, job.option, mirrored, (), effort)
        count = self._draw_gpu_count(job.option.gpus, is_only_job)
        gpus = self._draw_gpus(index, count)
        with_cpu_trials = count == job.option.gpus or rng.random() < 0.4

        def is_affected(trial: PlacedTrial) -> bool:
            return not gpus.isdisjoint(trial.gpus) if trial.gpus else with_cpu_trials

        starts = sorted(trial.start for trial in job.trials if is_affected(trial))
        most = rng.randint(_FEWEST_REMOVED, _MOST_REMOVED)
        start = starts[-most] if len(starts) > most else 0
        # A trial on several GPUs brings in its other GPUs.
        wide = [trial for trial in job.trials if len(trial.gpus) > 1 and trial.end > start]
        while more := {gpu for trial in wide if is_affected(trial) for gpu in trial.gpus} - gpus:
            gpus |= more
        part = _ClearedPart(start, gpus, [], [])
        for trial in job.trials:
            if trial.start >= start and is_affected(trial):
                part.removed.append(trial)
            else:
                part.kept.append(trial)
        effort.charge(Charge.REFILL, len(job.trials))
        return part

    def _draw_gpu_count(self, gpus: int, is_only_job: bool) -> int:
        """Draw how many of a job's GPUs to clear: all, or a few."""
        if self.rng.random() < 0.25:
            return gpus
        return min(gpus, self.rng.choice((2, 3) if is_only_job else (1, 2)))

    def _draw_gpus(self, index: int, count: int) -> set[int]:
        """Draw up to that many of a job's GPUs, one of them by how idle it is."""
        all_gpus = range(self._jobs[index].option.gpus)
        gpus = set(self.rng.sample(all_gpus, max(0, count - 1)))
        if all_gpus:
            gpus.update(self.rng.choices(all_gpus, self._idle[index]))
        return set(all_gpus) if count == len(all_gpus) else gpus

    def _difficulty(self, sizes: Sequence[TrialSize]) -> float:
        """Rate how hard these trials are to place. One long trial is harder than two halves."""
        return sum(self._widths[shape] * time * math.sqrt(math.sqrt(time)) for shape, time in sizes)
