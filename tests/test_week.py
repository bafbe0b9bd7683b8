"""Try one, run all, log out, fix a bug, and read the numbers."""

import csv
import json
import os
import signal

import pandas as pd
import pytest
from support.tools import wait_for

import packer

SCORE = {"metric": "score", "goal": "maximize"}


@pytest.mark.parametrize("sampling", [{"method": "grid"}, {"method": "tpe", "count": 2}])
@pytest.mark.slow_for("sampling0")
def test_the_better_mean_wins_over_the_luckiest_trial(project, sampling):
    """Report 21."""
    project.script(
        "print('score:', {'lucky': [0, 1, 8], 'steady': [4, 5, 6]}[args[0]][int(args[1])])"
    )
    project.manifest(
        command="python3 train.py {x} {seed}",
        parameters={"x": ["lucky", "steady"]},
        repeat={"seed": [0, 1, 2]},
        sampling=sampling,
        objective=SCORE,
    )
    assert "Best: score 5 with x=steady (mean of 3 of 3, spread 1)" in project.run()
    assert [row["score"] for row in project.summary()] == list("654810")
    with (project.results / "settings.csv").open() as file:
        assert next(csv.DictReader(file)) == {
            "mean": "5.0",
            "std": "1.0",
            "count": "3",
            "missing": "0",
            "x": "steady",
        }
    (project.folder(x="steady", seed=0) / "status.json").unlink()
    settings = packer.results(project.root / "sweep.yaml").settings
    assert [(row["x"], row["missing"]) for row in settings] == [("lucky", 0), ("steady", 1)]


def test_stale_rows_are_marked_and_rerun_and_the_earlier_results_stay(project):
    project.script("print('score: 1')")
    project.manifest(parameters={"x": [1, 2]})
    project.run()
    project.script("print('score: 2')")
    project.manifest(parameters={"x": [1, 2, 3]})
    assert "2 results may be stale" in project.run()
    assert {row["x"]: row["stale"] for row in project.summary()} == {
        "1": "stale",
        "2": "stale",
        "3": "",
    }
    project.call("sweeppack", "rerun", "--stale")
    assert project.ran() == ["1", "1", "2", "2", "3"]
    assert [(row["score"], row.get("stale")) for row in project.summary()] == [("2", None)] * 3
    project.call("sweeppack", "rerun", "sweep.yaml", "--where", "x=1.0")
    earlier = sorted(
        (project.results / "earlier" / project.folder(x=1).name).glob("*/metrics.json")
    )
    assert [json.loads(path.read_text()) for path in earlier] == [{"score": 1}, {"score": 2}]
    assert "did you mean 'x'?" in project.call("sweeppack", "rerun", "--where", "X=1", code=2)


def test_a_smoke_run_shows_its_output_counts_and_can_be_repeated_by_hand(project):
    project.script("print('hello', args, os.environ['NAME'], flush=True); gate()")
    project.manifest(parameters={"x": ["it's", "b"]}, env={"NAME": "n-{x}"})
    run = project.start("sweeppack", "run", "--first", "1")
    said = """hello ["it's"] n-it's"""
    wait_for(lambda: said in run.log.read_text(), "live output")
    project.open_gate()
    project.finish(run)
    project.call("sweeppack", "run")
    assert project.ran() == ["b", "it's"]
    lines = project.call(
        "sweeppack", "logs", "sweep.yaml", project.folder(x="it's").name, "--command"
    )
    assert project.call("bash", "-c", lines, cwd="/").strip() == said


def test_a_detached_sweep_outlives_its_terminal(on_slurm):
    on_slurm.script("gate()")
    on_slurm.manifest(
        parameters={"x": [1, 2]}, nodes={"n": on_slurm.node(cpus=1, max_count=1, max_time="1m")}
    )
    shell = on_slurm.start("bash", "-c", "sweeppack run --profile slurm --detach && sleep 300")
    wait_for(lambda: "Detached" in shell.log.read_text(), "the prompt")
    os.killpg(shell.pid, signal.SIGHUP)
    assert "Driven by process" in on_slurm.call("sweeppack", "status")
    on_slurm.open_gate()
    wait_for((on_slurm.results / "summary.csv").exists, "the end")
    assert on_slurm.states() == ["succeeded"] * 2


def test_take_pattern_discard_and_results_elsewhere(project):
    """Report 20."""
    project.script("""
        for value in {"a": [0.9, 0.7], "b": [0.8, 0.8], "c": [0.1]}[args[0]]:
            print(f"got it right {value} of the time")
        Path("ckpt").mkdir()
        Path("ckpt/1.pt").touch()
        Path("kept.pt").touch()
        sys.exit(args == ["c"])
    """)
    objective = SCORE | {"pattern": r"right (\S+) of"}
    keys = {
        "parameters": {"x": list("abc")},
        "discard": ["ckpt"],
        "results": str(project.home / "scratch"),
    }
    project.results = project.home / "scratch/s"
    project.manifest(objective=objective, **keys)
    assert "Best: score 0.8 with x=b" in project.run(code=1)
    assert [(project.folder(x=x) / "ckpt").exists() for x in "ac"] == [False, True]
    assert (project.folder(x="a") / "kept.pt").exists()
    found = packer.results(project.manifest(objective=objective | {"take": "best"}, **keys))
    table, series = pd.DataFrame(found), pd.DataFrame(found.series)
    assert (table.x.tolist(), table.score.tolist()) == (["a", "b", "c"], [0.9, 0.8, 0.1])
    assert series[series.id == table.id[0]].value.tolist() == [0.9, 0.7]


def test_an_objective_that_nobody_reports_is_flagged_at_the_first_result(project):
    """Report 16."""
    project.script("print('accuracy: 1'); args == ['2'] and gate()")
    project.manifest(parameters={"x": [1, 2]}, objective={"metric": "Accuracy", "goal": "maximize"})
    run = project.launch()
    wait_for(
        lambda: "(seen: accuracy); did you mean 'accuracy'?" in run.log.read_text(), "the warning"
    )
    project.open_gate()
    assert "Best" not in project.finish(run)


@pytest.mark.parametrize("where", ["on_slurm", "on_azureml"])
@pytest.mark.slow_for("azureml")
def test_a_trial_of_three_job_lengths_ends_with_the_numbers_of_an_unbroken_run(request, where):
    project = request.getfixturevalue(where)
    project.script("""
        import json, signal
        step, total = json.loads(Path("state").read_text()) if Path("state").exists() else (0, 1)
        told = []
        signal.signal(signal.SIGTERM, lambda *_: told.append(1))
        for step in range(step + 1, step + 11):
            total = (total * 31 + step) % 1009
        while step < 30 and not told:
            time.sleep(0.05)
        Path("state").write_text(json.dumps([step, total]))
        print("total:", total)
    """)
    node = project.node(max_time="14s", startup="4s")
    project.manifest(
        parameters={"x": 1},
        resources={"time": "18s"},
        resumable={"notice": "4s"},
        nodes={"n": node},
    )
    assert "1 trial in 3 jobs" in project.call("sweeppack", "plan")
    project.run()
    total = 1
    for step in range(1, 31):
        total = (total * 31 + step) % 1009
    assert (project.summary()[0]["total"], project.status(x=1)["attempts"]) == (str(total), 3)
    saving = json.loads(project.call("sweeppack", "status", "--json"))["saving"]
    assert saving["over_trial_per_node"] is None, "its last part is not its time alone"
