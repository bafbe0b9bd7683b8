"""Corrects how many trials share one GPU, from what the GPU and its finished trials show.

The plan books a part of a GPU's compute for each measured trial, and the parts on one GPU add
up to 1 at most. The runner moves that limit. Each move is an experiment, and is taken back if it
does not pay. There is no I/O here.
"""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass
from typing import NamedTuple, Sequence

from packer._protocol.spec import AloneProfile, GpuActivity
from packer._runner.gpu.usage import MeanActivity

_BUSY = 85
"""Percent. A GPU that is busier has no room for more work."""
_LOSS = 0.95
"""With less than this share of one trial's throughput, sharing loses."""
_CLEAR_LOSS = 0.85
"""The same for the GPU's readings, which follow throughput only roughly."""
_GAIN = 1.03
"""More trials must raise the throughput by this factor."""
_TOLERANCE = 0.93
"""Fewer trials must keep this share of the throughput."""
_UNHINDERED = 0.85
"""A trial that keeps this share of its speed is hardly slowed by its neighbours."""
_STEP = 1.5


class SharingTrial(NamedTuple):
    """A measured trial on the GPU."""

    id: str
    booked: float
    started: float
    planned_time: float
    alone: AloneProfile


@dataclass
class _Experiment:
    """What held before the limit was moved. A figure is None if it was not seen."""

    limit: float
    booked: float
    throughput: float | None
    work: float | None


