"""The rule for how real times compare with their estimates."""

import statistics
from collections import deque
from typing import Deque, Optional

_MARGIN = 1.1


class Pace:
    """Real time over the estimate, for some finished trials.

    It is their mean, because what follows from it is a sum: the length of a job or a sweep. With
    ``recent``, only the last so many trials count.
    """

    def __init__(self, recent: Optional[int] = None) -> None:
        self._ratios: Deque[float] = deque(maxlen=recent)

    def add(self, seconds: float, estimate: float) -> None:
        """Take a trial that has run from start to end."""
        self._ratios.append(seconds / estimate)

    @property
    def is_known(self) -> bool:
        return bool(self._ratios)

    @property
    def factor(self) -> float:
        """What to multiply an estimate by. It is 1 until a trial has been added."""
        return statistics.fmean(self._ratios) if self._ratios else 1

    @property
    def safe_factor(self) -> float:
        """The factor with a margin. It lowers an estimate only as far as the slowest allows."""
        if not self._ratios:
            return 1
        return max(_MARGIN * self.factor, min(_MARGIN * max(self._ratios), 1))
