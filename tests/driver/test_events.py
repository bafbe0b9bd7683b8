"""The user hears of trouble as soon as a job reports it."""

from support.tools import wait_for


def test_an_objective_that_nobody_reports_is_flagged_at_the_first_result(project):
    project.script("print('accuracy: 1'); args == ['2'] and gate()")
    project.manifest(parameters={"x": [1, 2]}, objective={"metric": "Accuracy", "goal": "maximize"})
    run = project.launch()
    wait_for(
        lambda: "(seen: accuracy); did you mean 'accuracy'?" in run.log.read_text(), "the warning"
    )
    project.open_gate()
    assert "Best" not in project.finish(run)
