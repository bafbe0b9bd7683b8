"""The budget holds while the sweep runs."""

import json
from collections import Counter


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
