"""Changes to finished jobs that never cost more: joining, compacting and cutting."""

import bisect
import heapq
from collections.abc import Iterable, Sequence

from packer._planning.capacity import FreeCapacity
from packer._planning.effort import Effort
from packer._planning.problem import (
    NodeOption,
    PackedJob,
    PackingProblem,
    PlacedTrial,
    TrialGroups,
    TrialSize,
)
from packer._planning.schedule import NodeTimes


def compact(
    groups: TrialGroups,
    option: NodeOption,
    trials: Iterable[PlacedTrial],
    more: Sequence[TrialSize],
    effort: Effort,
) -> PackedJob:
    """Keeps the order and the GPUs, and starts each trial as early as that allows.

    ``more`` are put where they first fit after the others have started.
    """
    free, now = FreeCapacity(option), 0
    running: list[tuple[int, int, tuple[int, ...]]] = []
    placed = []
    queue: list[tuple[int, int, tuple[int, ...] | None]] = [trial[1:] for trial in sorted(trials)]
    queue += [(shape, time, None) for shape, time in sorted(more, key=lambda item: -item[1])]
    for shape, time, planned in queue:
        need = groups.shapes[shape]
        while True:
            gpus = free.find(need) if planned is None else planned
            if gpus is not None and free.has(need, gpus):
                break
            now = running[0][0]
            while running and running[0][0] == now:
                _, other, freed = heapq.heappop(running)
                free.take(groups.shapes[other], freed, -1)
        free.take(need, gpus)
        heapq.heappush(running, (now + time, shape, gpus))
        placed.append(PlacedTrial(now, shape, time, gpus))
    effort.spend(10 + 7 * len(placed))
    return PackedJob(option, placed)


def join(problem: PackingProblem, jobs: Sequence[PackedJob], effort: Effort) -> list[PackedJob]:
    """Runs jobs of a kind one after another where that saves a startup."""
    joined: list[PackedJob] = []
    for option in problem.options:
        mine = sorted((b for b in jobs if b.option is option), key=lambda job: -job.length)
        if not option.startup:
            joined += mine
            continue
        bins: list[tuple[int, list[PackedJob]]] = []
        for job in mine:
            at = bisect.bisect_left(bins, job.length, key=lambda group: group[0])
            left, parts = bins.pop(at) if at < len(bins) else (option.max_length, [])
            parts.append(job)
            bisect.insort(bins, (left - job.length, parts), key=lambda group: group[0])
        joined += [_in_turn(problem.groups, parts, effort) for _, parts in bins]
    effort.spend(3 * len(jobs))
    return joined


def _in_turn(groups: TrialGroups, parts: Sequence[PackedJob], effort: Effort) -> PackedJob:
    if len(parts) == 1:
        return parts[0]
    trials, offset = [], 0
    for part in parts:
        trials += [trial._replace(start=trial.start + offset) for trial in part.trials]
        offset += part.length
    return compact(groups, parts[0].option, trials, (), effort)


def move_to_smaller_nodes(
    problem: PackingProblem, jobs: Iterable[PackedJob], effort: Effort
) -> list[PackedJob]:
    """Moves each job to the most modest kind that runs it as it is, no later and no dearer."""

    def size_key(option: NodeOption) -> tuple[float, ...]:
        return option.node.price or 0, option.gpus, option.gpu_memory, option.cpus, option.memory

    options = sorted([*problem.options, *problem.dominated], key=size_key)
    moved = []
    for job in jobs:
        for option in options:
            if size_key(option) >= size_key(job.option):
                break
            same = option.duration(job.length) <= job.duration and option.rate <= job.option.rate
            if (
                same
                and job.length <= option.max_length
                and (trials := _refit(problem.groups, option, job))
            ):
                job = PackedJob(option, trials)
                break
        effort.spend(len(options))
        moved.append(job)
    return moved


def _refit(groups: TrialGroups, option: NodeOption, job: PackedJob) -> list[PlacedTrial]:
    free, trials = FreeCapacity(option), []
    running: list[tuple[int, int, tuple[int, ...]]] = []
    for trial in sorted(job.trials):
        while running and running[0][0] <= trial.start:
            _, shape, gpus = heapq.heappop(running)
            free.take(groups.shapes[shape], gpus, -1)
        need = groups.shapes[trial.shape]
        if not option.holds(need) or (found := free.find(need)) is None:
            return []
        free.take(need, found)
        heapq.heappush(running, (trial.start + trial.time, trial.shape, found))
        trials.append(trial._replace(gpus=found))
    return trials


def shorten(
    problem: PackingProblem, jobs: Iterable[PackedJob]
) -> tuple[list[PackedJob], list[TrialSize]] | None:
    """The jobs of a plan for a later deadline, cut to this one, and the trials that fall off."""
    options = {option.key: option for option in problem.options}
    node_times = NodeTimes(problem)
    kept, left = [], []
    for job in sorted(jobs, key=lambda job: -job.duration):
        if not (option := options.get(job.option.key)):
            return None
        max_length = node_times.max_length(option)
        left += [
            (trial.shape, trial.time)
            for trial in job.trials
            if trial.start + trial.time > max_length
        ]
        if trials := [trial for trial in job.trials if trial.start + trial.time <= max_length]:
            kept.append(PackedJob(option, trials))
            node_times.book(option, kept[-1].length)
    return kept, left


def split_at_idle(jobs: Iterable[PackedJob]) -> list[PackedJob]:
    """Where a job costs no startup, ends it at each moment at which nothing runs."""
    pieces = []
    for job in jobs:
        if job.option.startup:
            pieces.append(job)
            continue
        trials: list[PlacedTrial] = []
        offset = end = 0
        for trial in sorted(job.trials):
            if trials and trial.start >= end:
                pieces.append(PackedJob(job.option, trials))
                trials, offset = [], trial.start
            trials.append(trial._replace(start=trial.start - offset))
            end = max(end, trial.start + trial.time)
        pieces.append(PackedJob(job.option, trials))
    return pieces
