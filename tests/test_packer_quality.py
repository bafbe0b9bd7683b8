"""The packer against brute force, and on sweeps whose optimum is known."""

import json
import math
import os
import random
import subprocess
import sys
from dataclasses import replace

import pytest
from support.brute_force import optimum
from support.sweeps import node, trials
from support.tools import REPOSITORY

from benchmarks import peers, workloads
from packer._model import Goal, PlanError
from packer._planning import make_plan
from packer._planning.effort import Effort
from packer._planning.problem import HOUR, TrialGroups
from packer._planning.search.job_edits import compact
from packer._planning.verify import violations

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


@pytest.mark.parametrize("seed", range(8))
def test_full_nodes_cut_into_trials_are_put_together_again(seed):
    workload = workloads.planted(seed)
    plan = make_plan(workload.trials, workload.nodes, workload.goal)
    assert plan.lower_bound == pytest.approx(workload.optimum)
    assert plan.value <= workload.optimum * 1.03


def test_cards_that_change_their_pattern_midway_are_tiled_exactly():
    """Two cards start on a 2-GPU trial; the third goes from [10, 6] to [8, 4, 4] at 25 minutes."""
    lanes = {32: [17], 16: [43], 12: [20, 23], 10: [11, 14], 8: [35], 6: [25], 4: [43, 35, 16, 19]}
    sweep = [
        trial
        for gb, times in lanes.items()
        for minutes in times
        for trial in trials(1, minutes, **({"gpus": gb // 16} if gb >= 16 else {"gb": gb}))
    ]
    (job,) = make_plan(sweep, [node(gpus=3, cpus=24, startup=60)], Goal()).jobs
    assert (job.duration_s - 60, len(job.placements)) == (3600, len(sweep))


def test_triplets_that_fill_their_cards_exactly_are_found():
    rng, sweep = random.Random(0), []
    for _ in range(20):
        first = rng.randint(380, 490)
        second = rng.randint(250, (1000 - first) // 2)
        sweep += [t for gb in (first, second, 1000 - first - second) for t in trials(1, 60, gb=gb)]
    plan = make_plan(sweep, [node(gb=1000, max_time=3600)], Goal())
    assert (plan.node_hours, plan.optimal) == (20, True)


def test_a_plan_replayed_with_its_own_times_costs_what_it_says():
    workload = workloads.mixed(60, 1, "minutes")
    plan = make_plan(workload.trials, workload.nodes, Goal(effort=0.2))
    declared = {trial.id: trial.resources.time for trial in workload.trials}
    assert peers.replay(workload, plan, declared) == pytest.approx(plan.node_hours, rel=0.01)
    assert plan.node_hours < peers.greedy(workload, declared, longest_first=False)


def test_the_plan_is_the_same_in_any_process_order_and_load():
    code = (
        "import json, random, sys; from benchmarks.workloads import *; from packer._planning import make_plan;"
        "w = node_types(60, 3, Goal('cost', deadline=7200, effort=0.4)); random.shuffle(w.trials);"
        "print(json.dumps(make_plan(w.trials, w.nodes, w.goal).to_json('s')))"
    )
    command = {"args": [sys.executable, "-c", code], "cwd": REPOSITORY, "stdout": subprocess.PIPE}
    alone = subprocess.run(**command, check=True).stdout
    crowd = [subprocess.Popen(**command) for _ in range(3)]
    assert [process.communicate()[0] for process in crowd] == [alone] * 3
    assert json.loads(alone)["jobs"]


def test_slack_buys_an_earlier_finish():
    sweep, nodes = trials(24, 60, gpus=1), [node(startup=360)]
    assert make_plan(sweep, nodes, Goal()).makespan_s == 24 * 3600 + 360
    plan = make_plan(sweep, nodes, Goal(slack=0.021))
    assert (len(plan.jobs), plan.makespan_s, plan.optimal) == (6, 4 * 3600 + 360, False)


def test_the_fastest_plan_keeps_the_budget():
    sweep, nodes = trials(24, 60, gpus=1), [node(startup=360, price=10)]
    plan = make_plan(sweep, nodes, Goal("time", budget=244))
    assert (plan.makespan_s, plan.cost, plan.optimal) == (6 * 3600 + 360, 244, True)


def test_gpu_hours_rent_no_idle_card():
    sweep = trials(5, 60, gpus=1) + trials(1, 30, gpus=2)
    plan = make_plan(sweep, [node(gpus=4)], Goal("gpu-hours"))
    assert (plan.gpu_hours, plan.optimal) == (6, True)


def test_equal_plans_take_the_cheaper_node():
    nodes = [node("a", gpus=4, price=9), node("cpu", gpus=0, price=1), node("z", gpus=8, price=20)]
    assert [job.node.name for job in make_plan(trials(8), nodes, Goal()).jobs] == ["cpu"]


@pytest.mark.parametrize(
    ("goal", "cause", "fix", "mended"),
    [
        (
            Goal(deadline=1800),
            "the longest trial takes 1h6m",
            "a deadline of 3h6m",
            Goal(deadline=11160),
        ),
        (
            Goal(deadline=7200),
            "max_count allows too few nodes (n: 2)",
            "a deadline of 3h6m",
            Goal(deadline=11160),
        ),
        (Goal(budget=50), "costs at least 61.00", "a budget of 61.00", Goal(budget=61)),
    ],
)
def test_an_impossible_request_names_the_limit_and_a_value_that_works(goal, cause, fix, mended):
    sweep, nodes = trials(6, 60, gpus=1), [node(startup=360, price=10, max_count=2)]
    with pytest.raises(PlanError, match="impossible") as caught:
        make_plan(sweep, nodes, goal)
    assert cause in caught.value.cause
    assert fix in caught.value.fix
    assert make_plan(sweep, nodes, mended).jobs


def test_what_the_bounds_cannot_rule_out_is_not_called_impossible():
    """No subset of these adds up to half of their sum, which no bound of ours can see."""
    sweep = [trial for minutes in (31, 37, 41, 47, 52, 100) for trial in trials(1, minutes, gpus=1)]
    nodes, goal = [node(max_count=2, price=1, memory=1)], Goal(deadline=154 * 60)
    assert optimum(sweep, nodes, goal) == math.inf
    with pytest.raises(PlanError, match=r"no plan was found .* raise plan\.effort"):
        make_plan(sweep, nodes, replace(goal, effort=0.2))


def test_a_long_solve_reports_its_progress():
    workload, told = workloads.mixed(100, 2, "own"), []
    make_plan(workload.trials, workload.nodes, Goal(effort=0.2), told.append)
    assert len(told) > 10
    assert told == sorted(told)
    assert told[-1] > 0.9


def test_a_plan_in_which_cpus_and_cards_interlock_is_found():
    sweep = [
        *trials(2, 30, gpus=1, cpus=1),
        *trials(3, 20, gb=6, cpus=3),
        *trials(1, 60, gb=10, cpus=4),
    ]
    problem = TrialGroups(sweep, [node(gpus=2, cpus=8)]).problem("node-hours")
    in_turn = compact(problem.groups, problem.options[0], [], problem.groups.sizes, Effort(0))
    assert in_turn.duration > HOUR
    (job,) = make_plan(sweep, [node(gpus=2, cpus=8)], Goal()).jobs
    assert (job.duration_s, {placed.trial.id for placed in job.placements}) == (
        3600,
        {t.id for t in sweep},
    )
