"""Solves the bounded knapsack problem by dynamic programming."""

import math
from collections import Counter

import numpy as np

from packer._planning.effort import Charge, Effort
from packer._planning.problem import Floats, Ints


class Knapsack:
    """The most valuable set of items for each capacity up to the given one.

    Past ``cells`` steps of capacity, sizes are rounded. Rounded up, every set that it finds fits.
    Rounded down (``relaxed``), no set that fits is worth more than its ``value``.
    """

    def __init__(
        self,
        sizes: Ints,
        values: Floats,
        limits: Ints,
        capacity: int,
        effort: Effort,
        *,
        cells: int = 4096,
        relaxed: bool = False,
    ) -> None:
        step = int(np.gcd.reduce(sizes)) or capacity
        self.is_exact = capacity // step <= cells
        self._step = step if self.is_exact else math.ceil(capacity / cells)
        self._sizes = (sizes // self._step if relaxed else -(-sizes // self._step)).tolist()
        self._values, self._limits = values.tolist(), limits.tolist()
        self._top = top = capacity // self._step
        self._best = best = np.zeros(top + 1)
        self._choices: list[tuple[int, int, int, bytes]] = []
        """An item, a number of copies, their size, and at which capacities they are taken."""
        for item, size in enumerate(self._sizes):
            left = min(self._limits[item], top // size) if size else self._limits[item]
            copies = 1  # Bundles of 1, 2, 4... copies can make up any number.
            while left > 0:
                copies = min(copies, left)
                shift = size * copies
                offer = best[: top + 1 - shift] + self._values[item] * copies
                self._choices.append((item, copies, shift, (offer > best[shift:]).tobytes()))
                np.maximum(best[shift:], offer, out=best[shift:])
                left -= copies
                copies *= 2
        self._choices.reverse()
        effort.charge(Charge.KNAPSACK, len(self._choices) * (top + 3600))

    def value(self, capacity: int | None = None) -> float:
        """Return the value of the best set for that capacity, or for the whole."""
        return float(self._best[-1 if capacity is None else capacity // self._step])

    def contents(self, capacity: int | None = None) -> Counter[int]:
        """Return the copies of each item in the best set for that capacity, or for the whole."""
        return self._trace_back(self._top if capacity is None else capacity // self._step)

    def alternatives(self, above: float, most: int) -> list[Counter[int]]:
        """List more sets that are worth over ``above``: for an item, the best set that has it."""
        rest = self._top - np.array(self._sizes)
        worth = np.where(rest >= 0, self._best[np.maximum(rest, 0)] + self._values, 0)
        found = []
        for item in np.argsort(-worth, kind="stable")[:most].tolist():
            if worth[item] > above:
                chosen = self._trace_back(int(rest[item]))
                chosen[item] = min(chosen[item] + 1, self._limits[item])
                found.append(chosen)
        return found

    def _trace_back(self, room: int) -> Counter[int]:
        """Read the best set for so many steps of capacity out of the table."""
        chosen: Counter[int] = Counter()
        for item, copies, shift, taken in self._choices:
            if room >= shift and taken[room - shift]:
                chosen[item] += copies
                room -= shift
        return chosen
