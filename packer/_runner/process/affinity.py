"""Chooses the cores on which each trial may run."""

from __future__ import annotations

import contextlib
import math
import os
import threading
from typing import Iterator


class CoreAllocator:
    """Spreads trials over the cores that the job can see.

    ``cpus`` is what the job is entitled to. Where it can see more, shares grow alike.
    """

    def __init__(self, cpus: float | None) -> None:
        visible = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
        self._load = dict.fromkeys(sorted(visible), 0.0)
        self._scale = max(1.0, len(visible) / cpus) if cpus else 0
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def lease(self, cpus: float) -> Iterator[list[int]]:
        """Yield the least busy cores; none for a trial or a node that does not count CPUs."""
        wanted = max(math.ceil(cpus - 1e-6), int(cpus * self._scale)) if self._scale else 0
        with self._lock:
            chosen = sorted(self._load, key=lambda core: round(self._load[core], 6))[:wanted]
            self._book(chosen, cpus)
        try:
            yield chosen
        finally:
            with self._lock:
                self._book(chosen, -cpus)

    def _book(self, cores: list[int], cpus: float) -> None:
        for core in cores:
            self._load[core] += cpus / len(cores)
