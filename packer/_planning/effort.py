"""Counts the planner's effort. It is never timed, so that no plan depends on the machine's load."""

from collections.abc import Callable

ProgressCallback = Callable[[float], None]
"""Is told the share of the allowance that has been used."""


class Effort:
    """An allowance of effort, and how much of it is spent. A unit is about a microsecond."""

    def __init__(
        self,
        allowance: float,
        parent: "Effort | None" = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        self.allowance, self.spent = allowance, 0.0
        self._parent, self._progress = parent, progress
        self._reported = 0.0

    @classmethod
    def for_trials(
        cls, trials: int, factor: float, progress: ProgressCallback | None = None
    ) -> "Effort":
        """Make the allowance for a whole plan. It grows more slowly than the trials."""
        growth = (min(trials, 1000) / 100) ** 0.72 * max(1, trials / 1000) ** 0.35
        return cls(1.2e6 * factor * growth, progress=progress)

    @property
    def left(self) -> float:
        return max(0, self.allowance - self.spent)

    def spend(self, units: float) -> None:
        """Take units from this allowance, and from each that it is a part of."""
        self.spent += units
        if self._parent:
            self._parent.spend(units)
        elif self._progress and self.spent > self._reported + self.allowance / 100:
            self._reported = self.spent
            self._progress(min(1, self.spent / self.allowance))

    def part(self, share: float) -> "Effort":
        """Set aside a share of what is left."""
        return Effort(self.left * share, self)

    def extra(self, share: float) -> "Effort":
        """Set aside a share of the whole, for a step that is due however much is left."""
        return Effort(self.allowance * share, self)
