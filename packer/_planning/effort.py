"""Effort is counted, never timed, so that a plan does not depend on the machine's load."""

from collections.abc import Callable

ProgressCallback = Callable[[float], None]
"""Is told the share of the allowance that has been used."""


class Effort:
    """An allowance. A unit is about a microsecond of one core."""

    def __init__(
        self,
        allowance: float,
        parent: "Effort | None" = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        self.allowance, self.spent = allowance, 0.0
        self._parent, self._progress = parent, progress
        self._told = 0.0

    @classmethod
    def for_trials(
        cls, trials: int, effort: float, progress: ProgressCallback | None = None
    ) -> "Effort":
        growth = (min(trials, 1000) / 100) ** 0.72 * max(1, trials / 1000) ** 0.35
        return cls(1.2e6 * effort * growth, progress=progress)

    @property
    def left(self) -> float:
        return max(0, self.allowance - self.spent)

    def spend(self, units: float) -> None:
        self.spent += units
        if self._parent:
            self._parent.spend(units)
        elif self._progress and self.spent > self._told + self.allowance / 100:
            self._told = self.spent
            self._progress(min(1, self.spent / self.allowance))

    def part(self, share: float) -> "Effort":
        """A share of what is left."""
        return Effort(self.left * share, self)

    def extra(self, share: float) -> "Effort":
        """A share of the whole, for a step that is due however much is left."""
        return Effort(self.allowance * share, self)
