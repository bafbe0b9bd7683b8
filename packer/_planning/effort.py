"""Counts the planner's effort. It is never timed, so that no plan depends on the machine's load."""

from collections.abc import Callable
from enum import Enum

ProgressCallback = Callable[[float], None]
"""Is told the share of the allowance that has been used."""


class Charge(Enum):
    """The steps that cost effort: a fixed number of units, and more for each unit of size.

    Each also pays for the bookkeeping around it.
    """

    LP_SOLVE = 260, 0.12
    """The size is the model's, times its simplex iterations and an allowance for setting up."""
    ILP_SOLVE = 3000, 0.5
    """Likewise."""
    BOUND = 0, 0.03
    """Weightings times trials, with an allowance for each weighting."""
    PATTERN = 45, 4
    """Placing the shapes of one pattern. The size is its positions."""
    KNAPSACK = 130, 0.0013
    """The cells of its table, with an allowance for each row."""
    SUBSET_SUM = 17, 0.5
    """The trials that it is offered, and the rows of its table."""
    LANE = 30, 0.3
    """Opening a lane. The size is its trials."""
    RANKING = 12, 0.05
    """Ranking the shapes that could start."""
    BALANCING = 42, 0.04
    """Scoring them for the ``balanced`` rank."""
    COMPACTING = 10, 7
    """The job's trials."""
    REBUILD = 400, 5
    """Trying one changed plan. The size is the trials placed anew and the jobs kept."""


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

    def charge(self, step: Charge, size: float) -> None:
        """Pay for one step of that size."""
        fixed, each = step.value
        self._spend(fixed + each * size)

    def _spend(self, units: float) -> None:
        """Take units from this allowance, and from each that it is a part of."""
        self.spent += units
        if self._parent:
            self._parent._spend(units)
        elif self._progress and self.spent > self._reported + self.allowance / 100:
            self._reported = self.spent
            self._progress(min(1, self.spent / self.allowance))

    def part(self, share: float) -> "Effort":
        """Set aside a share of what is left."""
        return Effort(self.left * share, self)

    def extra(self, share: float) -> "Effort":
        """Set aside a share of the whole, for a step that is due however much is left."""
        return Effort(self.allowance * share, self)
