"""One trial alone gives the load by which the others are packed, and a forecast."""

import json
import math
import re

import pytest
from support.gpu import curves
from support.outcomes import outcome_of

from packer._backends import BACKENDS
from packer._backends.slurm.sbatch import time_limit
from packer._driver.round import preview
from packer._driver.state import SweepState
from packer._model.units import MIB
from packer._planning.verify import violations
from packer._protocol.codec import to_json
from packer._sizing.time_alone import TimesAlone
from packer._trials.expand import load_sweep

MODELS = ["mlp", "resnet18", "transformer-10m", "transformer-160m"]
NODE = {"gpus": 1, "gpu_memory": "80GB", "cpus": 16, "startup": "1s", "slurm": {}}
_START_UP = 5


def sweep_of(project, trials, *, resources="auto", node=None, **keys):
    rows = [{"model": model, "seed": seed} for model, n in trials.items() for seed in range(n + 1)]
    nodes = {"n": NODE | (node or {})}
    return load_sweep(
        project.manifest(command="t {args}", trials=rows, resources=resources, nodes=nodes, **keys)
    )


def outcome(model, seconds, *, mps=True, has_sm=True, crowd=1):
    use, sm, watts = curves.readings([curves.MODELS[model]] * crowd, mps)
    usage = {"cpu_s": seconds, "cpu_wait_s": 0, "memory": 900 * MIB, "per_gpu": crowd}
    usage |= {"gpu_memory": 1100 * MIB, "gpu_seen_s": seconds, "gpu_start_s": _START_UP}
    usage |= {"gpu_use": use, "gpu_watts": watts} | ({"sm_activity": sm} if has_sm else {})
    status = {"state": "succeeded", "duration_s": seconds, "usage": usage, "node": "n"}
    return outcome_of(status | {"gpu_sharing": "mps" if mps else "time-sliced"}, {})


def plan_on_slurm(sweep, outcomes):
    return preview(SweepState(sweep, outcomes=outcomes), BACKENDS["slurm"]).plan


def plan_after_pilots(sweep, seconds=60, **keys):
    pilots = [trial for trial in sweep.trials if trial.data["seed"] == 0]
    outcomes = {trial.id: outcome(trial.data["model"], seconds, **keys) for trial in pilots}
    return plan_on_slurm(sweep, outcomes)


def most_at_once(plan):
    return max(round(job.peak().cpus) for job in plan.jobs)


def seconds_on_the_curve(model, trials, at_once, mps, seconds=60):
    """Of like trials that run in waves on one card."""
    waves = [min(at_once, trials - done) for done in range(0, trials, at_once)]
    speeds = [curves.speed([curves.MODELS[model]] * wave, mps) for wave in waves]
    return 1 + sum(_START_UP + (seconds - _START_UP) / speed for speed in speeds)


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
    slowed = _START_UP + 55 / curves.speed([curves.MODELS[model]] * crowd, mps=True)
    outcomes = {t.id: outcome(model, slowed, crowd=crowd) for t in sweep.trials[1:5]}
    outcomes[sweep.trials[0].id] = outcome(model, 60)
    assert most_at_once(plan_on_slurm(sweep, outcomes)) == at_once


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


def test_sharing_leaves_time_for_the_startup_before_the_deadline(project):
    sweep = sweep_of(project, {"resnet18": 16}, node={"startup": "5m"}, plan={"deadline": "10m"})
    assert plan_after_pilots(sweep, 280).makespan_s <= 600


def test_the_earliest_finish_is_not_delayed_by_sharing(project):
    sweep = sweep_of(project, {"resnet18": 16}, plan={"minimize": "time"})
    assert plan_after_pilots(sweep, 280).makespan_s < 1.1 * 280


def plan_after(project, usage, resources, **status):
    """Plan eight more trials after one that took an hour."""
    sweep = sweep_of(project, {"mlp": 8}, resources=resources)
    status |= {"state": "succeeded", "duration_s": 3600, "usage": usage, "resources": resources}
    return plan_on_slurm(sweep, {sweep.trials[0].id: outcome_of(status, {})})


def test_without_readings_of_the_gpu_a_slice_takes_the_time_that_was_seen(project):
    resources = {"gpu_memory": "2GB", "time": "1m"}
    plan = plan_after(project, {"cpu_s": 9, "cpu_wait_s": 0}, resources, gpu_sharing="mps")
    assert not plan.is_forecast
    assert plan.makespan_s == pytest.approx(3600, rel=0.15)


def test_a_trial_that_may_have_waited_for_cores_gives_no_forecast(project):
    assert not plan_after(project, {"cpu_s": 900}, {"cpus": 0.25}).is_forecast
    assert plan_after(project, {"cpu_s": 900}, {"cpus": 1}).is_forecast


