"""TPE, early stopping and the budget."""

import json
import math
from collections import Counter

import pytest
from support.outcomes import outcome_of
from support.tools import wait_for

from packer._protocol.spec import EarlyStopping
from packer._results import best_of
from packer._runner.metrics.policies import Policy, Reports
from packer._trials.expand import load_sweep

SCORE = {"metric": "score", "goal": "maximize"}


@pytest.mark.slow_for("slurm", "azureml")
def test_a_search_killed_mid_round_ends_with_exactly_count_trials(anywhere):
    anywhere.script("""
        if len(list(Path(os.environ["DIARY"]).glob("*.json"))) > 8:
            gate()
        print("score:", -abs(float(args[0]) - 0.3))
    """)
    anywhere.manifest(
        parameters={"x": {"uniform": [0, 1]}},
        sampling={"method": "tpe", "count": 10, "seed": 1},
        objective=SCORE,
        nodes={"n": anywhere.node(cpus=4)},
    )
    if anywhere.profile == "local":
        review = anywhere.run("--dryrun")
        assert "4 trials (of 10)" in review
        assert "about 3 rounds" in review
        assert not anywhere.results.exists()
    run = anywhere.launch()
    wait_for(lambda: len(anywhere.notes()) == 8, "the second round")
    run.kill()
    anywhere.open_gate()
    anywhere.run()
    assert len(anywhere.ran()) == len(set(anywhere.ran())) == 10
    assert anywhere.states() == ["succeeded"] * 10


def test_a_search_copes_with_failures_and_ends_when_its_space_is_used_up(project):
    project.script("print('score:', args[0]); sys.exit(args == ['2'])")
    project.manifest(
        parameters={"x": {"randint": [1, 5]}},
        exclude=[{"x": 4}],
        sampling={"method": "tpe", "count": 9},
        objective=SCORE,
    )
    assert "Best: score 5" in project.run(code=1)
    assert project.ran() == ["1", "2", "3", "5"]


def _stopped(settings, curves, maximize=True):
    """Which of these would be stopped at their last report."""
    policy = Policy(EarlyStopping(**settings), maximize)
    records = [Reports(policy) for _ in curves]
    for record, curve in zip(records, curves, strict=True):
        for value in curve:
            record.add(value)
    return [
        number
        for number, own in enumerate(records)
        if own.latest
        and policy.should_stop(
            own.scores[own.latest],
            [r.scores[own.latest] for r in records if r is not own and own.latest in r.scores],
        )
    ]


@pytest.mark.parametrize(
    ("settings", "curves", "expected"),
    [
        ({"policy": "bandit", "slack_factor": 0.2}, [[0.8], [0.67], [0.66], [0.7, 0.1]], [2]),
        ({"policy": "bandit", "slack_amount": 0.2}, [[0.8], [0.61], [0.59], [math.nan]], [2, 3]),
        ({"policy": "median"}, [[0, 1], [0.4, 0.4], [0.1, 0.3], [0.45, 0], [0.6, 0.6]], [2]),
        ({"policy": "median", "delay": 2}, [[1], [2], [3]], []),
        ({"policy": "median", "interval": 2}, [[1, 1, 9], [2, 2, 0], [3, 3, 0]], [0]),
        ({"policy": "truncation", "percent": 40}, [[9, 1], [2, 2], [3, 3], [4, 4], [0, 5]], [0, 1]),
        ({"policy": "halving", "delay": 2}, [[0, n] for n in range(6)], [0, 1, 2, 3]),
    ],
)
def test_each_policy_has_its_documented_meaning(settings, curves, expected):
    assert _stopped(settings, curves) == expected


def test_a_loss_is_judged_the_other_way_round():
    assert _stopped(
        {"policy": "bandit", "slack_factor": 0.2}, [[1], [1.19], [1.21]], maximize=False
    ) == [2]


@pytest.mark.parametrize("where", ["project", "on_slurm"])
@pytest.mark.slow_for("project")
def test_a_poor_trial_is_stopped_by_what_another_job_reports_and_keeps_its_files(request, where):
    project = request.getfixturevalue(where)
    project.script("""
        Path("model").write_text("so far")
        if args == ["9"]:
            print("score: 9")
        else:
            Path("metrics.json").write_text('{"score": [1]}')
            gate("never")
    """)
    project.manifest(
        parameters={"x": [1, 9]},
        objective=SCORE,
        early_stopping={"policy": "bandit", "slack_factor": 0.1},
        nodes={"n": project.node(cpus=1, max_count=2)},
    )
    assert "2 trials in 2 jobs" in project.run()
    assert project.states() == ["succeeded", "stopped"]
    assert (project.status(x=1)["exit_code"], (project.folder(x=1) / "model").read_text()) == (
        143,
        "so far",
    )


@pytest.mark.slow
def test_on_azureml_a_trial_that_logs_to_mlflow_is_stopped(on_azureml):
    on_azureml.azure.track()
    on_azureml.script("""
        import mlflow
        mlflow.log_metric("score", float(args[0]))
        if args == ["1"]:
            gate("never")
    """)
    on_azureml.manifest(
        parameters={"x": [1, 9]},
        objective=SCORE,
        early_stopping={"policy": "bandit", "slack_amount": 1},
    )
    on_azureml.run()
    assert on_azureml.states() == ["succeeded", "stopped"]


def test_no_job_starts_that_would_pass_the_budget(project):
    project.script("time.sleep(1.5)")
    node = project.node(cpus=1, max_time="0.5s", price=3600)
    project.manifest(
        parameters={"x": [1, 2, 3, 4]},
        resources={"time": "0.5s"},
        nodes={"n": node},
        plan={"budget": 3},
    )
    assert "would pass the budget of 3" in project.run(code=1)
    assert Counter(project.states())["pending"] >= 2
    assert json.loads(project.call("sweeppack", "status", "--json"))["node_hours_used"] > 1.5 / 3600


@pytest.mark.parametrize(("take", "first"), [("last", 2), ("best", 1)])
def test_a_stopped_trial_competes_with_its_best_value_only(project, take, first):
    sweep = load_sweep(project.manifest(parameters={"x": [1, 2]}, objective=SCORE | {"take": take}))
    stopped = outcome_of({"state": "stopped", "ranges": {"score": [0.6, 0.9]}}, {"score": 0.6})
    steady = outcome_of({"state": "succeeded"}, {"score": 0.5})
    outcomes = {sweep.trials[0].id: stopped, sweep.trials[1].id: steady}
    assert best_of(sweep, outcomes).trial.data == {"x": first}
