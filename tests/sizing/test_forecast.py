"""One trial alone gives a forecast of the others' node-hours."""

import math

import pytest
from support.gpu import curves
from support.measured_sweeps import (
    MODELS,
    NODE,
    most_at_once,
    outcome,
    plan_after_pilots,
    plan_on_slurm,
    seconds_on_the_curve,
    sweep_of,
)
from support.outcomes import outcome_of

from packer._backends.slurm.sbatch import time_limit
from packer._planning.verify import violations
from packer._protocol.codec import to_json
from packer._trials.expand import load_sweep


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("trials", [17, 100])
@pytest.mark.parametrize(("mps", "has_sm"), [(True, True), (True, False), (False, True)])
def test_one_pilot_gives_a_near_best_packing_and_its_node_hours(
    project, model, trials, mps, has_sm
):
    plan = plan_after_pilots(sweep_of(project, {model: trials}), mps=mps, has_sm=has_sm)
    real = seconds_on_the_curve(model, trials, most_at_once(plan), mps)
    best = min(seconds_on_the_curve(model, trials, n, mps) for n in range(1, 17))
    assert real <= best / 0.9
    assert plan.node_hours * 3600 == pytest.approx(real, rel=0.2 if has_sm else 0.25)
    alone = plan.baselines["trial_per_gpu"].node_hours * 3600
    assert alone == pytest.approx(1 + trials * 60)


def test_a_mix_is_packed_by_each_models_load_and_its_forecast_is_a_valid_plan(project):
    plan = plan_after_pilots(sweep_of(project, dict.fromkeys(MODELS, 12), node={"gpus": 2}))
    trials = [placed.trial for job in plan.jobs for placed in job.placements]
    assert list(violations(plan, trials)) == []
    booked = {trial.data["model"]: trial.resources.compute for trial in trials}
    assert sorted(booked, key=booked.get) == MODELS
    work = sum(12 * 55 / curves.MODELS[model].mps for model in MODELS) / 2
    assert plan.node_hours * 3600 == pytest.approx(work, rel=0.2)


def test_one_long_trial_is_not_forecast_as_if_the_card_stayed_full(project):
    rows = [{"model": "long", "seed": seed} for seed in range(2)]
    rows += [{"model": "short", "seed": seed} for seed in range(6)]
    sweep = load_sweep(
        project.manifest(command="t {args}", trials=rows, resources="auto", nodes={"n": NODE})
    )
    seconds = {"long": 1000, "short": 30}
    pilots = [trial for trial in sweep.trials if trial.data["seed"] == 0]
    outcomes = {t.id: outcome("transformer-160m", seconds[t.data["model"]]) for t in pilots}
    assert 1000 < plan_on_slurm(sweep, outcomes).node_hours * 3600 < 1150


def test_with_declared_resources_the_time_limit_allows_for_the_slowdown(project):
    resources = {"gpu_memory": "2GB", "time": "1h"}
    plan = plan_after_pilots(sweep_of(project, {"resnet18": 16}, resources=resources), 3600)
    (job,) = plan.jobs
    assert job.duration_s == pytest.approx(16 * 3600 / 8.5, rel=0.15)
    assert time_limit(job) * 60 > 1.3 * job.duration_s


def test_one_quick_trial_does_not_cost_the_others_their_declared_time(project):
    sweep = sweep_of(project, {"mlp": 4}, resources={"gpu_memory": "2GB", "time": "1h"})
    (job,) = plan_after_pilots(sweep, 60).jobs
    assert job.duration_s < 70
    assert time_limit(job) > 60
    (job,) = plan_after_pilots(sweep_of(project, {"mlp": 4}, resources={"gpu_memory": "2GB"})).jobs
    assert time_limit(job) is None, "with no time declared, the partition's limit stays"


def test_trials_that_share_cores_are_forecast_to_slow_each_other(project):
    sweep = sweep_of(project, {"mlp": 64}, resources={"cpus": 0.25, "time": "1m"})
    pilot = outcome("mlp", 60)
    pilot = outcome_of(to_json(pilot.status) | {"usage": {"cpu_s": 60, "cpu_wait_s": 0}})
    plan = plan_on_slurm(sweep, {sweep.trials[0].id: pilot})
    assert math.isclose(plan.node_hours * 3600, 1 + 64 * 60 / 16, rel_tol=0.01)


def test_a_sweep_without_gpus_is_its_own_trial_per_gpu(project):
    sweep = sweep_of(project, {"mlp": 64}, resources={"cpus": 0.25, "time": "1m"})
    plan = plan_after_pilots(sweep)
    assert plan.baselines["trial_per_gpu"].node_hours == plan.node_hours


def test_a_slurm_job_is_forecast_on_the_cores_that_it_asks_for(project):
    resources = {"gpu_memory": "2GB", "cpus": 0.25, "time": "1h"}
    (job,) = plan_after_pilots(sweep_of(project, {"mlp": 16}, resources=resources), 3600).jobs
    assert job.duration_s == pytest.approx(16 * 3600 / math.ceil(job.peak().cpus), rel=0.05)
