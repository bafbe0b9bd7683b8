"""Tells a broken GPU from trials that merely fail."""

from __future__ import annotations

from collections import Counter

from packer._runner.dispatch import QueuedTrial

_STREAK = 3


class GpuHealth:
    """A GPU is set aside after a streak of failures that no other GPU shares."""

    def __init__(self, count: int) -> None:
        self._streaks: list[list[QueuedTrial]] = [[] for _ in range(count)]
        self._worked: Counter[int] = Counter()
        self._moved: dict[str, int] = {}
        self._re_enabled: set[int] = set()
        self.disabled: set[int] = set()

    def succeeded(self, queued: QueuedTrial) -> None:
        for gpu in queued.gpus:
            self._streaks[gpu].clear()
            self._worked[gpu] += 1

    def failed(self, queued: QueuedTrial, device_error: bool) -> list[QueuedTrial]:
        """Returns the trials that deserve a run on another GPU."""
        if queued.id in self._moved:
            self.re_enable({self._moved[queued.id]})
            return []
        if len(queued.gpus) != 1 or queued.gpus[0] in self._re_enabled:
            return []
        gpu = queued.gpus[0]
        streak = self._streaks[gpu]
        if device_error or not self._worked[gpu]:
            streak.append(queued)
        others = [s for n, s in enumerate(self._streaks) if n != gpu and n not in self.disabled]
        if gpu not in self.disabled and (len(streak) < _STREAK or all(others)):
            return []
        self.disabled.add(gpu)
        to_move, streak[:] = streak[:], []
        self._moved.update((moved.id, gpu) for moved in to_move)
        return to_move

    def re_enable(self, gpus: set[int]) -> None:
        self._re_enabled |= gpus
        self.disabled -= gpus
