"""``sweeppack plan --model`` writes an ILP whose optimum is the plan's value."""

import json

import pytest
from planning.exported import optimum_of
from support.sweeps import node, trials

from packer._commands.plan import write_model
from packer._model import Alone, Goal, InputError, Plan
from packer._planning import make_plan
from packer._sizing.forecast import forecast

pytestmark = pytest.mark.filterwarnings("ignore:PULP_CBC_CMD is deprecated")

NODES = {"n": {"cpus": 2, "startup": "1m", "max_time": "1h", "max_count": 2, "price": 3}}


@pytest.mark.parametrize(
    ("keys", "figure"),
    [
        ({"plan": {"minimize": "cost"}}, "cost"),
        (
            {"plan": {"minimize": "time"}, "resumable": True, "resources": {"time": "2h"}},
            "makespan_s",
        ),
    ],
    ids=["cost", "resumable"],
)
def test_the_file_solves_to_the_figure_in_the_json(project, keys, figure):
    project.script()
    project.manifest(trials=[{"x": x} for x in range(5)], nodes=NODES, **keys)
    plan = json.loads(project.call("sweeppack", "plan", "--json", "--model", "plan.mps"))
    value, variables, constraints = optimum_of(project.root / "plan.mps")
    assert value == pytest.approx(plan[figure], rel=1e-9)
    size = {"variables": variables, "constraints": constraints}
    assert plan["solver"] == {"name": "HiGHS", "status": "optimal", **size}


def test_the_review_is_still_printed(project):
    project.script()
    project.manifest(trials=[{"x": 1}], nodes=NODES)
    assert "This plan" in project.call("sweeppack", "plan", "--model", "plan.mps")
    assert optimum_of(project.root / "plan.mps")[0] == pytest.approx(2 / 60)


def test_a_forecasts_model_has_the_forecast_times(tmp_path):
    alone, nodes = Alone(time=300, cpus=1, start_up=5, load=0.5), [node(startup=60)]
    planned = make_plan(trials(9, gb=1, alone=alone, compute=0.25), nodes, Goal())
    plan = forecast(planned, nodes)
    write_model(plan, tmp_path / "plan.mps")
    assert plan.node_hours < planned.node_hours
    assert optimum_of(tmp_path / "plan.mps")[0] == pytest.approx(plan.node_hours, rel=1e-9)


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("train.py/plan.mps", "cannot write train.py/plan.mps"),
        (".", "it is a folder"),
        ("sweep.yaml", "--model names the file to write"),
    ],
)
def test_a_path_that_cannot_take_the_model_is_refused(project, path, words):
    project.script()
    manifest = project.manifest(trials=[{"x": 1}], nodes=NODES)
    before = manifest.read_text()
    assert words in project.call("sweeppack", "plan", "--json", "--model", path, code=2)
    assert manifest.read_text() == before


def test_there_is_no_model_when_nothing_is_left_to_plan(tmp_path):
    with pytest.raises(InputError, match="no trial is left to plan"):
        write_model(Plan(Goal(), ()), tmp_path / "plan.mps")
    assert not (tmp_path / "plan.mps").exists()
