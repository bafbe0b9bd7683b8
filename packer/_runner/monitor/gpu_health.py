"""Tells a broken GPU from trials that merely fail."""

from __future__ import annotations

from collections import Counter

from packer._runner.dispatch import QueuedTrial

_STREAK = 3


class GpuHealth:
    """Disables a GPU after a streak of failures that not every other GPU shares.

    A GPU is its index here.
    """

    def __init__(self, count: int) -> None:
        self.disabled: set[int] = set()
        self._re_enabled: set[int] = set()
        """These are never disabled again."""
        self._streaks: list[list[QueuedTrial]] = [[] for _ in range(count)]
        self._successes: Counter[int] = Counter()
        self._moved_from: dict[str, int] = {}
        """For each trial that got a further attempt, the disabled GPU on which it failed."""

    def add_success(self, queued: QueuedTrial) -> None:
        """Take a trial that has succeeded, or was stopped early."""
        for gpu in queued.gpus:
            self._streaks[gpu].clear()
            self._successes[gpu] += 1

    def add_failure(self, queued: QueuedTrial, is_device_error: bool) -> list[QueuedTrial]:
        """Take a trial that has failed, and return the trials to run again on another GPU."""
        if queued.id in self._moved_from:  # It fails elsewhere too, so its GPU was not the cause.
            self.re_enable({self._moved_from[queued.id]})
            return []
        if len(queued.gpus) != 1 or queued.gpus[0] in self._re_enabled:
            return []
        gpu = queued.gpus[0]
        if is_device_error or not self._successes[gpu]:
            self._streaks[gpu].append(queued)
        if gpu not in self.disabled and not self._looks_broken(gpu):
            return []
        self.disabled.add(gpu)
        to_move = self._streaks[gpu]
        self._streaks[gpu] = []
        self._moved_from.update((moved.id, gpu) for moved in to_move)
        return to_move

    def re_enable(self, gpus: set[int]) -> None:
        """Give those GPUs trials again, for the rest of the job."""
        self._re_enabled |= gpus
        self.disabled -= gpus

    def _looks_broken(self, gpu: int) -> bool:
        """Return whether the GPU has a full streak of failures, while another in use has none."""
        others = set(range(len(self._streaks))) - self.disabled - {gpu}
        another_works = any(not self._streaks[other] for other in others)
        return len(self._streaks[gpu]) >= _STREAK and another_works
