"""Each trial of an AzureML job gets an MLflow run of its own."""

import itertools
import time

import pytest
from support.tools import wait_for


def test_each_trial_logs_to_a_child_run_of_its_own(on_azureml):
    project, azure = on_azureml, on_azureml.azure
    azure.track()
    project.script("""
        import mlflow
        meet(8)
        mlflow.log_param("x", float(args[0]))
        for step in range(3):
            mlflow.log_metric("accuracy", int(args[0]) + step / 10, step=step)
        print("printed:", args[0])
    """)
    project.manifest(parameters={"x": list(range(8)), "unused": "1e-4"})
    assert "MLflow" not in project.run()
    (parent,) = (run for run in azure.runs() if "mlflow.parentRunId" not in run["tags"])
    assert (parent["params"], parent["metrics"]) == ({}, {})
    children = sorted(
        (run for run in azure.runs() if run != parent), key=lambda run: run["run_name"]
    )
    assert [
        (c["params"], c["metrics"], c["status"], c["tags"]["mlflow.parentRunId"]) for c in children
    ] == [
        (
            {"x": f"{x}.0", "unused": "1e-4"},
            {"accuracy": x + 0.2, "printed": x},
            "FINISHED",
            parent["run_id"],
        )
        for x in range(8)
    ]
    assert [float(row["accuracy"]) for row in project.summary()] == [x + 0.2 for x in range(8)]


@pytest.mark.slow
def test_a_late_trial_gets_a_fresh_token_and_tracking_trouble_fails_none(on_azureml):
    project, azure = on_azureml, on_azureml.azure
    azure.track()
    azure.job_token_seconds = 12
    project.script("gate()")
    project.manifest(
        parameters={"x": [1, 2, 3]}, nodes={"n": project.node(cpus=1, max_count=1, startup="1m")}
    )
    creations = itertools.count()
    azure.fault = lambda _, path: (
        400 if path.endswith("runs/create") and next(creations) == 1 else None
    )
    driver = project.launch()
    wait_for(project.notes, "the first trial")
    time.sleep(13)
    project.open_gate()
    assert "could not make a trial's child run" in project.finish(driver)
    first, second, third = (note["env"] for note in project.notes())
    assert not {"MLFLOW_RUN_ID", "MLFLOW_TRACKING_URI"} & second.keys(), "never the parent's run"
    assert first["MLFLOW_TRACKING_TOKEN"] != third["MLFLOW_TRACKING_TOKEN"]
    assert [run["status"] for run in azure.runs() if run["params"]] == ["FINISHED"] * 2
