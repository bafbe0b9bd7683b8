"""Opt-in: costs money, and needs ``az login``.

SWEEPPACK_REAL_AZUREML is the path of a node-types file with one ``azureml:`` type, which names the
workspace, and whose environment has mlflow and azureml-mlflow.
"""

import os

import pytest


@pytest.mark.skipif("SWEEPPACK_REAL_AZUREML" not in os.environ, reason="opt-in: a real workspace")
def test_a_small_sweep_on_a_real_workspace(project):
    project.write("train.py", "import mlflow, sys; mlflow.log_metric('score', int(sys.argv[1]))")
    project.manifest(
        parameters={"x": [1, 2, 3, 4]},
        resources={"cpus": 0.5, "time": "1m"},
        nodes=os.path.abspath(os.environ["SWEEPPACK_REAL_AZUREML"]),
    )
    driver = project.start("sweeppack", "run", "--profile", "azureml")
    try:
        driver.wait(3600)
    finally:
        project.call("sweeppack", "cancel")
    assert "MLflow tracking" not in project.finish(driver)
    assert [float(row["score"]) for row in project.summary()] == [1, 2, 3, 4]
