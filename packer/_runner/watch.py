"""Looks at the running trials, and stops the one that puts the others at risk."""

from __future__ import annotations

import time
from typing import Sequence

from . import memory
from .attempt import Attempt
from .node import Node
from .processes import Family

_SHARE = 0.003
"""Of one core, for each of the two kinds of look."""


class Pace:
    """Lets something happen as often as it can without costing more than a share of a core."""

    def __init__(self, shortest: float, share: float = _SHARE) -> None:
        self._shortest, self._share = shortest, share
        self._due = self._began = 0.0

    def is_due(self) -> bool:
        self._began = time.thread_time()
        return time.monotonic() >= self._due

    def done(self) -> None:
        cost = time.thread_time() - self._began
        self._due = time.monotonic() + max(self._shortest, cost / self._share)


class Watch:
    def __init__(self, node: Node) -> None:
        self._gauge = memory.Gauge(node.spec["node"]["memory"])
        self._finding, self._weighing = Pace(0.5), Pace(0.1)

    def look(self, attempts: Sequence[Attempt]) -> None:
        running = [(a, process.pid) for a in attempts for process in [a.process] if process]
        if running and self._finding.is_due():
            family = Family()
            for attempt, pid in running:
                attempt.meter.find(family, pid)
            self._finding.done()
        if running and self._weighing.is_due():
            for attempt, pid in running:
                attempt.meter.pids = attempt.meter.pids or [pid]
                attempt.meter.weigh()
            self._guard([attempt for attempt, _ in running])
            self._weighing.done()

    def _guard(self, attempts: Sequence[Attempt]) -> None:
        if any(attempt.stopped == "out-of-memory" for attempt in attempts):
            return
        sizes = [attempt.meter.memory for attempt in attempts]
        for attempt in attempts:
            if 0 < attempt.trial["need"]["memory"] < attempt.meter.memory and not attempt.greedy:
                attempt.greedy = True
                memory.volunteer(attempt.meter.pids)
        short = self._gauge.is_short()
        if not short and not self._gauge.is_overdrawn(sizes):
            return
        sizes = [memory.fair_size(a.meter.pids) or a.meter.memory for a in attempts]
        excess = [size - a.trial["need"]["memory"] for size, a in zip(sizes, attempts)]
        worst = max(excess)
        # Where something else fills the machine, stopping a small trial would help nobody.
        if (short and worst > 64 << 20) or (worst > 0 and self._gauge.is_overdrawn(sizes)):
            attempts[excess.index(worst)].stop("out-of-memory")
