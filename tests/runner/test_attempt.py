"""An attempt's output goes straight to its logs."""

from support.tools import wait_for


def test_a_trial_that_prints_without_end_does_not_grow_the_runner(project):
    project.script("""
        for _ in range(300):
            sys.stdout.buffer.write(bytes(range(256)) * 4096)
        print("\\nscore: 7")
        note("printed")
        gate()
    """)
    project.manifest(parameters={"x": 1}, objective={"metric": "score", "goal": "maximize"})
    run = project.launch()
    wait_for(lambda: project.notes("printed"), "the output")
    assert max(p.memory_info().rss for p in project.runners()) < 60 << 20
    project.open_gate()
    assert "Best: score 7" in project.finish(run)
    (project.folder(x=1) / "stdout.log").unlink()
