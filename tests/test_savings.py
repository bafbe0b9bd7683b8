"""Savings and advice rest on what trials take alone."""

import json
import os

import pytest
from support.outcomes import outcome_of

from packer._model.units import MIB
from packer._sizing.advice import advise
from packer._trials.expand import load_sweep


def saving(project):
    return json.loads(project.call("sweeppack", "status", "--json"))["saving"]


def on_two_cores(project, *command):
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    return project.call("taskset", "--cpu-list", cores, *command)


@pytest.mark.parametrize("work", ["spins", "spins in a child", "sleeps"])
def test_trials_that_share_cores_save_only_what_they_did_not_wait_for(project, work):
    project.script(f"""
        if {work == "sleeps"}:
            time.sleep(3)
        while {work != "sleeps"} and time.process_time() < 1:
            pass
    """)
    project.manifest(
        command="python3 -S train.py {x}" + "; true" * ("child" in work),
        parameters={"x": list(range(8))},
        resources={"cpus": 0.25, "time": "1m"},
        nodes={"n": project.node(cpus=2)},
    )
    on_two_cores(project, "sweeppack", "run")
    found = saving(project)
    hours = json.loads(project.call("sweeppack", "status", "--json"))["node_hours_used"]
    # Whatever else this machine is doing, the baseline is the eight trials' own seconds.
    alone = 8 * 3 if work == "sleeps" else 8 * 1
    assert found["over_trial_per_node"] * hours * 3600 == pytest.approx(alone, rel=0.5)
    assert found["over_trial_per_gpu"] is None


def test_a_saturated_card_gives_no_saving_until_a_trial_has_run_alone(project):
    project.script("Context(1000, 'transformer-160m').work(1.5)")

    def write(seeds):
        project.manifest(
            command="python3 -S train.py {seed}",
            parameters={"seed": list(range(seeds))},
            resources={"gpu_memory": "2GB", "time": "1m"},
            nodes={"n": project.node(gpus=1, gpu_memory="16GB")},
        )

    write(6)
    project.fake_gpus({"total": 16384})
    assert "the GPU was saturated" in project.run()
    assert saving(project) == {"over_trial_per_node": None, "over_trial_per_gpu": None}
    project.call("sweeppack", "report")
    assert "No saving is given" in (project.results / "report.html").read_text()
    write(7)
    project.run()
    found = saving(project)["over_trial_per_gpu"]
    assert 0.8 < found < 2.2, "the card gives 1.5, and the slowed times would claim 5"
    project.call("sweeppack", "report")
    assert f"<b>{found:.1f}x</b>A trial per GPU" in (project.results / "report.html").read_text()


def advice(project, usage, resources, trials=32, seconds=60, **node):
    nodes = {"n": project.node(**{"gpus": 1, "gpu_memory": "80GB", "cpus": 16} | node)}
    manifest = project.manifest(
        parameters={"x": list(range(trials))}, resources=resources, nodes=nodes
    )
    sweep = load_sweep(manifest)
    status = {"state": "succeeded", "duration_s": seconds, "usage": usage, "gpu_sharing": "mps"}
    return "\n".join(
        advise(sweep, {t.id: outcome_of(status, {}) for t in sweep.trials}, sweep.nodes)
    )


_SPINS = {"cpu_s": 60, "gpu_memory": 1000 * MIB, "gpu_seen_s": 60, "gpu_use": 100, "per_gpu": 16}


def test_advice_does_not_ask_for_denser_packing_on_a_saturated_card(project):
    resources = {"gpu_memory": "4GB", "time": "1m"}
    (line,) = advice(project, _SPINS | {"sm_activity": 98}, resources).splitlines()
    assert "the GPU was saturated (98% busy with 16 trials at once)" in line
    assert "busy core spins" in line


def test_advice_does_not_take_away_a_core_that_a_trial_keeps_busy(project):
    found = advice(project, _SPINS | {"sm_activity": 40}, {"gpu_memory": "1200MB", "time": "1m"})
    assert "limited by CPUs, not by the GPU; use a node type with more" in found


def test_threads_that_wait_for_a_gpu_are_not_taken_for_the_gil(project):
    usage = _SPINS | {"sm_activity": 40, "busy_threads": 2, "top_process_share": 1}
    found = advice(project, usage, {"gpu_memory": "1200MB", "time": "1m", "cpus": 4})
    assert "used 1.0; set `cpus: 1`" in found and "GIL" not in found


def test_a_wrong_time_is_priced_without_the_startup(project):
    found = advice(project, {"cpu_s": 5}, {"time": "10m"}, 16, 5, gpus=0, startup="6m")
    assert "the estimate was 0.17 node-hours too high" in found
