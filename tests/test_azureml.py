"""The real SDK against the stand-in. What holds on every backend is in test_every_backend.py."""

import itertools
import json
import random
import signal
import subprocess
import time

import pytest
from azure.ai.ml.exceptions import ValidationException
from azure.core.exceptions import ServiceRequestError
from support.tools import REPOSITORY, wait_for

from packer._backends import TransientError
from packer._backends.azureml.address import find_address
from packer._backends.azureml.sdk import translated
from packer._model import BackendError, InputError
from packer._model.units import GIB
from packer._trials.expand import load_sweep

HELD = 'if int(args[0]) > 2: gate()\nprint("score:", args[0])'


def held_sweep(project, **more):
    """Two trials end at once, and four wait for the gate."""
    project.script(HELD)
    project.manifest(parameters={"x": [1, 2, 3, 4, 5, 6]}, **more)
    driver = project.launch()
    wait_for(lambda: len(project.notes()) == 6, "the trials")
    wait_for(lambda: len(list(project.results.glob("trials/*/status.json"))) == 2, "results")
    return driver


def only_job(project):
    (job,) = project.azure.jobs.values()
    return job


def test_iris_gives_the_same_summary_as_locally_with_one_code_upload(on_azureml, iris_by_hand):
    project = on_azureml
    keys = {
        "code": str(REPOSITORY / "examples/iris"),
        "command": "python train.py --kernel {kernel} --C {penalty}",
        "parameters": {"kernel": ["linear", "rbf", "poly", "sigmoid"], "penalty": [0.5, 1, 1.5]},
        "objective": {"metric": "accuracy", "goal": "maximize"},
        "nodes": {"n": project.node(cpus=4, max_time="3m")},
    }
    project.manifest(**keys)
    plan = json.loads(project.call("sweeppack", "plan", "--json", "--backend", "azureml"))
    output = project.run()
    assert len(project.azure.jobs) == len(plan["jobs"]) == 3
    assert project.azure.count("POST", "startPendingUpload") == len(project.azure.codes) == 1
    assert all(f"/runs/{name}" in output for name in project.azure.jobs)
    project.manifest(**keys, results="here")
    project.call("sweeppack", "run")
    here = (project.root / "here/s/summary.csv").read_text()
    assert (project.results / "summary.csv").read_text() == here
    assert {
        (r["kernel"], r["penalty"]): float(r["accuracy"]) for r in project.summary()
    } == iris_by_hand
    assert len(list(project.results.glob("trials/*/outputs/model.pkl"))) == 12
    commit = subprocess.run(
        ["git", "rev-parse", "HEAD"], cwd=REPOSITORY, capture_output=True, text=True
    )
    assert project.status(kernel="rbf", penalty=1)["commit"] == (commit.stdout.strip() or None)


def test_a_dry_run_needs_no_login_workspace_or_network(on_azureml):
    project = on_azureml
    project.azure.log_out()
    (project.home / "config.json").unlink()
    nodes = {"t4": {"azureml": {"size": "standard_nc64as_t4_v3"}}}
    project.manifest(
        parameters={"x": list(range(64))},
        resources={"gpu_memory": "1GB", "time": "1h"},
        nodes=nodes,
    )
    assert "GPU 0-3, each: 16 x 1GB slice" in project.run("--dryrun")
    assert not project.azure.calls


def test_a_size_fills_in_the_node_and_a_retired_one_is_flagged(project):
    nodes = {"old": {"size": "Standard_NC24s_v3", "cpus": 20}}
    sweep = load_sweep(project.manifest(parameters={"x": 1}, nodes=nodes))
    (node,) = sweep.nodes
    assert (node.gpus, node.gpu_memory, node.cpus, node.memory) == (4, 16 * GIB, 20, 448 * GIB)
    assert "retired Standard_NC24s_v3" in sweep.warnings[0].cause
    with pytest.raises(InputError, match="did you mean 'Standard_NC4as_T4_v3'"):
        load_sweep(
            project.manifest(parameters={"x": 1}, nodes={"n": {"size": "Standard_NC4as_T4v3"}})
        )


def test_a_killed_driver_is_replaced_and_no_job_is_submitted_twice(on_azureml):
    project = on_azureml
    held_sweep(project).kill()
    second = project.launch()
    wait_for(lambda: "Taking over" in second.log.read_text(), "the takeover")
    project.open_gate()
    project.finish(second)
    assert project.azure.count("PUT", "/jobs/") == 1
    assert (project.ran(), project.states()) == (list("123456"), ["succeeded"] * 6)


