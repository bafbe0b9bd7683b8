"""Tells a broken GPU from trials that merely fail."""

from __future__ import annotations

from collections import Counter

from packer._runner.dispatch import QueuedTrial

_STREAK = 3


class GpuHealth:
    """A card is set aside after a streak of failures that no other card shares."""

    def __init__(self, count: int) -> None:
        self._streaks: list[list[QueuedTrial]] = [[] for _ in range(count)]
        self._worked: Counter[int] = Counter()
        self._moved: dict[str, int] = {}
        self._pardoned: set[int] = set()
        self.sick: set[int] = set()

    def succeeded(self, ticket: QueuedTrial) -> None:
        for gpu in ticket.gpus:
            self._streaks[gpu].clear()
            self._worked[gpu] += 1

    def failed(self, ticket: QueuedTrial, device_error: bool) -> list[QueuedTrial]:
        """Returns the trials that deserve a run on another card."""
        if ticket.id in self._moved:
            self.pardon({self._moved[ticket.id]})
            return []
        if len(ticket.gpus) != 1 or ticket.gpus[0] in self._pardoned:
            return []
        gpu = ticket.gpus[0]
        streak = self._streaks[gpu]
        if device_error or not self._worked[gpu]:
            streak.append(ticket)
        others = [s for n, s in enumerate(self._streaks) if n != gpu and n not in self.sick]
        if gpu not in self.sick and (len(streak) < _STREAK or all(others)):
            return []
        self.sick.add(gpu)
        victims, streak[:] = streak[:], []
        self._moved.update((victim.id, gpu) for victim in victims)
        return victims

    def pardon(self, gpus: set[int]) -> None:
        self._pardoned |= gpus
        self.sick -= gpus
