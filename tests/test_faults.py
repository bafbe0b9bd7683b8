"""What clusters and people do to a running sweep."""

import contextlib
import json
import os
import random
import shutil
import signal
import time
from collections import Counter

import psutil
import pytest
from support.tools import wait_for

KILLS = int(os.environ.get("FAULT_KILLS", 4))
RESUMES = """
    import signal
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    if args == ["slow"] and not Path("checkpoint").exists():
        Path("checkpoint").write_text("half")
        print("first life")
        note("waiting")
        gate()
"""


def test_kills_at_random_moments_lose_nothing_and_repeat_nothing(project):
    """The long form: FAULT_KILLS=50."""
    rng, count, kills = random.Random(1), 0, 0
    project.script("""
        Path("model").write_text(args[0] * 1000)
        time.sleep(0.1)
        print("score:", args[0])
    """)
    finished_at = {}

    def note_finished():
        for status in project.results.glob("trials/*/status.json"):
            with contextlib.suppress(FileNotFoundError):
                if json.loads(status.read_text())["state"] == "succeeded":
                    finished_at.setdefault(status.parent.name, time.time())

    while kills < KILLS:
        count += 16
        project.manifest(parameters={"x": list(range(count))}, nodes={"n": project.node(cpus=2)})
        run = project.launch()
        wait_for(project.runners, "a runner")
        for _ in range(2):
            time.sleep(rng.uniform(0, 0.5))
            runners, target = project.runners(), ("driver", "runner", "trial")[kills % 3]
            trials = [p for p in project.processes() if p not in runners]
            victims = {
                "driver": [run] if run.poll() is None else [],
                "runner": runners,
                "trial": trials,
            }[target]
            for victim in rng.sample(victims, rng.randint(1, len(victims))) if victims else ():
                with contextlib.suppress(psutil.NoSuchProcess):
                    victim.kill()
            kills += bool(victims)
            note_finished()
        project.finish(run, None)
        for _ in range(2):  # A trial that was killed under a killed driver fails in the first.
            note_finished()
            if run.returncode:
                project.finish(run := project.launch(), None)
        assert project.states() == ["succeeded"] * count
        assert not project.processes()
    for row in project.summary():
        folder = project.results / "trials" / row["id"]
        assert (row["score"], (folder / "model").read_text()) == (row["x"], row["x"] * 1000)
    assert not [
        note for note in project.notes() if note["time"] > finished_at.get(note["id"], 1e18)
    ]


@pytest.mark.parametrize(
    "fault", ["scancel", "requeue", "time limit", "killed driver", "no controller"]
)
@pytest.mark.slow_for("no controller")
def test_a_slurm_sweep_is_completed_and_no_finished_trial_runs_again(on_slurm, fault):
    """Reports 13 and 14: this cluster has no accounting, and the script exits with 0 on TERM."""
    cluster = on_slurm.cluster
    on_slurm.script(RESUMES)
    on_slurm.manifest(parameters={"x": ["quick", "slow"]})
    run = on_slurm.launch()
    wait_for(
        lambda: on_slurm.notes("waiting") and (on_slurm.folder(x="quick") / "status.json").exists(),
        "trials",
    )
    (job,) = cluster.live()
    if fault == "scancel":
        cluster.ask("scancel", job)
    elif fault == "requeue":
        cluster.ask("scontrol", "requeue", job)
    elif fault == "time limit":
        cluster.ask("scontrol", "update", f"JobId={job}", "EndTime=now+2seconds")
    elif fault == "killed driver":
        run.kill()
        run = on_slurm.launch()
        wait_for(lambda: "Taking over" in run.log.read_text(), "the second driver")
        assert "already being run by process" in on_slurm.run(code=2)
        on_slurm.open_gate()
    else:
        cluster.stop("controller")
        on_slurm.open_gate()
        try:
            wait_for(lambda: "trying again" in run.log.read_text(), "the driver to notice")
        finally:
            cluster.start_controller()
    output = on_slurm.finish(run)
    cut = fault in ("scancel", "requeue", "time limit")
    assert Counter(on_slurm.ran()) == {"quick": 1, "slow": 1 + cut}
    assert on_slurm.states() == ["succeeded"] * 2
    assert len(cluster.records(on_slurm.root)) == 1 + (cut and fault != "requeue")
    assert ("TIMEOUT" in output) == (fault == "time limit")
    if cut:
        assert (on_slurm.folder(x="slow") / "attempts/1/stdout.log").read_text() == "first life\n"


def test_a_job_that_slurm_refuses_for_now_is_submitted_later(on_slurm):
    real = shutil.which("sbatch")
    refusal = "echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1"
    on_slurm.tool(
        "sbatch",
        f'#!/bin/sh\n[ "$(echo >> $0.calls; wc -l < $0.calls)" -gt 2 ] || {{ {refusal}; }}\nexec {real} "$@"',
    )
    on_slurm.script()
    on_slurm.manifest(parameters={"x": 1})
    assert "QOSMaxSubmitJobPerUserLimit" in on_slurm.run()
    assert on_slurm.ran() == ["1"]


