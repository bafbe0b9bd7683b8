"""A metric's values over time, in bounded memory."""

from __future__ import annotations

import math
from typing import Iterable, Tuple

Pairs = Iterable[Tuple[str, float]]
"""Names and values, in the order in which they were reported."""

_MOST_POINTS = 400


def finite(number: float) -> float | None:
    """None stands for NaN and the infinities, which JSON cannot hold."""
    return number if isinstance(number, int) or math.isfinite(number) else None


class Series:
    def __init__(self) -> None:
        self.count = 0
        self.last: float | None = None
        self.lowest: float = math.inf
        self.highest: float = -math.inf
        self._kept: list[tuple[int, float | None]] = []
        self._stride = 1

    def add(self, number: float) -> None:
        self.last = value = finite(number)
        if value is not None:
            self.lowest, self.highest = min(self.lowest, value), max(self.highest, value)
        if self.count % self._stride == 0:
            self._kept.append((self.count + 1, value))
            if len(self._kept) > _MOST_POINTS:
                self._kept, self._stride = self._kept[::2], 2 * self._stride
        self.count += 1

    def points(self) -> list[tuple[int, float | None]]:
        """Each with the number of its report, from 1. A long curve is thinned evenly."""
        last = [] if self._kept[-1][0] == self.count else [(self.count, self.last)]
        return self._kept + last
