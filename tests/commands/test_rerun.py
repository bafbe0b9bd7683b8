"""`rerun` runs chosen trials again, and keeps their earlier results."""

import json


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
