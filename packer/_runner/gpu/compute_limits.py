"""Connects each card's ``Density`` with the running trials and the dispatcher."""

from __future__ import annotations

import time
from typing import Callable, Sequence

from packer._protocol.events import GpuLimitMoved
from packer._protocol.spec import GpuActivity
from packer._protocol.status import TrialUsage
from packer._runner.attempt import RESTART, Attempt
from packer._runner.dispatch import Capacity
from packer._runner.gpu.density import Density, SharingTrial
from packer._runner.gpu.watch import GpuWatch
from packer._runner.node import Node


class ComputeLimits:
    """Keeps ``capacity.compute_limit`` up to date. Only the job's loop calls it."""

    def __init__(
        self,
        node: Node,
        capacity: Capacity,
        watch: GpuWatch,
        running: Callable[[], Sequence[Attempt]],
    ) -> None:
        self._node, self._capacity, self._watch, self._running = node, capacity, watch, running
        idle = (watch.idle.get(card.uuid, GpuActivity()) for card in node.cards)
        self._cards = [Density(activity.watts) for activity in idle]

    def look(self) -> None:
        """Pass on the readings that have come in."""
        while not self._watch.readings.empty():
            activities, seconds = self._watch.readings.get()
            for gpu, card in enumerate(self._node.cards):
                attempts = self._measured_on(gpu)
                if card.uuid not in activities or not attempts:
                    continue
                restart = self._cards[gpu].add_reading(
                    time.monotonic(),
                    [_tenant(attempt) for attempt in attempts.values()],
                    activities[card.uuid],
                    seconds,
                    mps=all(attempt.client_pids for attempt in attempts.values()),
                )
                self._apply(gpu)
                for tenant in restart:
                    attempts[tenant.id].detail = "sharing its GPU slowed the sweep"
                    attempts[tenant.id].stop(RESTART)

    def add_result(self, attempt: Attempt) -> None:
        """Learn from an attempt that has just succeeded."""
        trial = attempt.trial
        if not (trial.compute and trial.alone and trial.alone.is_timed) or attempt.space.continues:
            return
        gpu = self._node.cards.index(attempt.cards[0])
        tenants = [_tenant(other) for other in [attempt, *self._measured_on(gpu).values()]]
        crowd = (attempt.status.usage or TrialUsage()).per_gpu or 1
        ended = attempt.started + attempt.status.duration_s
        self._cards[gpu].add_result(ended, tenants[0], crowd, tenants)
        self._apply(gpu)

    def _measured_on(self, gpu: int) -> dict[str, Attempt]:
        """Return the measured trials that hold a place on the card and have not been stopped."""
        return {
            attempt.trial.id: attempt
            for attempt in self._running()
            if attempt.trial.compute
            and attempt.cards[0] is self._node.cards[gpu]
            and attempt.holds_place
            and not attempt.stopped
        }

    def _apply(self, gpu: int) -> None:
        limit = self._cards[gpu].limit
        if limit != self._capacity.compute_limit[gpu]:
            self._capacity.compute_limit[gpu] = limit
            self._node.events.emit(GpuLimitMoved(gpu, round(limit, 3)))
            if limit == 0:
                self._node.events.note(
                    "Trials that shared a GPU got less done than one alone, so it gets one at a "
                    "time while that is faster."
                )


def _tenant(attempt: Attempt) -> SharingTrial:
    trial = attempt.trial
    assert trial.alone, "compute is booked for measured trials only"
    started = attempt.started or time.monotonic()
    return SharingTrial(trial.id, trial.compute, started, trial.time, trial.alone)
