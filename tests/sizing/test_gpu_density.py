"""As many trials share a GPU as pays, within their limits."""

import pytest
from support.gpu import curves
from support.measured_sweeps import (
    START_UP,
    most_at_once,
    outcome,
    plan_after_pilots,
    plan_on_slurm,
    sweep_of,
)


@pytest.mark.parametrize(
    "keys",
    [
        {"resources": {"gpu_memory": "auto", "time": "auto", "timeout": "130s"}},
        {"node": {"max_time": "101s"}},
        {"plan": {"deadline": "101s"}},
    ],
    ids=["timeout", "max_time", "deadline"],
)
def test_sharing_slows_no_trial_past_a_limit(project, keys):
    plan = plan_after_pilots(sweep_of(project, {"transformer-160m": 8}, **keys))
    assert max(need.time for need in plan.needs) <= 100
    assert most_at_once(plan) == 2


@pytest.mark.parametrize(("model", "at_once"), [("loses", 1), ("overlaps", 16)])
def test_trials_that_shared_a_card_correct_the_next_plan(project, model, at_once):
    sweep = sweep_of(project, {model: 100})
    crowd = 6 if model == "loses" else 14
    slowed = START_UP + 55 / curves.speed([curves.MODELS[model]] * crowd, mps=True)
    outcomes = {t.id: outcome(model, slowed, crowd=crowd) for t in sweep.trials[1:5]}
    outcomes[sweep.trials[0].id] = outcome(model, 60)
    assert most_at_once(plan_on_slurm(sweep, outcomes)) == at_once


def test_sharing_leaves_time_for_the_startup_before_the_deadline(project):
    sweep = sweep_of(project, {"resnet18": 16}, node={"startup": "5m"}, plan={"deadline": "10m"})
    assert plan_after_pilots(sweep, 280).makespan_s <= 600


def test_the_earliest_finish_is_not_delayed_by_sharing(project):
    sweep = sweep_of(project, {"resnet18": 16}, plan={"minimize": "time"})
    assert plan_after_pilots(sweep, 280).makespan_s < 1.1 * 280