def test_a_trial_that_never_tried_mps_gives_slices_no_forecast(project):
    usage = to_json(outcome("mlp", 3600).usage)
    assert not plan_after(project, usage, {"gpu_memory": "2GB"}).is_forecast
    assert plan_after(project, usage, {"gpu_memory": "2GB"}, gpu_sharing="mps").is_forecast


def test_a_reference_that_is_longer_than_the_slowed_trials_is_not_their_time_alone(project):
    sweep = load_sweep(project.manifest(parameters={"x": [1, 2, 3]}, resources={"gpus": 0}))
    first, *others = sweep.trials

    def times_alone(slowed):
        outcomes = {trial.id: outcome("mlp", slowed, crowd=2) for trial in others}
        outcomes[first.id] = outcome("mlp", 60)
        return list(TimesAlone(sweep.trials, outcomes, sweep.nodes).times_alone().values())

    assert (times_alone(90), times_alone(20)) == ([60, 60], [])


def on_stand_in(project, model, trials, seconds, resources="auto", **keys):
    project.script(f"Context(1000, {model!r}).work({seconds})")
    project.manifest(
        command="python3 -S train.py {seed}",
        parameters={"seed": list(range(trials))},
        resources=resources,
        nodes={"n": project.node(gpus=1, gpu_memory="32GB", cpus=32, startup="0.1s")},
    )
    return project.fake_gpus({"total": 32768}, **keys)


@pytest.mark.parametrize("nvml", [True, False], ids=["nvml", "nvidia-smi"])
def test_the_review_gives_a_range_until_one_trial_has_run(project, nvml):
    resources = {"gpu_memory": "1GB", "time": "1m"}
    on_stand_in(project, "transformer-160m", 17, 3, resources, nvml=nvml)
    before = project.call("sweeppack", "plan")
    assert re.search(r"This plan \(a guess\) .* proven optimal", before)
    assert "1.0x to 17.0x" in before and "run --first 1" in before
    project.call("sweeppack", "run", "--first", "1")
    after = project.call("sweeppack", "plan")
    assert "of a GPU's compute (MPS)" in after and "This plan (forecast)" in after
    assert "guess" not in after and "x to " not in after
    plan = json.loads(project.call("sweeppack", "plan", "--json"))
    assert 1.2 < plan["baselines"]["trial_per_gpu"] / plan["node_hours"] < 2.5


def test_auto_takes_one_pilot_and_one_more_round(project):
    gpus = on_stand_in(project, "transformer-10m", 25, 2)
    output = project.run()
    assert "Round 2" in output and "Round 3" not in output
    assert 14 <= int(re.search(r"(\d+)% of a GPU's compute \(MPS\)", output)[1]) <= 21
    assert gpus.most_at_once >= 5
    usage = project.status(seed=0)["usage"]
    assert usage["gpu_memory"] == 1000 * MIB
    assert (usage["gpu_use"], usage["gpu_watts"]) == pytest.approx((28, 202), rel=0.2)
    assert usage["sm_activity"] == pytest.approx(16.3, rel=0.2)


def test_the_runner_backs_off_where_sharing_loses(project):
    on_stand_in(project, "loses", 7, 3)
    assert "got less done than one alone" in project.run()
    assert project.states() == ["succeeded"] * 7
    assert sum(project.status(seed=seed)["usage"]["per_gpu"] < 1.1 for seed in range(7)) >= 5


def test_the_runner_adds_trials_where_the_pilot_overstated_their_load(project):
    gpus = on_stand_in(project, "overlaps", 40, 1.5, {"gpu_memory": "auto", "time": "auto"})
    project.run()
    events = next(project.results.glob(".sweeppack/jobs/*-2-1/job.json"))
    booked = json.loads(events.read_text())["trials"][0]["compute"]
    assert gpus.most_at_once > 1.4 / booked


def test_a_brief_peak_of_an_mps_client_among_others_is_recorded(project):
    project.script("""
        gpu = Context(300)
        gpu.work(1)
        gpu.allocate(900)
        gpu.work(1)
        gpu.allocate(300)
        gpu.work(1)
    """)
    project.manifest(
        command="python3 -S train.py {x}",
        parameters={"x": list(range(8))},
        resources={"gpu_memory": "1GB", "time": "1m"},
        nodes={"n": project.node(gpus=1, gpu_memory="16GB")},
    )
    project.fake_gpus({"total": 16384})
    assert "container" not in project.run()
    assert {project.status(x=x)["usage"]["gpu_memory"] for x in range(8)} == {900 * MIB}
