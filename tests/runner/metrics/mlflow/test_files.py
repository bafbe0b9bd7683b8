"""Metrics are read from an MLflow store on disk."""


def test_runs_in_an_mlflow_store_that_came_with_the_code_are_not_the_trials(project):
    old = project.root / "mlruns/0/old/metrics/acc"
    old.parent.mkdir(parents=True)
    old.write_text("9999999999999 0.1 10\n")
    project.script("""
        import json
        run = Path("mlruns/0/new")
        for folder in ("tags", "metrics"):
            (run / folder).mkdir(parents=True)
        for name, text in json.loads(os.environ["MLFLOW_RUN_CONTEXT"]).items():
            (run / "tags" / name).write_text(text)
        (run / "metrics/acc").write_text("1 0.5 3\\n2 0.9 0\\n")
    """)
    project.manifest(parameters={"x": 1})
    project.run()
    assert project.summary()[0]["acc"] == "0.9", "the last call, though it names no step"
