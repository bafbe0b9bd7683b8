"""Lower bounds that hold for every plan."""

import math

from packer._planning.problem import HOUR, RESOURCE_NAMES, Problem


def lower_bound(problem: Problem) -> float:
    """Weighted hours; infinite when it is proven that no plan meets the deadline."""
    if not problem.has_homes:
        return math.inf
    sweep = problem.sweep
    areas = [0.0] * len(RESOURCE_NAMES)
    longest = 0.0
    for trial, s in enumerate(sweep.shape_of):
        homes = problem.homes(trial)
        costs = [
            [k.weight * k.times[trial] * part for part in k.load(sweep.shapes[s])] for k in homes
        ]
        areas = [area + min(cost) for area, *cost in zip(areas, *costs, strict=True)]
        longest = max(longest, min(k.weight * (k.startup + k.times[trial]) for k in homes))
    startup = min(kind.weight * kind.startup for kind in problem.kinds)
    return max(max(areas) + startup, longest) / HOUR
