"""Seeded sweeps for the planner, and readers for the public data."""

import csv
import json
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from packer._model import Goal, NodeType, Resources, Trial
from packer._model.units import GIB

MIB = 1 << 20
T4X4 = NodeType("t4x4", 4, 16 * GIB, 64, 440 * GIB, price=4.4, startup=300)
T4 = NodeType("t4", 1, 16 * GIB, 8, 56 * GIB, price=0.75, startup=300)
A100 = NodeType("a100x2", 2, 80 * GIB, 48, 440 * GIB, price=7.3, startup=420, speed=2.5)
CPU = NodeType("cpu", 0, 0, 32, 128 * GIB, price=1.4, startup=120)
_ROUND_MINUTES = (10, 20, 25, 30, 40, 45, 60)
_FULL_GPUS = (
    *((8, 8), (4,) * 4, (8, 4, 4), (2,) * 8, (8, 4, 2, 2), (12, 4)),
    *((6, 6, 4), (10, 6), (6, 5, 5), (7, 5, 4), (9, 7), (10, 3, 3)),
)
"""Ways to fill a GPU of 16 GiB with slices."""


@dataclass(frozen=True)
class Workload:
    """The input for one plan, and its optimum where that is known."""

    name: str
    trials: list[Trial]
    """In the order of arrival."""
    nodes: list[NodeType]
    goal: Goal = field(default_factory=Goal)
    optimum: float | None = None


def _trials(needs: Iterable[Resources], seed: int = 0) -> list[Trial]:
    """Make a trial of each of these resources, in shuffled order."""
    listed = list(needs)
    random.Random(seed).shuffle(listed)
    return [Trial(f"{number:06}", {}, need) for number, need in enumerate(listed)]


def uniform(count: int, max_time: float | None = None) -> Workload:
    """Make a sweep of equal trials."""
    need = Resources(gpu_memory=3 * GIB, cpus=2, memory=4 * GIB, time=1200)
    limit = f", {max_time / 3600:g} h jobs" if max_time else ""
    nodes = [replace(T4X4, max_time=max_time)]
    return Workload(f"uniform {count:,}{limit}", _trials([need] * count), nodes)


def _shapes(rng: random.Random, count: int) -> list[Resources]:
    """Draw that many shapes: slices, and a few on whole GPUs or on none."""
    slices = [
        Resources(gpu_memory=size * GIB, cpus=rng.choice((1, 2, 3, 4)), memory=size * 2 * GIB)
        for size in rng.sample((1, 2, 3, 4, 5, 6, 7, 8, 10), count)
    ]
    others = [Resources(gpus=1, cpus=8), Resources(gpus=2, cpus=16), Resources(cpus=4)]
    kept = rng.randint(1, min(3, count - 2))
    return slices[: count - kept] + rng.sample(others, kept)


