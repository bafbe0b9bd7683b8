"""`status` and `logs` work from any terminal."""

import json

import pytest
from support.tools import wait_for


@pytest.mark.slow_for("slurm")
def test_status_and_logs_work_from_another_terminal_with_or_without_a_driver(anywhere):
    anywhere.script("""
        print("score:", args[0])
        if args == ["2"]:
            gate()
            print("the end", file=sys.stderr)
        sys.exit(args == ["3"])
    """)
    anywhere.manifest(
        parameters={"x": [1, 2, 3]}, objective={"metric": "score", "goal": "maximize"}
    )
    run = anywhere.launch()
    wait_for(lambda: len(list(anywhere.results.glob("trials/*/status.json"))) == 2, "two results")
    status = json.loads(anywhere.call("sweeppack", "status", "--json"))
    assert [status[key] for key in ("done", "running", "waiting", "failed")] == [1, 1, 0, 1]
    assert (status["best"]["params"], status["node_hours_planned"]) == (
        {"x": 1},
        pytest.approx(1 / 60, abs=1e-5),
    )
    assert status["node_hours_used"] > 0 <= status["time_left_s"]
    run.kill()
    follower = anywhere.start(
        "sweeppack", "logs", "sweep.yaml", anywhere.folder(x=2).name[:6], "-f"
    )
    anywhere.open_gate()
    assert anywhere.finish(follower) == "score: 2\nthe end\n"
    assert "2 of 3 done, 0 running" in anywhere.call("sweeppack", "status")
