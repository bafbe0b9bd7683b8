"""How many trials on one GPU pay, from how much they were seen to slow each other."""

import math
from collections.abc import Mapping
from typing import NamedTuple

_WORTH_IT = 1.15
"""More neighbours must raise a card's throughput by this factor. Less may be noise."""
_UNHINDERED = 0.85


class Verdict(NamedTuple):
    density: int | None
    """Trials on a card at once. None where only their size limits them."""
    slowdown: float = 1
    to_try: tuple[int, ...] = ()
    """Densities to measure before this is final."""


def judge(slowdowns: Mapping[int, float], most: int) -> Verdict:
    """``slowdowns`` is a trial's time at each density over its time alone; ``most`` fit a card."""
    if most < 2:
        return Verdict(None)
    throughput = {1: 1.0} | {n: n / max(slow, 1) for n, slow in slowdowns.items() if n > 1}
    densest = max(throughput)
    if densest < 0.6 * most and throughput[densest] >= _UNHINDERED * densest:
        return Verdict(densest, to_try=(most,))
    if throughput[densest] >= _UNHINDERED * densest:
        return Verdict(None, densest / throughput[densest])
    best = max(throughput.values())
    density = min(n for n, rate in throughput.items() if rate * _WORTH_IT >= best)
    # If the card is simply full, this many trials fill it; if its rise is gradual, twice that.
    knee = max(2, math.ceil(throughput[densest] - 0.3))
    untried = tuple(n for n in (knee, 2 * knee) if n < densest and n not in throughput)
    return Verdict(density, density / throughput[density], untried if len(throughput) < 3 else ())
