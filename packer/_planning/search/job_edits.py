"""Changes to finished jobs that never cost more: joining, compacting and cutting."""

import bisect
import heapq
from collections.abc import Iterable, Sequence

from packer._planning.capacity import Room
from packer._planning.effort import Work
from packer._planning.problem import Batch, Item, Kind, Problem, Run, Sweep
from packer._planning.schedule import Tracks


def compact(
    sweep: Sweep, kind: Kind, runs: Iterable[Run], more: Sequence[Item], work: Work
) -> Batch:
    """Keeps the order and the GPUs, and starts each trial as early as that allows.

    ``more`` are put where they first fit after the others have started.
    """
    room, now = Room(kind), 0
    running: list[tuple[int, int, tuple[int, ...]]] = []
    placed = []
    queue: list[tuple[int, int, tuple[int, ...] | None]] = [run[1:] for run in sorted(runs)]
    queue += [(shape, time, None) for shape, time in sorted(more, key=lambda item: -item[1])]
    for shape, time, planned in queue:
        need = sweep.shapes[shape]
        while True:
            gpus = room.find(need) if planned is None else planned
            if gpus is not None and room.has(need, gpus):
                break
            now = running[0][0]
            while running and running[0][0] == now:
                _, other, freed = heapq.heappop(running)
                room.take(sweep.shapes[other], freed, -1)
        room.take(need, gpus)
        heapq.heappush(running, (now + time, shape, gpus))
        placed.append(Run(now, shape, time, gpus))
    work.spend(10 + 7 * len(placed))
    return Batch(kind, placed)


def join(problem: Problem, batches: Sequence[Batch], work: Work) -> list[Batch]:
    """Runs jobs of a kind one after another where that saves a startup."""
    joined: list[Batch] = []
    for kind in problem.kinds:
        mine = sorted((b for b in batches if b.kind is kind), key=lambda batch: -batch.length)
        if not kind.startup:
            joined += mine
            continue
        groups: list[tuple[int, list[Batch]]] = []
        for batch in mine:
            at = bisect.bisect_left(groups, batch.length, key=lambda group: group[0])
            left, parts = groups.pop(at) if at < len(groups) else (kind.horizon, [])
            parts.append(batch)
            bisect.insort(groups, (left - batch.length, parts), key=lambda group: group[0])
        joined += [_in_turn(problem.sweep, parts, work) for _, parts in groups]
    work.spend(3 * len(batches))
    return joined


def _in_turn(sweep: Sweep, parts: Sequence[Batch], work: Work) -> Batch:
    if len(parts) == 1:
        return parts[0]
    runs, offset = [], 0
    for part in parts:
        runs += [run._replace(start=run.start + offset) for run in part.runs]
        offset += part.length
    return compact(sweep, parts[0].kind, runs, (), work)


def economize(problem: Problem, batches: Iterable[Batch], work: Work) -> list[Batch]:
    """Moves each job to the most modest kind that runs it as it is, no later and no dearer."""

    def grandeur(kind: Kind) -> tuple[float, ...]:
        return kind.node.price or 0, kind.gpus, kind.gpu_memory, kind.cpus, kind.memory

    kinds = sorted([*problem.kinds, *problem.outdone], key=grandeur)
    moved = []
    for batch in batches:
        for kind in kinds:
            if grandeur(kind) >= grandeur(batch.kind):
                break
            same = kind.duration(batch.length) <= batch.duration and kind.rate <= batch.kind.rate
            if (
                same
                and batch.length <= kind.horizon
                and (runs := _refit(problem.sweep, kind, batch))
            ):
                batch = Batch(kind, runs)
                break
        work.spend(len(kinds))
        moved.append(batch)
    return moved


def _refit(sweep: Sweep, kind: Kind, batch: Batch) -> list[Run]:
    room, runs = Room(kind), []
    running: list[tuple[int, int, tuple[int, ...]]] = []
    for run in sorted(batch.runs):
        while running and running[0][0] <= run.start:
            _, shape, gpus = heapq.heappop(running)
            room.take(sweep.shapes[shape], gpus, -1)
        need = sweep.shapes[run.shape]
        if not kind.holds(need) or (found := room.find(need)) is None:
            return []
        room.take(need, found)
        heapq.heappush(running, (run.start + run.time, run.shape, found))
        runs.append(run._replace(gpus=found))
    return runs


def shorten(problem: Problem, batches: Iterable[Batch]) -> tuple[list[Batch], list[Item]] | None:
    """The jobs of a plan for a later deadline, cut to this one, and the trials that fall off."""
    kinds = {kind.key: kind for kind in problem.kinds}
    tracks = Tracks(problem)
    kept, left = [], []
    for batch in sorted(batches, key=lambda batch: -batch.duration):
        if not (kind := kinds.get(batch.kind.key)):
            return None
        horizon = tracks.horizon(kind)
        left += [(run.shape, run.time) for run in batch.runs if run.start + run.time > horizon]
        if runs := [run for run in batch.runs if run.start + run.time <= horizon]:
            kept.append(Batch(kind, runs))
            tracks.book(kind, kept[-1].length)
    return kept, left


def cut(batches: Iterable[Batch]) -> list[Batch]:
    """Where a job costs no startup, ends it at each moment at which nothing runs."""
    pieces = []
    for batch in batches:
        if batch.kind.startup:
            pieces.append(batch)
            continue
        runs: list[Run] = []
        offset = end = 0
        for run in sorted(batch.runs):
            if runs and run.start >= end:
                pieces.append(Batch(batch.kind, runs))
                runs, offset = [], run.start
            runs.append(run._replace(start=run.start - offset))
            end = max(end, run.start + run.time)
        pieces.append(Batch(batch.kind, runs))
    return pieces
