"""Settings from the ``parameters`` block: every combination, or seeded draws."""

import hashlib
import itertools
import math
from collections.abc import Iterator, Sequence

from packer._manifest.tree import YamlNode
from packer._model import Diagnostic
from packer._model.axis import BOUNDED, Axis, Grid, Setting

_BITS = 30


def read_grids(parameters: YamlNode, problems: list[Diagnostic]) -> list[Grid]:
    return [
        {name: _axis(name, node, problems) for name, node in grid.entries.items()}
        for grid in parameters.listed()
    ] or [{}]


def _axis(name: str, node: YamlNode, problems: list[Diagnostic]) -> Axis:
    where = node.where
    if not isinstance(node.data, dict):
        return Axis(where, choices=tuple(item.value() for item in node.items or [node]))

    def fault(cause: str, fix: str) -> Axis:
        problems.append(node.problem(cause, fix))
        return Axis(where, choices=(node.value(),))

    kinds = [key for key in node.entries if key not in ("q", "weights")]
    if len(kinds) != 1:
        return fault(
            f"'{name}' has {len(kinds)} distributions", "give one, such as uniform: [0, 1]"
        )
    kind, step, weights = kinds[0], node.get("q").data, node.get("weights").data
    numbers = node.entries[kind]
    if (step and kind in ("choice", "randint")) or (weights and kind != "choice"):
        return fault(f"{kind} takes no {'q' if step else 'weights'}", "remove it")
    if kind == "choice":
        if weights and (len(weights) != len(numbers.items) or not any(weights)):
            return fault(f"the weights of '{name}' do not fit its values", "give one for each")
        return Axis(
            where, choices=tuple(i.value() for i in numbers.items), weights=tuple(weights or ())
        )
    first, second = numbers.data
    if kind not in BOUNDED and (second <= 0 or (kind == "beta" and first <= 0)):
        return fault(f"the spread or shape of '{name}' is not above 0", "give a positive number")
    if kind in BOUNDED and first > second:
        problems.append(numbers.problem(f"the bounds of '{name}' are reversed", "swap them"))
    if kind in BOUNDED and first >= second:
        return Axis(where, choices=(numbers.items[0].value(),))
    return Axis(where, kind, first=first, second=second, step=step)


def size_of(grids: Sequence[Grid]) -> float:
    sizes = [[axis.size for axis in grid.values()] for grid in grids]
    return math.inf if any(math.inf in s for s in sizes) else sum(map(math.prod, sizes))


def every_setting(grids: Sequence[Grid]) -> Iterator[Setting]:
    for grid in grids:
        last_first = [(name, axis, int(axis.size)) for name, axis in reversed(list(grid.items()))]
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
