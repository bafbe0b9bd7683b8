"""Settings from the ``parameters`` block: every combination, or seeded draws."""

import hashlib
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packer._manifest.tree import Node
from packer._model import Problem, Value

Setting = dict[str, Value]
_BITS = 30


@dataclass(frozen=True)
class Axis:
    """One parameter of one grid."""

    node: Node
    kind: str = "choice"
    choices: tuple[Value, ...] = ()
    low: float = 0
    high: float = 0

    @property
    def size(self) -> float:
        if self.kind == "randint":
            return int(self.high) - int(self.low) + 1
        return len(self.choices) or math.inf

    def nth(self, index: int) -> Value:
        return self.choices[index] if self.choices else Value.of(int(self.low) + index)

    def at(self, quantile: float) -> Value:
        if self.size < math.inf:
            return self.nth(min(int(quantile * self.size), int(self.size) - 1))
        if self.kind == "loguniform":
            number = math.exp((1 - quantile) * math.log(self.low) + quantile * math.log(self.high))
        else:
            number = (1 - quantile) * self.low + quantile * self.high
        # Six digits of the range: readable, and the same whatever the platform's exp() rounds to.
        narrow = max(abs(self.low), abs(self.high)) / (self.high - self.low)
        digits = min(17, 6 + max(0, int(math.log10(narrow))))
        return Value.of(float(min(max(float(f"{number:.{digits}g}"), self.low), self.high)))


Grid = dict[str, Axis]


def read_grids(parameters: Node, problems: list[Problem]) -> list[Grid]:
    return [
        {name: _axis(name, node, problems) for name, node in grid.entries.items()}
        for grid in parameters.listed()
    ] or [{}]


def _axis(name: str, node: Node, problems: list[Problem]) -> Axis:
    if not isinstance(node.data, dict):
        return Axis(node, choices=tuple(item.value() for item in node.items or [node]))
    ((kind, bounds),) = node.entries.items()
    low, high = bounds.data
    if low > high:
        problems.append(bounds.problem(f"the bounds of '{name}' are reversed", "swap them"))
    if low >= high:
        return Axis(node, choices=(bounds.items[0].value(),))
    return Axis(node, kind, low=low, high=high)


def size_of(grids: Sequence[Grid]) -> float:
    sizes = [[axis.size for axis in grid.values()] for grid in grids]
    return math.inf if any(math.inf in s for s in sizes) else sum(map(math.prod, sizes))


def every_setting(grids: Sequence[Grid]) -> Iterator[Setting]:
    for grid in grids:
        last_first = [(name, axis, int(axis.size)) for name, axis in reversed(grid.items())]
        for number in range(math.prod(size for _, _, size in last_first)):
            setting = {}
            for name, axis, size in last_first:
                number, index = divmod(number, size)
                setting[name] = axis.nth(index)
            yield dict(reversed(setting.items()))


def draws(grids: Sequence[Grid], method: str, seed: int) -> Iterator[Setting]:
    """An endless stream. It depends on no library's generator, so trial ids outlive upgrades."""
    names = sorted({name for grid in grids for name, axis in grid.items() if axis.size > 1})
    if len(grids) > 1:
        names.insert(0, "")
    for point in (_sobol if method == "sobol" else _random)(names, seed):
        quantiles = dict(zip(names, point, strict=True))
        grid = grids[int(quantiles.get("", 0) * len(grids))]
        yield {name: axis.at(quantiles.get(name, 0)) for name, axis in grid.items()}


def _hashed(*key: object) -> int:
    """52 bits that depend on the key alone."""
    return int.from_bytes(hashlib.sha256("\0".join(map(str, key)).encode()).digest()[:7]) >> 4


def _random(names: list[str], seed: int) -> Iterator[list[float]]:
    for index in itertools.count():
        yield [_hashed(seed, name, index) / 2**52 for name in names]


def _sobol(names: list[str], seed: int) -> Iterator[list[float]]:
    from scipy.stats import qmc  # Takes most of a second to import.

    # A digital shift keeps the sequence's balance, and leaves SciPy nothing random to do.
    shifts = [_hashed(seed, name) % 2**_BITS for name in names]
    engine = qmc.Sobol(max(1, len(names)), scramble=False, bits=_BITS)
    while True:
        for row in engine.random(256).tolist():
            cells = (int(x * 2**_BITS) ^ shift for x, shift in zip(row, shifts, strict=False))
            yield [(cell + 0.5) / 2**_BITS for cell in cells]
