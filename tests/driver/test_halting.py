"""A sweep stops early when it should, and says why."""

from collections import Counter

import pytest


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
