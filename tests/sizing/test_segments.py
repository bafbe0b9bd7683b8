"""A resumable trial runs in as many jobs as it needs."""

import json

import pytest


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
