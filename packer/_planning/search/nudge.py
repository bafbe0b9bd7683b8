"""Polish for few trials: shortens a job, and moves trials about until nothing is overbooked.

Each move puts one trial where it overbooks least. A place that stays overbooked gets dearer, which
drives trials elsewhere. Unlike lanes, this finds plans in which CPUs and cards interlock.
"""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from packer._planning.effort import Effort
from packer._planning.ilp.solver import Floats
from packer._planning.problem import (
    HOUR,
    UNLIMITED,
    WHOLE,
    NodeOption,
    PackedJob,
    PackingProblem,
    PlacedTrial,
)
from packer._planning.search.job_edits import compact

_MOST_TRIALS = 300
_MOST_STEPS, _COARSE_STEPS = 1500, 700
"""Of all jobs together. If the sweep's own grid has more, times are rounded up to a coarser one."""
_PATIENCE = 2500
_RISE, _DECAY = 1.5, 0.93
_SMALL = 1e-12


class Spot(NamedTuple):
    job: int
    start: int
    gpus: tuple[int, ...]


def nudged(
    problem: PackingProblem,
    batches: Sequence[PackedJob],
    gap: float,
    rng: random.Random,
    effort: Effort,
) -> Iterator[list[PackedJob]]:
    """Ever shorter plans, each saving a part of ``gap``, which is a cost."""
    groups, option = problem.groups, batches[0].option
    if len(groups.items) > _MOST_TRIALS or any(batch.option is not option for batch in batches):
        return
    total = sum(batch.length for batch in batches)
    step = groups.grid if total <= _MOST_STEPS * groups.grid else total // _COARSE_STEPS
    trials = [(job, trial) for job, batch in enumerate(batches) for trial in batch.trials]
    spots = [Spot(job, round(trial.start / step), trial.gpus) for job, trial in trials]
    times = [-(-trial.time // step) for _, trial in trials]
    most = option.max_length // step
    lengths = [min(most, -(-batch.length // step)) for batch in batches]
    saving = gap / option.rate * HOUR * option.node.speed / step
    while effort.left:
        effort.spend(100)
        aim, job = list(lengths), rng.choice([at for at, n in enumerate(lengths) if n])
        aim[job] = max(0, aim[job] - max(1, int(saving * rng.choice((0.05, 0.1, 0.25)))))
        if (other := rng.randrange(len(aim))) != job and aim[other] and rng.random() < 0.5:
            shift = min(most - aim[other], aim[job], rng.randint(1, max(times)))
            aim[job], aim[other] = aim[job] - shift, aim[other] + shift
        if max(aim) < max(times):
            continue
        board = _Board(
            problem, option, aim, [trial.shape for _, trial in trials], times, rng, effort
        )
        if settled := board.settle(spots):
            lengths, spots = aim, settled
            jobs: list[list[PlacedTrial]] = [[] for _ in aim]
            for (_, trial), spot in zip(trials, spots, strict=True):
                jobs[spot.job].append(trial._replace(start=spot.start * step, gpus=spot.gpus))
            yield [compact(groups, option, some, (), effort) for some in jobs if some]


class _Board:
    """The jobs end to end. A row is a resource that can run out, of the node or of one card."""

    def __init__(
        self,
        problem: PackingProblem,
        option: NodeOption,
        lengths: Sequence[int],
        shapes: Sequence[int],
        times: Sequence[int],
        rng: random.Random,
        effort: Effort,
    ) -> None:
        groups = problem.groups
        self.lengths, self.shapes, self.times, self.rng, self.effort = (
            lengths,
            shapes,
            times,
            rng,
            effort,
        )
        self.gpus, self.counts = option.gpus, [s.whole or int(s.is_slice) for s in groups.shapes]
        whole, share, gpu_memory, cpus, memory = groups.needs.astype(float)
        sliced = np.array([shape.is_slice for shape in groups.shapes])
        places = sliced / option.per_gpu * (option.per_gpu < UNLIMITED)
        parts = (share / WHOLE, gpu_memory * sliced / (option.gpu_memory or 1), places)
        on_gpu = [np.where(whole > 0, 1, part) for part in parts if part.any()] or [
            whole.clip(0, 1)
        ]
        # The node counts for as much as all its cards. What cannot run out is left out.
        at_once = np.minimum(groups.counts, 1 / groups.shape_loads(option).width + 1)
        sizes = (cpus / option.cpus, memory / option.memory)
        on_node = [part for part in sizes if (part * at_once).sum() > 1]
        self._cards = len(on_gpu) * option.gpus
        self._needs = np.array([*on_gpu * option.gpus, *on_node, np.zeros(len(whole))]).T[
            :, :, None
        ]
        self._each = len(on_gpu)
        self._job = np.repeat(np.arange(len(lengths)), lengths)
        self._offsets = np.cumsum([0, *lengths]).tolist()
        self._over = np.full((self._needs.shape[1], len(self._job)), -1 - _SMALL)
        self._base = np.where(np.arange(len(self._over)) < self._cards, 1, max(1, option.gpus))[
            :, None
        ]
        self._prices = np.ones_like(self._over) * self._base
        self._sums = np.zeros((len(self._over), len(self._job) + 1))
        self._noise = 1e-7 * np.random.default_rng(rng.getrandbits(32)).random(2 * self._over.size)
        self._borders: dict[int, Floats] = {}
        self._at: dict[int, tuple[int, tuple[int, ...]]] = {}

    def settle(self, spots: Sequence[Spot]) -> list[Spot] | None:
        for trial, spot in enumerate(spots):
            if spot.start + self.times[trial] <= self.lengths[spot.job]:
                self._at[trial] = self._offsets[spot.job] + spot.start, spot.gpus
                self._book(trial, 1)
        self.effort.spend(300 + 8 * len(spots))
        moves, movers = 0, [trial for trial in range(len(spots)) if trial not in self._at]
        while moves < _PATIENCE and self.effort.left:
            self.rng.shuffle(movers)
            for trial in movers:
                self._move(trial)
            moves += len(movers)
            if not (movers := self._overbooked()):
                places = (self._at[trial] for trial in range(len(spots)))
                jobs = ((int(self._job[start]), start, gpus) for start, gpus in places)
                return [Spot(job, start - self._offsets[job], gpus) for job, start, gpus in jobs]
        return None

    def _book(self, trial: int, sign: int) -> None:
        (start, gpus), need = self._at[trial], sign * self._needs[self.shapes[trial]]
        span = slice(start, start + self.times[trial])
        for gpu in gpus:
            rows = slice(gpu * self._each, (gpu + 1) * self._each)
            self._over[rows, span] += need[rows]
        self._over[self._cards :, span] += need[self._cards :]

    def _move(self, trial: int) -> None:
        if trial in self._at:
            self._book(trial, -1)
        shape, time, sums = self.shapes[trial], self.times[trial], self._sums
        need, count = self._needs[shape], self.counts[shape]
        np.cumsum(
            np.minimum(np.maximum(self._over + need, 0), need) * self._prices, 1, out=sums[:, 1:]
        )
        costs = sums[:, time:] - sums[:, :-time]
        starts = costs.shape[1]
        if time not in self._borders:
            self._borders[time] = np.where(self._job[:starts] == self._job[time - 1 :], 0, np.inf)
        total = costs[self._cards :].sum(axis=0) + self._borders[time]
        first = self.rng.randrange(self._over.size)
        cards = costs[: self._cards].reshape(self.gpus, self._each, starts).sum(axis=1)
        cards += self._noise[first : first + cards.size].reshape(cards.shape)
        if count:
            total += cards.min(axis=0) if count == 1 else np.sort(cards, axis=0)[:count].sum(axis=0)
        start = int((total + self._noise[first : first + starts]).argmin())
        gpus = np.argsort(cards[:, start], kind="stable")[:count]
        self._at[trial] = start, tuple(sorted(gpus.tolist()))
        self._book(trial, 1)
        self.effort.spend(38 + self._over.size * 0.009)

    def _overbooked(self) -> list[int]:
        """The trials that have a part in it. Those places get dearer, and all others cheaper."""
        over = self._over > 0
        self._prices = (self._base + (self._prices - self._base) * _DECAY) * np.where(
            over, _RISE, 1
        )
        on_gpu = over[: self._cards].reshape(self.gpus, self._each, len(self._job)).any(axis=1)
        rows = [row.tobytes() for row in np.vstack([on_gpu, over[self._cards :].any(axis=0)])]
        self.effort.spend(40 + len(self._at) + self._over.size * 0.01)
        return [
            trial
            for trial, (start, gpus) in self._at.items()
            if any(rows[row].find(1, start, start + self.times[trial]) >= 0 for row in (*gpus, -1))
        ]
