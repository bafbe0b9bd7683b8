"""Each objective, the deadline, the budget and slack shape the plan as they say."""

import math
from dataclasses import replace

import pytest
from support.sweeps import node, trials

from packer._model import Goal, PlanError
from packer._planning import make_plan
from planning.brute_force import optimum


def test_each_trial_goes_where_it_is_cheapest():
    nodes = [node("cpu", gpus=0, cpus=4, price=1), node("gpu", cpus=4, price=10)]
    plan = make_plan(trials(4, 60, gb=4) + trials(4, 60), nodes, Goal("cost"))
    assert (plan.cost, {job.node.name for job in plan.jobs}) == (11, {"cpu", "gpu"})


def test_max_time_max_count_and_the_deadline_shape_the_jobs():
    sweep, kind = trials(12, gpus=1), node(startup=300, max_time=2100, max_count=2)
    plan = make_plan(sweep, [kind], Goal())
    assert [(job.start_s, job.duration_s) for job in plan.jobs] == [(0, 2100)] * 2 + [
        (2100, 2100)
    ] * 2
    assert len(make_plan(sweep, [replace(kind, max_count=None)], Goal(deadline=1500)).jobs) == 6
    with pytest.raises(PlanError, match="a deadline of 1h10m works"):
        make_plan(sweep, [kind], Goal(deadline=3600))


def test_slack_buys_an_earlier_finish():
    sweep, nodes = trials(24, 60, gpus=1), [node(startup=360)]
    assert make_plan(sweep, nodes, Goal()).makespan_s == 24 * 3600 + 360
    plan = make_plan(sweep, nodes, Goal(slack=0.021))
    assert (len(plan.jobs), plan.makespan_s, plan.optimal) == (6, 4 * 3600 + 360, False)


def test_the_fastest_plan_keeps_the_budget():
    sweep, nodes = trials(24, 60, gpus=1), [node(startup=360, price=10)]
    plan = make_plan(sweep, nodes, Goal("time", budget=244))
    assert (plan.makespan_s, plan.cost, plan.optimal) == (6 * 3600 + 360, 244, True)


def test_gpu_hours_rent_no_idle_gpu():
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