def mixed(count: int, seed: int, times: str, max_time: float | None = None) -> Workload:
    """Make a sweep of three to six shapes.

    ``times`` is one for each ``shape``, whole ``minutes``, or each trial's ``own``.
    """
    rng = random.Random(seed)
    shapes = [replace(s, time=60 * rng.randint(8, 40)) for s in _shapes(rng, 3 + seed % 4)]
    needs = []
    for shape in rng.choices(shapes, [1 / max(0.3, s.gpus) for s in shapes], k=count):
        time = shape.time * (1 if times == "shape" else rng.uniform(0.3, 1.7))
        needs.append(replace(shape, time=time if times == "own" else time // 60 * 60))
    limit = f", {max_time / 3600:g} h jobs" if max_time else ""
    name = f"{len(shapes)} shapes {count:,}, {times} times{limit}"
    return Workload(name, _trials(needs), [replace(T4X4, max_time=max_time)])


def node_types(count: int, seed: int, goal: Goal) -> Workload:
    """Make a mixed sweep that has four node types to choose from."""
    base = mixed(count, seed, "minutes")
    nodes = [replace(node, max_time=4 * 3600, max_count=8) for node in (T4X4, T4, A100, CPU)]
    return Workload(f"4 node types {count:,}, {goal.minimize}", base.trials, nodes, goal)


class _LaneCutter:
    """Cuts lanes into trials, in one of several manners."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.manner = rng.choice(("few times", "one time a shape", "minutes", "seconds"))
        self._few = [60 * rng.choice((5, 10, 15)), *(60 * t for t in rng.sample(_ROUND_MINUTES, 3))]
        self._own: dict[int, int] = {}
        self.step = {"minutes": 60, "seconds": 1}.get(self.manner, 1800)
        """A lane's length is a multiple of this."""

    def times(self, shape: int, span: int) -> list[int]:
        """Draw times that add up to the span."""
        rng, times = self.rng, list[int]()
        if self.manner == "one time a shape":
            time = self._own.setdefault(shape, 60 * rng.choice((5, 10, 15, 30)))
            return [time] * (span // time)
        while left := span - sum(times):
            if self.manner == "few times":
                time = rng.choice(self._few)
                times = [*times, time] if time <= left else []
            else:
                time = rng.randrange(300, 3600, self.step)
                times.append(left if left - time < 300 else time)
        return times

    def moment(self, span: int) -> int:
        """Draw a moment in the middle half of the span."""
        return max(1, self.rng.randint(span // 4, 3 * span // 4) // self.step) * self.step


def planted(seed: int) -> Workload:
    """Cut full nodes into trials at random. Nothing can beat putting them together again."""
    rng = random.Random(seed)
    gpus, length = rng.choice((1, 2, 4, 4, 8)), 60 * rng.choice((60, 90, 120, 240))
    startup, limited = rng.choice((0, 120, 300)), rng.random() < 0.6
    has_pairs, has_phases, cpus_bind = (rng.random() < 0.4 for _ in range(3))
    cutter, ways = _LaneCutter(rng), [*rng.sample(_FULL_GPUS, rng.randint(1, 3)), (16,)]
    needs: list[Resources] = []

    def lane(size: int, span: int) -> None:
        """Add the trials of one lane, whose size is in GiB."""
        need = Resources(gpus=size // 16) if size >= 16 else Resources(gpu_memory=size * GIB)
        cpus = size / 2 if cpus_bind else 0.5
        needs.extend(replace(need, cpus=cpus, time=time) for time in cutter.times(size, span))

    jobs, wanted = 0, rng.choice((80, 100, 150, 250, 500, 1000))
    while len(needs) < wanted:
        jobs += 1
        gpus_left = gpus
        while gpus_left:
            is_pair = has_pairs and gpus_left > 1 and rng.random() < 0.3
            first = cutter.moment(length) if is_pair or has_phases else 0
            sizes = (32,) if is_pair else rng.choice(ways)
            for size in sizes:
                lane(size, first)
            for _ in range(2 if is_pair else 1):
                gpus_left -= 1
                for size in rng.choice(ways):
                    lane(size, length - first)
    limit = startup + length if limited else None
    node = replace(T4X4, gpus=gpus, cpus=8 * gpus, startup=startup, max_time=limit)
    optimum = (jobs * length + startup * (jobs if limited else 1)) / 3600
    name = f"planted {seed}: {len(needs):,}, {cutter.manner}, startup {startup} s"
    if limited:
        name += f", {jobs} full jobs"
    return Workload(name, _trials(needs), [node], optimum=optimum)


def sweeps() -> Iterator[Workload]:
    """Yield the generated sweeps whose optimum is not known."""
    yield uniform(100)
    yield uniform(1000, 2 * 3600)
    for seed, times in enumerate(("shape", "minutes", "own")):
        yield mixed(100, seed, times)
        yield mixed(1000, seed + 5, times, 4 * 3600)
    yield mixed(10_000, 11, "own", 12 * 3600)
    yield node_types(300, 3, Goal())
    yield node_types(1000, 7, Goal("cost", deadline=5 * 3600))


def bin_packing(data: Path) -> Iterator[Workload]:
    """Read bin-packing instances: an item is a trial's GPU memory, and a bin a job of one wave."""
    for file in sorted(data.glob("binpack_*.json")):
        for case in json.loads(file.read_text()):
            node = NodeType("bin", 1, case["capacity"] * MIB, 1000, max_time=3600)
            needs = (Resources(gpu_memory=size * MIB, time=3600) for size in case["sizes"])
            yield Workload(case["name"], _trials(needs), [node], optimum=case["optimum"])


def trace(data: Path, every: int = 1, max_time: float | None = None) -> Workload:
    """Read Alibaba's tasks of a minute to four hours, on its 8-GPU V100 node types."""
    with (data / "alibaba_node_types.csv").open() as file:
        nodes = [
            NodeType(
                f"{row['model']}-{row['cpu_milli']}",
                8,
                int(row["model"][-2:]) * GIB,
                int(row["cpu_milli"]) / 1000,
                int(row["memory_mib"]) * MIB,
                startup=300,
                max_time=max_time,
            )
            for row in csv.DictReader(file)
            if row["model"].startswith("V100") and row["gpu"] == "8"
        ]
    with (data / "alibaba_pods.csv").open() as file:
        needs = [
            Resources(
                gpus=int(row["num_gpu"]) * int(row["gpu_milli"]) / 1000,
                cpus=int(row["cpu_milli"]) / 1000,
                memory=int(row["memory_mib"]) * MIB,
                time=float(row["duration_s"]),
            )
            for row in csv.DictReader(file)
            if 60 <= float(row["duration_s"] or 0) <= 4 * 3600
        ]
    needs = [need for need in needs if any(not node.lacks(need) for node in nodes)][::every]
    trials = [Trial(f"{number:06}", {}, need) for number, need in enumerate(needs)]
    limit = f", {max_time / 3600:g} h jobs" if max_time else ""
    return Workload(f"trace {len(trials):,}{limit}", trials, nodes)


def by_title(planted_count: int, data: Path | None) -> dict[str, list[Workload]]:
    """Return every workload of the packing benchmark, under the titles of its tables."""
    groups = {"Sweeps": list(sweeps()), "Planted": [planted(s) for s in range(planted_count)]}
    if data:
        groups["Trace"] = [trace(data), trace(data, 2, 86400)]
        groups["Bin packing"] = list(bin_packing(data))
    return groups
