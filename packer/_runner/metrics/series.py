"""A metric's values over time, in bounded memory."""

from __future__ import annotations

import math
from typing import Iterable, Tuple

Pairs = Iterable[Tuple[str, float]]
"""Names and values, in the order in which they were reported."""

_MOST_POINTS = 400


def finite(number: float) -> float | None:
    """Return the number, or None for NaN and the infinities, which JSON cannot hold."""
    return number if isinstance(number, int) or math.isfinite(number) else None


class Series:
    """Keeps a metric's last, lowest and highest value, and enough of the others to draw it."""

    def __init__(self) -> None:
        self.count = 0
        self.last: float | None = None
        self.lowest: float = math.inf
        self.highest: float = -math.inf
        self._kept: list[tuple[int, float | None]] = []
        self._stride = 1

    def add(self, number: float) -> None:
        """Take the next value that was reported."""
        self.last = value = finite(number)
        if value is not None:
            self.lowest = min(self.lowest, value)
            self.highest = max(self.highest, value)
        if self.count % self._stride == 0:
            self._kept.append((self.count + 1, value))
            if len(self._kept) > _MOST_POINTS:
                self._kept = self._kept[::2]
                self._stride = 2 * self._stride
        self.count += 1

    @property
    def has_finite_value(self) -> bool:
        """Whether ``lowest`` and ``highest`` are values that were reported."""
        return self.lowest <= self.highest

    def points(self) -> list[tuple[int, float | None]]:
        """Return values with the numbers of their reports, from 1. A long curve is thinned."""
        last_kept_report, _ = self._kept[-1]
        if last_kept_report == self.count:
            return list(self._kept)
        return [*self._kept, (self.count, self.last)]
