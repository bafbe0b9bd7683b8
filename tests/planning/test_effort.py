"""Effort is counted, so plans repeat and progress can be told."""

import json
import subprocess
import sys

from support.tools import REPOSITORY

from benchmarks import workloads
from packer._model import Goal
from packer._planning import make_plan


def test_the_plan_is_the_same_in_any_process_order_and_load():
    code = (
        "import json, random, sys; from benchmarks.workloads import *; from packer._planning import make_plan;"
        "w = node_types(60, 3, Goal('cost', deadline=7200, effort=0.4)); random.shuffle(w.trials);"
        "print(json.dumps(make_plan(w.trials, w.nodes, w.goal).to_json('s')))"
    )
    command = {"args": [sys.executable, "-c", code], "cwd": REPOSITORY, "stdout": subprocess.PIPE}
    alone = subprocess.run(**command, check=True).stdout
    crowd = [subprocess.Popen(**command) for _ in range(3)]
    assert [process.communicate()[0] for process in crowd] == [alone] * 3
    assert json.loads(alone)["jobs"]


def test_a_long_solve_reports_its_progress():
    workload, told = workloads.mixed(100, 2, "own"), []
    make_plan(workload.trials, workload.nodes, Goal(effort=0.2), told.append)
    assert len(told) > 10
    assert told == sorted(told)
    assert told[-1] > 0.9
