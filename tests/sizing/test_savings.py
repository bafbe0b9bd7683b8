"""A saving rests on what trials take alone."""

import json
import os

import pytest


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