@pytest.mark.parametrize("how", ["ctrl-c", "cancel"])
@pytest.mark.parametrize("where", ["project", "on_slurm"])
@pytest.mark.slow_for("project-ctrl", "slurm-cancel")
def test_stopping_leaves_no_job_or_process(request, where, how):
    project = request.getfixturevalue(where)
    project.script(RESUMES)
    project.manifest(parameters={"x": "slow"})
    run = project.launch()
    wait_for(lambda: project.notes("waiting"), "the trial")
    if how == "cancel":
        project.call("sweeppack", "cancel")
    else:
        os.killpg(run.pid, signal.SIGINT)
    project.finish(run, None)
    assert run.returncode
    assert not project.processes()
    assert not (project.folder(x="slow") / "status.json").exists()


def test_what_cannot_end_before_the_limit_goes_to_a_round_with_learned_times(project):
    project.script("time.sleep(1.2)")
    project.manifest(
        parameters={"x": [1, 2, 3]},
        resources={"time": "0.5s"},
        nodes={"n": project.node(cpus=1, max_time="2s", startup="0.1s")},
    )
    output = project.run()
    assert "had no time left for 2 trials" in output
    assert "Round 2, s: 2 trials (of 3) in 2 jobs" in output
    assert project.ran() == ["1", "2", "3"]


def test_a_trial_under_which_every_job_dies_is_given_up(project):
    project.script("os.kill(os.getppid(), 9); gate()")
    project.manifest(command=["python3", "train.py", "{x}"], parameters={"x": 1})
    assert "Failed (lost: 5 jobs ended while it ran" in project.run(code=1)
    assert (project.status(x=1)["attempts"], len(project.ran())) == (5, 5)


def test_retries_are_further_attempts_and_max_failures_stops_the_sweep(project):
    project.script("sys.exit(3)")
    project.manifest(
        parameters={"x": list(range(9))},
        retries=1,
        max_failures=2,
        nodes={"n": project.node(cpus=1, startup="1s")},
    )
    assert "max_failures (2) was reached" in project.run(code=1)
    assert sorted(Counter(project.ran()).values()) == [2, 2]


@pytest.mark.parametrize(("max_time", "most"), [(None, 10), ("3m", 30)])
def test_a_script_that_always_fails_at_once_stops_the_sweep_and_shows_its_error(
    project, max_time, most
):
    project.script("import no_such_module")
    node = project.node(cpus=2, startup="1s") | ({"max_time": max_time} if max_time else {})
    project.manifest(parameters={"x": list(range(100))}, nodes={"n": node})
    output = project.run(code=1)
    assert "trials all failed at once" in output
    assert "No module named 'no_such_module'" in output
    assert len(project.ran()) <= most


def test_a_full_disk_stops_the_sweep_and_costs_no_result(project):
    project.script("""
        if args == ["2"] and not Path(os.environ["DIARY"], "room").exists():
            Path("model").touch()
            Path("../.ended.json.partial").symlink_to("/dev/full")
    """)
    project.manifest(parameters={"x": [1, 2]})
    assert "No space left on device" in project.run(code=1)
    assert sorted(project.states()) == ["pending", "succeeded"]
    project.open_gate("room")
    for link in project.results.glob(".sweeppack/work/*/.ended.json.partial"):
        link.unlink()
    project.run()
    assert project.ran() == ["1", "2", "2"]


def run_with_a_bug(project, bug, code):
    """Run the sweep with a line of Python planted in the runner that its jobs get."""
    project.write(
        "buggy.py",
        f"""
        from packer._cli import main
        from packer._driver import runner_zip
        runner_zip._MAIN = {bug!r} + chr(10) + runner_zip._MAIN
        main()
        """,
    )
    return project.call("python3", "buggy.py", "run", code=code)


def test_a_bug_in_the_runner_fails_the_trial_once_and_keeps_its_files(project):
    project.script("Path('model').touch(); print('score:', args[0])")
    project.manifest(parameters={"x": [1, 13]}, retries=2)
    bug = "from packer._runner.metrics import parse; parse._number = lambda t: 1 / (int(t) - 13)"
    output = run_with_a_bug(project, bug, code=1)
    assert "Failed (runner-error: a bug in sweeppack" in output and "ZeroDivisionError" in output
    assert (project.ran(), project.states()) == (["1", "13"], ["succeeded", "failed"])
    assert (project.folder(x=13) / "model").exists()


def test_a_bug_that_ends_early_stopping_is_told_and_costs_no_trial(project):
    project.script("print('score: 1')")
    objective = {"metric": "score", "goal": "maximize"}
    project.manifest(parameters={"x": 1}, objective=objective, early_stopping={"policy": "median"})
    bug = "from packer._runner.metrics.early_stopping import EarlyStopper as E; E._judge_forever = lambda _: 1 / 0"
    assert "has ended early stopping" in run_with_a_bug(project, bug, code=0)
    assert project.states() == ["succeeded"]