@pytest.mark.slow
def test_a_driver_killed_while_azure_takes_the_job_finds_it_again(on_azureml):
    project = on_azureml
    project.script()
    project.manifest(parameters={"x": [1, 2]})

    def slow(method, path):
        if method == "PUT" and "/jobs/" in path:
            driver.kill()
            second.append(project.launch())
            wait_for(lambda: project.azure.count("GET", "/jobs/"), "the second driver to ask")

    second, project.azure.fault = [], slow
    driver = project.launch()
    project.finish(wait_for(lambda: second, "the submission")[0])
    assert (len(project.azure.jobs), project.ran()) == (1, ["1", "2"])


def test_preemption_throttling_outages_and_expired_tokens_lose_nothing(on_azureml):
    project, azure = on_azureml, on_azureml.azure
    chance, calls = random.Random(0), itertools.count()
    azure.signature_seconds = 8

    def flaky(method, path):
        if method == "PUT" and "/jobs/" in path:
            return -503 if azure.count("GET", "/jobs/") else 429  # Taken, but the answer is lost.
        return chance.choice([429, 503]) if next(calls) % 5 == 0 else None

    azure.fault = flaky
    driver = held_sweep(project)
    burst = iter([429, 503] * 4)
    azure.fault = lambda *_: next(burst, None)
    azure.log_in()
    only_job(project).end("preempt")
    wait_for(lambda: len(project.notes()) == 10, "the restart")
    project.open_gate()
    assert "has started again" in project.finish(driver)
    assert next(burst, None) is None
    assert (project.ran(), project.states()) == (list("1233445566"), ["succeeded"] * 6)
    assert len(azure.jobs) == 1


@pytest.mark.parametrize("how", ["interrupt", "cancel", "cancel-without-driver"])
@pytest.mark.slow_for("cancel")
def test_stopping_cancels_the_jobs_and_keeps_the_results(on_azureml, how):
    project = on_azureml
    driver = held_sweep(project)
    refusals = iter([502])
    project.azure.fault = lambda _, path: next(refusals, None) if "cancel" in path else None
    if how == "interrupt":
        driver.send_signal(signal.SIGINT)
    else:
        if how == "cancel-without-driver":
            driver.kill()
        assert "cancelled 1 job" in project.call("sweeppack", "cancel")
    project.finish(driver, code=None)
    assert only_job(project).status == "Canceled"
    assert project.states() == ["succeeded"] * 2 + ["pending"] * 4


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


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("login", "you are not logged in to Azure; run `az login`"),
        ("config", "no AzureML workspace is named"),
        ({"workspace": "gone"}, "there is no AzureML workspace 'gone'"),
        ({"compute": "clutser"}, "has no compute 'clutser'; did you mean 'cluster'?"),
        ({"environment": "azureml:trian@latest"}, "did you mean 'train'?"),
        ({"environment": "azureml:train:7"}, "has no environment 'azureml:train:7'"),
        ({"compute": "other"}, "cpus is 8, and Standard_DS3_v2 has 4"),
        ({"priority": "spot"}, "has dedicated nodes"),
        ({"environment": {"image": "i", "conda_file": "pip.txt"}}, "pip.txt is no conda file"),
    ],
)
@pytest.mark.slow_for("change4", "change5", "change6", "change7")
def test_what_is_missing_gets_one_message_before_any_job(on_azureml, change, message):
    project = on_azureml
    if change == "login":
        project.azure.log_out()
    elif change == "config":
        (project.home / "config.json").unlink()
    project.write("pip.txt", "torch\nnumpy\n")
    block = change if isinstance(change, dict) else None
    project.manifest(parameters={"x": 1}, nodes={"n": project.node(block)})
    output = project.run(code=2)
    (line,) = (
        line
        for line in output.splitlines()
        if not line.startswith(("Using", "Building", "Assuming"))
    )
    assert message in line
    assert not project.azure.count("PUT", "")


def test_a_job_that_never_starts_shows_azures_reason_and_is_not_repeated(on_azureml):
    project = on_azureml
    project.azure.failure = "Image build failed: no package named torhc."
    project.manifest(parameters={"x": 1})
    assert "no package named torhc" in project.run(code=1)
    assert len(project.azure.jobs) == 1


