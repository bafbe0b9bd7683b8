"""List scheduling: fill one job after another, starting whatever fits whenever room frees."""

import bisect
import heapq
from collections.abc import Sequence

from packer._planning.problem import ENDLESS, Batch, Kind, Problem, Run
from packer._planning.room import Room
from packer._planning.schedule import Schedule


def stream(
    problem: Problem, kinds: Sequence[Kind], widest: bool, one_wave: bool
) -> Schedule | None:
    """Use each kind in turn for all that it can still take."""
    waiting = [list(members) for members in problem.sweep.members]
    batches: list[Batch] = []
    left: dict[str, list[int]] = {}
    for kind in kinds:
        count = min(kind.node.max_count or ENDLESS, len(kind.times))
        nodes = left.setdefault(kind.node.name, [problem.deadline or ENDLESS] * count)
        while True:
            horizon = min(kind.horizon, nodes[0] - kind.startup)
            runs = _fill(problem, kind, horizon, waiting, widest, one_wave)
            if not runs:
                break
            batches.append(Batch(kind, runs))
            bisect.insort(nodes, nodes.pop(0) - batches[-1].duration, key=lambda time: -time)
    return None if any(waiting) else Schedule(batches)


def _fill(
    problem: Problem,
    kind: Kind,
    horizon: int,
    waiting: list[list[int]],
    widest: bool,
    one_wave: bool,
) -> list[Run]:
    shapes, times = problem.sweep.shapes, kind.times
    usable = [s for s, shape in enumerate(shapes) if waiting[s] and kind.holds(shape)]
    width = {s: max(kind.load(shapes[s])) for s in usable}
    room, now = Room(kind), 0
    runs: list[Run] = []
    running: list[tuple[int, int, tuple[int, ...]]] = []
    while True:
        options = []
        for s in usable:
            index = bisect.bisect_right(waiting[s], horizon - now, key=times.__getitem__) - 1
            if index >= 0 and (gpus := room.find(shapes[s])) is not None:
                time = times[waiting[s][index]]
                options.append(((width[s], time) if widest else (time, width[s]), s, index, gpus))
        if options:
            _, s, index, gpus = max(options)
            runs.append(Run(now, waiting[s].pop(index), gpus))
            room.take(shapes[s], gpus)
            heapq.heappush(running, (now + times[runs[-1].trial], s, gpus))
        elif running:
            if one_wave and now == 0:
                horizon = max(running)[0]
            now = running[0][0]
            while running and running[0][0] == now:
                _, s, gpus = heapq.heappop(running)
                room.take(shapes[s], gpus, -1)
        else:
            return runs
