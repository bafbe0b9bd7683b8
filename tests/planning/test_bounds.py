"""Plans and lower bounds agree with brute force on tiny sweeps."""

import math
import os
import random

import pytest
from support.sweeps import node, trials

from packer._model import Goal, PlanError
from packer._planning import make_plan
from packer._planning.verify import violations
from planning.brute_force import optimum

CASES = int(os.environ.get("PACKER_CASES", 40))


def tiny_case(rng):
    nodes = [
        node(
            f"n{number}",
            gpus=rng.choice((0, 1, 1, 2, 2, 3)),
            gb=rng.choice((8, 16)),
            cpus=rng.choice((3, 4, 16)),
            memory=rng.choice((8, 64)),
            price=rng.choice((0, 1, 1, 2.5, 4)),
            startup=rng.choice((0, 0, 60, 300)),
            max_time=rng.choice((None, None, 1500, 2400)),
            max_count=rng.choice((None, 1, 2)),
            max_per_gpu=rng.choice((None, None, 2)),
            speed=rng.choice((1, 1, 2, 0.7)),
        )
        for number in range(rng.choice((1, 1, 2, 3)))
    ]
    sweep, size = [], rng.randint(2, 5)
    for _ in range(30):
        gpu = rng.choice(
            (
                {},
                {"gpus": 1},
                {"gpus": 2},
                {"gpus": rng.choice((0.3, 0.5, 0.6))},
                *[{"gb": rng.randint(2, 11)}] * 3,
            )
        )
        more = trials(
            rng.choice((1, 1, 2, 3)),
            rng.choice((5, 7, 10, 10, 20, 30)),
            cpus=rng.choice((0.5, 1, 2, 3)),
            memory=rng.choice((0, 3, 5)),
            **gpu,
        )
        sweep += more if any(not kind.lacks(more[0].resources) for kind in nodes) else []
    goal = Goal(
        rng.choice(("node-hours", "gpu-hours", "cost", "time")),
        deadline=rng.choice((None, None, 1260, 2100, 3600)),
        budget=rng.choice((None, None, None, 1, 2)),
        slack=rng.choice((0, 0, 0, 0.2)),
        effort=0.3,
    )
    return (sweep[:size], nodes, goal) if sweep else tiny_case(rng)


@pytest.mark.parametrize("seed", range(4))
def test_plans_are_valid_bounds_hold_and_optimal_is_never_claimed_falsely(seed):
    reached = []
    for number in range(seed * CASES, (seed + 1) * CASES):
        sweep, nodes, goal = tiny_case(random.Random(number))
        best = optimum(sweep, nodes, goal)
        try:
            plan = make_plan(sweep, nodes, goal)
        except PlanError as error:
            assert "impossible" not in error.cause or best == math.inf, number
            reached.append(best == math.inf)
            continue
        assert not list(violations(plan, sweep)), number
        assert plan.lower_bound <= best * (1 + 1e-7) + 1e-9 <= plan.value * (1 + 1e-6) + 1e-8, (
            number
        )
        assert not plan.optimal or plan.value == pytest.approx(best), number
        reached.append(plan.value <= best * (1 + goal.slack + 1e-7))
    assert sum(reached) >= 0.95 * len(reached)
