"""`resources: auto` measures pilots, and then packs the rest."""

import re
from dataclasses import replace

import pytest
from support.measured_sweeps import on_stand_in
from support.outcomes import outcome_of
from support.sweeps import node

from packer._model import Goal
from packer._model.units import GIB, MIB
from packer._planning import make_plan
from packer._sizing import auto
from packer._trials.expand import load_sweep


def _with(trial, **changes):
    return replace(trial, resources=replace(trial.resources, **changes))


def test_pilots_span_what_may_matter_and_the_sweep_costs_little_more_than_with_exact_sizes(project):
    """The rounds, with a model in place of the trials. ``benchmarks.measuring`` runs real ones."""
    parameters = {"width": [1, 2, 3, 4], "act": ["relu", "gelu"], "seed": list(range(25))}
    trials = load_sweep(
        project.manifest(command="t {args}", parameters=parameters, resources="auto")
    ).trials
    nodes = [node(gpus=0, cpus=32, memory=16, startup=30)]
    outcomes, hours, sizes = {}, 0, []
    while todo := [trial for trial in trials if trial.id not in outcomes]:
        stage = auto.size_trials(trials, todo, outcomes, nodes)
        sizes.append(len(stage.trials))
        for trial in stage.trials:
            width = trial.data["width"]
            assert (
                stage.are_pilots or width * 900 * MIB <= trial.resources.memory <= width * 980 * MIB
            )
            usage = {"memory": width * 900 * MIB, "cpu_s": 300 * width}
            outcomes[trial.id] = outcome_of(
                {"state": "succeeded", "duration_s": 300 * width, "usage": usage}, {}
            )
        real = [_with(t, time=300 * t.data["width"]) for t in stage.trials]
        hours += make_plan(real, nodes, Goal(effort=0.2)).node_hours
    exact = [
        _with(t, time=300 * t.data["width"], memory=t.data["width"] * 900 * MIB) for t in trials
    ]
    assert sizes == [3, 197]
    assert hours <= 1.15 * make_plan(exact, nodes, Goal(effort=0.2)).node_hours


@pytest.mark.parametrize("container", [False, True])
@pytest.mark.slow_for("False")
def test_auto_measures_then_packs_and_the_dry_run_says_which(project, container):
    project.script("""
        held = bytearray(b"x") * (int(args[0]) << 20)
        Context(40 * int(args[0])).work(1.5)
    """)
    project.manifest(
        command="python3 train.py {x} {seed}",
        parameters={"x": [25, 50, 100], "seed": [0, 1]},
        resources="auto",
        nodes={"n": project.node(gpus=2, gpu_memory="16GB", memory="8GB")},
    )
    project.fake_gpus(*[{"total": 16384, "container": container}] * 2)
    review = project.call("sweeppack", "plan")
    assert (
        "Not measured yet: cpus, gpu_memory, memory, time. This plan is for 2 pilots that span x"
        in review
    )
    assert "Measured on 2 trials, with a 5% margin" in project.run()
    assert len(project.ran()) == 6
    given = project.status(x=50, seed=1)["resources"]
    assert 2000 * MIB <= given["gpu_memory"] <= 2200 * MIB
    assert 50 * MIB <= given["memory"] <= GIB / 10
    assert project.status(x=100, seed=0)["usage"]["gpu_memory"] == 4000 * MIB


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