def test_the_block_reaches_the_job_and_large_files_stay_in_the_datastore(on_azureml):
    project, azure = on_azureml, on_azureml.azure
    azure.container.upload_blob("sets/a.csv", b"asset")
    azure.container.upload_blob("raw/b.txt", b"uri")
    azure.assets["table"] = "uri_file", "sets/a.csv"
    project.write("conda.yaml", "dependencies: [python=3.11]")
    project.write("../local data/.gitignore", "*")
    project.write("../local data/it's.txt", "local")
    project.script("""
        print(Path(args[0]).read_text(), Path(args[1], "b.txt").read_text(), Path(args[2], "it's.txt").read_text())
        os.makedirs("checkpoints/deep")
        for name, size in {"checkpoints/deep/a": 1, "b.ckpt": 1, "big": 3000, "small": 10}.items():
            Path(name).write_bytes(b"x" * size)
        os.symlink("small", "latest")
    """)
    block = {
        "size": "Standard_NC4as_T4_v3",
        "environment": {"image": "base:1", "conda_file": "conda.yaml"},
        "priority": "spot",
        "docker_args": "--ipc=host",
        "identity": {"client_id": "abc"},
        "tags": {"team": 7},
        "download": {"exclude": ["checkpoints/", "*.ckpt"], "max_size": "2KB"},
    }
    inputs = {
        "a": "azureml:table@latest",
        "b": {"path": "azureml://datastores/workspaceblobstore/paths/raw/", "mode": "download"},
        "c": "../local data",
    }
    command = "python train.py {inputs.a} {inputs.b} {inputs.c}"
    project.manifest(
        command=command, inputs=inputs, nodes={"n": {"max_time": "2h", "azureml": block}}
    )
    output = project.run()
    job = only_job(project).definition
    assert (
        job["resources"].items()
        >= {"instanceType": block["size"], "shmSize": "14g", "dockerArgs": "--ipc=host"}.items()
    )
    assert (job["queueSettings"]["jobTier"], job["limits"]["timeout"]) == ("Spot", "PT2H")
    assert (job["identity"]["clientId"], job["tags"]["team"]) == ("abc", "7")
    assert not job.get("computeId") and not job.get("distribution")
    assert azure.built["image"] == "base:1" and "python=3.11" in azure.built["condaFile"]
    assert [entry["mode"] for entry in job["inputs"].values()][1:] == [
        "ReadOnlyMount",
        "Download",
        "ReadOnlyMount",
    ]
    folder = project.folder()
    assert (folder / "stdout.log").read_text() == "asset uri local\n"
    assert (folder / "latest").is_symlink() and (folder / "latest").read_text() == "x" * 10
    left = project.status()["in_datastore"]
    assert left.keys() == {"checkpoints/deep/a", "b.ckpt", "big"}
    assert not any((folder / name).exists() for name in left)
    assert (
        azure.container.download_blob(azure.blob_path(left["big"]["uri"])).readall() == b"x" * 3000
    )
    stored = output + "".join(p.read_text("latin1") for p in project.root.rglob("*") if p.is_file())
    assert "sig=" not in stored and azure.token not in stored


def test_a_linked_program_runs_and_the_file_to_merge_passes_the_download_filter(on_azureml):
    project = on_azureml
    project.write("rows.csv", "n\n" + "1\n" * 3000)
    project.write("tools/copy", '#!/bin/sh\ntest -d tools/empty && cp "$1" out.csv').chmod(0o755)
    (project.root / "tools/empty").mkdir()
    project.manifest(
        command="tools/copy {shard}",
        link=["tools"],
        data={"path": "rows.csv", "shards": 2, "merge": "out.csv"},
        nodes={"n": project.node({"download": {"max_size": "1KB"}})},
    )
    project.run()
    assert (project.results / "out.csv").read_text() == (project.root / "rows.csv").read_text()


def test_the_sdks_own_verdict_is_no_outage():
    with pytest.raises(BackendError, match="no such label"), translated("look"):
        raise ValidationException("no such label", "")
    with pytest.raises(TransientError), translated("look"):
        raise ValidationException("", "") from ServiceRequestError("no route")


@pytest.mark.slow
def test_a_refused_cancel_and_a_lapsed_login_are_told(on_azureml):
    project = on_azureml
    held_sweep(project).kill()
    project.azure.fault = lambda _, path: 403 if "cancel" in path else None
    assert "Azure refuses to cancel a job" in project.call("sweeppack", "cancel", code=2)
    project.azure.log_out()
    assert "This may be out of date" in project.call("sweeppack", "status")


@pytest.mark.slow
def test_a_given_shm_size_arrives_unchanged_and_the_environment_is_pinned(on_azureml):
    """Report 15."""
    project = on_azureml
    project.manifest(command="true", nodes={"n": project.node({"shm_size": "900m"})})
    project.run()
    job = only_job(project).definition
    assert job["resources"]["shmSize"] == "900m"
    assert job["environmentId"].endswith("/environments/train/versions/2")


def test_the_manifest_wins_over_the_environment_and_that_over_config_json(project, monkeypatch):
    project.write("config.json", '{"learning_rate": 1}')
    project.write(
        "../.azureml/config.json",
        '\ufeff{"subscription_id": "s", "resource_group": "g", "workspace_name": "w"}',
    )
    monkeypatch.setenv("AZURE_SUBSCRIPTION_ID", "general")
    assert find_address({}, project.root) == ("s", "g", "w")
    monkeypatch.setenv("AZUREML_WORKSPACE_NAME", "named")
    assert find_address({"resource_group": "mine"}, project.root) == ("general", "mine", "named")