class Density:
    """The limit of one GPU. ``idle_watts`` is its power with no trial, where that is known."""

    def __init__(self, idle_watts: float | None = None) -> None:
        self.limit = 1.0
        """What the booked parts may add up to. At 0, trials run one at a time."""
        self._idle_watts = idle_watts
        self._experiment: _Experiment | None = None
        self._may_rise = self._may_fall = True
        self._moved_at = -math.inf
        self._window = MeanActivity()
        self._work: float | None = None
        self._finished: list[tuple[float, float]] = []
        """Since the last move, each trial's time alone and its part of the GPU's time."""

    def add_reading(
        self,
        now: float,
        trials: Sequence[SharingTrial],
        activity: GpuActivity,
        seconds: float,
        mps: bool,
    ) -> list[SharingTrial]:
        """Take a reading of the GPU, and return the trials that are better started again later."""
        if activity.watts and self._idle_watts:
            self._idle_watts = min(self._idle_watts, activity.watts)
        # Many trials start more slowly than one.
        working = [t for t in trials if now - seconds > t.started + 2 * t.alone.start_up]
        if not trials or len(working) < 0.75 * len(trials):
            self._window = MeanActivity()
            return []
        self._window.add(activity, seconds)
        if self._window.seconds < min(30, max(0.5, min(t.alone.time for t in trials) / 8)):
            return []
        mean, self._window = self._window.mean(), MeanActivity()
        return self._judge_activity(now, trials, mean, mps)

    def _judge_activity(
        self, now: float, trials: Sequence[SharingTrial], mean: GpuActivity, mps: bool
    ) -> list[SharingTrial]:
        booked = sum(other.booked for other in trials)
        work = self._work_of(mean)
        if experiment := self._experiment:
            if work and experiment.work and self._has_taken_effect(experiment, trials):
                self._conclude(now, work / experiment.work)
            return []
        self._work = work
        references = [self._work_of(other.alone.activity, like=mean) for other in trials]
        least = min(reference or 0 for reference in references)
        is_full = (mean.use or 0) >= _BUSY
        if len(trials) > 1 and is_full and work is not None and work < _CLEAR_LOSS * least:
            if self._move(now, 0, booked):
                return _worth_restarting(now, trials, work / least)
            return []
        # Time slices leave multiprocessors idle that no further trial could use.
        busy = mean.sm if mps and mean.sm is not None else mean.use
        if busy is not None and busy < _BUSY:
            self._rise(now, trials, min(2, 100 / max(busy, 1)))
        return []

    def add_result(
        self, now: float, trial: SharingTrial, per_gpu: float, trials: Sequence[SharingTrial]
    ) -> None:
        """Take a trial that has succeeded with ``crowd`` trials on the GPU on average.

        ``tenants`` are those on the GPU at its end, itself included.
        """
        if trial.started < self._moved_at:
            return
        duration = now - trial.started
        self._finished.append((trial.alone.time, duration / per_gpu))
        alone, taken = (sum(column) for column in zip(*self._finished))
        throughput = alone / taken
        # Unlike trials slow each other unevenly, so it takes a GPU full of them to tell.
        if len({other.booked for other in trials}) > 1 and len(self._finished) < per_gpu:
            return
        booked = per_gpu * statistics.fmean(other.booked for other in trials)
        if experiment := self._experiment:
            if experiment.throughput and abs(booked / experiment.booked - 1) > 0.1:
                self._conclude(now, throughput / experiment.throughput)
            elif not experiment.throughput:
                self._experiment = None
        elif per_gpu > 1.5 and throughput < _LOSS:
            self._move(now, 0, booked)
        elif duration > _STEP * trial.planned_time and per_gpu > 2 * throughput + 1:
            self._move(now, math.ceil(_STEP * throughput) * booked / per_gpu, booked)
        elif throughput > _UNHINDERED * per_gpu:
            self._rise(now, trials, _STEP)

    def _rise(self, now: float, trials: Sequence[SharingTrial], factor: float) -> None:
        """Raise the limit, if it is what keeps a further trial off the GPU."""
        booked = sum(other.booked for other in trials)
        largest = max(other.booked for other in trials)
        # The plan books a whole GPU for a trial that it wants alone.
        if largest < 1 and booked + largest > self.limit + 1e-6:
            self._move(now, max(booked * factor, booked + largest), booked)

    def _move(self, now: float, limit: float, booked: float) -> bool:
        """Start an experiment, unless one in that direction has failed."""
        if not (self._may_rise if limit > self.limit else self._may_fall):
            return False
        throughput = None
        if self._finished:
            alone, taken = (sum(column) for column in zip(*self._finished))
            throughput = alone / taken
        self._experiment = _Experiment(self.limit, booked, throughput, self._work)
        self._may_rise &= limit > 0
        self._set(now, limit)
        return True

    def _has_taken_effect(self, experiment: _Experiment, trials: Sequence[SharingTrial]) -> bool:
        booked = sum(other.booked for other in trials)
        if self.limit > experiment.limit:
            return booked > 1.05 * experiment.booked
        return len(trials) == 1 or booked <= self.limit + 1e-6

    def _conclude(self, now: float, ratio: float) -> None:
        """End the experiment, whose throughput was ``ratio`` times that before it."""
        assert self._experiment
        earlier, self._experiment = self._experiment.limit, None
        if self.limit > earlier and ratio < _GAIN:
            self._may_rise = False
            self._set(now, earlier)
        elif self.limit < earlier and ratio < _TOLERANCE:
            self._may_fall = False
            self._set(now, earlier)

    def _set(self, now: float, limit: float) -> None:
        self.limit, self._moved_at = limit, now
        self._finished, self._work, self._window = [], None, MeanActivity()

    def _work_of(self, activity: GpuActivity, like: GpuActivity | None = None) -> float | None:
        """Return a figure that follows the GPU's throughput, of the kind that ``like`` gives."""
        if (like or activity).sm is not None:
            return activity.sm
        if activity.watts and self._idle_watts and activity.watts > 1.1 * self._idle_watts:
            return activity.watts - self._idle_watts
        return None


def _worth_restarting(
    now: float, trials: Sequence[SharingTrial], throughput: float
) -> list[SharingTrial]:
    """Return the trials, but for the oldest, that would take less time alone from their start."""
    speed = throughput / len(trials)
    younger = sorted(trials, key=lambda other: other.started)[1:]
    return [t for t in younger if (now - t.started) * speed / t.alone.time < 1 - throughput]
