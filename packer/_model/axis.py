"""The values that one parameter can take."""

import bisect
import itertools
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist

from packer._model.errors import Location
from packer._model.trial import Trial, Value

Setting = dict[str, Value]
BOUNDED = ("uniform", "loguniform", "randint")
_EDGE = 1e-12


@dataclass(frozen=True)
class Axis:
    where: Location
    kind: str = "choice"
    choices: tuple[Value, ...] = ()
    first: float = 0
    second: float = 0
    """The distribution's two numbers: its bounds, its mean and spread, or its shape."""
    step: float | None = None
    """Values are rounded to a multiple of this."""
    weights: tuple[float, ...] = ()

    @property
    def size(self) -> float:
        if self.kind == "randint":
            return int(self.second) - int(self.first) + 1
        return len(self.choices) or math.inf

    def nth(self, index: int) -> Value:
        return self.choices[index] if self.choices else Value.of(int(self.first) + index)

    def at(self, quantile: float) -> Value:
        if self.weights:
            sums = list(itertools.accumulate(self.weights))
            return self.nth(min(bisect.bisect(sums, quantile * sums[-1]), len(sums) - 1))
        if self.size < math.inf:
            return self.nth(min(int(quantile * self.size), int(self.size) - 1))
        number, low, high = self._number(quantile), self.first, self.second
        if self.step:
            rounded = round(number / self.step) * self.step
            return Value.of(rounded if isinstance(self.step, int) else float(f"{rounded:.12g}"))
        # Six digits of the range: readable, and the same whatever the platform's exp() rounds to.
        narrow = max(abs(low), abs(high)) / (high - low if self.kind in BOUNDED else high)
        number = float(f"{number:.{min(17, 6 + max(0, int(math.log10(narrow))))}g}")
        return Value.of(float(min(max(number, low), high)) if self.kind in BOUNDED else number)

    def _number(self, quantile: float) -> float:
        first, second = self.first, self.second
        if self.kind == "uniform":
            return (1 - quantile) * first + quantile * second
        if self.kind == "loguniform":
            return math.exp((1 - quantile) * math.log(first) + quantile * math.log(second))
        if self.kind == "beta":
            from scipy.special import betaincinv

            return float(betaincinv(first, second, quantile))
        number = NormalDist(first, second).inv_cdf(min(max(quantile, _EDGE), 1 - _EDGE))
        return math.exp(min(number, 700)) if self.kind == "lognormal" else number

    def named(self, text: str) -> Value | None:
        """The value that is written so, if this axis has it."""
        if self.choices:
            return next((value for value in self.choices if value.text == text), None)
        try:
            number = json.loads(text)
        except ValueError:
            return None
        if type(number) not in ((int,) if self.kind == "randint" else (int, float)):
            return None
        return Value(number, text) if self.at(0).data <= number <= self.at(1).data else None

    def quantile(self, value: Value) -> float:
        """The middle of those that give this number."""

        def edge(is_below: Callable[[float], bool]) -> float:
            low, high = 0.0, 1.0
            for _ in range(24):
                middle = (low + high) / 2
                low, high = (middle, high) if is_below(self.at(middle).data) else (low, middle)
            return (low + high) / 2

        return (edge(lambda n: n < value.data) + edge(lambda n: n <= value.data)) / 2


Grid = Mapping[str, Axis]


@dataclass(frozen=True)
class Search:
    """``sampling: {method: tpe}``."""

    grids: Sequence[Grid]
    count: int
    seed: int
    batch: int | None
    trials_of: Callable[[Setting], list[Trial]]
    """With its repeats; none for a setting that is excluded."""
    excluded: str = ""
    """The manifest's ``exclude``, as text that changes when it does."""
