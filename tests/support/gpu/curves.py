"""How a card's throughput and readings change as more trials share it."""

import math
from typing import NamedTuple

IDLE_WATTS = 120


class Model(NamedTuple):
    """The card's readings with one copy alone, and the most that many copies get done."""

    use: float
    sm: float
    watts_above_idle: float
    time_sliced: float
    mps: float


MODELS = {
    # Four training jobs, as measured on an H200. The largest there had 124M parameters.
    "mlp": Model(13, 3.5, 10, 4.5, 20),
    "resnet18": Model(25, 11.9, 38, 3.8, 8.5),
    "transformer-10m": Model(28, 16.3, 82, 3.4, 5.0),
    "transformer-160m": Model(68, 63.1, 362, 1.2, 1.5),
    # Gavel (Narayanan et al., OSDI 2020) found pairs that get as little as 0.35 of one job done.
    "loses": Model(30, 20, 80, 0.6, 0.6),
    # One that keeps the card busy with work that overlaps well, and one that is the opposite.
    "overlaps": Model(60, 50, 40, 12, 12),
    "clashes": Model(10, 8, 40, 1.5, 1.5),
}


def speed(models, mps):
    """Return the speed of each of these trials on one card, where 1 is that of a trial alone."""
    if len(models) < 2:
        return 1
    return min(1, 1 / sum(1 / (model.mps if mps else model.time_sliced) for model in models))


def readings(models, mps):
    """Return the card's utilisation, SM activity and power."""
    pace = speed(models, mps)
    use = 100 * (1 - math.prod(1 - model.use / 100 for model in models))
    if pace < 1:
        use = 100
    elif len(models) > 1 and not mps:
        use = max(use, 93)
    sm = min(100, pace * sum(model.sm for model in models))
    return use, sm, IDLE_WATTS + pace * sum(model.watts_above_idle for model in models)
