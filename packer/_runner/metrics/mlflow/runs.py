"""Gives each trial an MLflow run of its own, and reads back what the script logged.

A job that is itself an MLflow run, as every AzureML job is, gets a child run for each attempt.
Every run that the script opens carries the attempt's tag, by which it is found afterwards.
"""

from __future__ import annotations

import contextlib
import json
import re
import secrets
import time
from pathlib import Path
from typing import Any, Iterator, Mapping

from packer._protocol.spec import TrialSpec
from packer._protocol.status import Metrics
from packer._runner.channel import EventLog
from packer._runner.metrics.mlflow import files
from packer._runner.metrics.mlflow.rest import MlflowServer, TrackingError

_TAG = "sweeppack.attempt"
_PARENT = "mlflow.parentRunId"
_JOB_RUN_VARIABLES = (
    "MLFLOW_TRACKING_URI",
    "MLFLOW_TRACKING_TOKEN",
    "MLFLOW_RUN_ID",
    "MLFLOW_EXPERIMENT_ID",
    "MLFLOW_EXPERIMENT_NAME",
)
_MOST_METRICS, _MOST_PARAMS, _LONGEST_VALUE = 50, 100, 500
"""AzureML's limits for one run, and MLflow's for one call."""
_TRACKING_ERRORS = (TrackingError, KeyError, TypeError, ValueError)


class MlflowJob:
    """The job's own run, if it has one."""

    def __init__(self, env: Mapping[str, str], events: EventLog, objective: str | None) -> None:
        self.env, self.events, self.objective = dict(env), events, objective
        self.parent = env.get("MLFLOW_RUN_ID")
        self.experiment = env.get("MLFLOW_EXPERIMENT_ID")
        self.server = MlflowServer(env) if self.parent and MlflowServer.is_named_in(env) else None
        self.others: dict[str, MlflowServer] = {}
        if self.server and self.parent:
            with self.guarded("find the job's run"):
                if not self.experiment:
                    run = self.server.get("runs/get", run_id=self.parent)["run"]
                    self.experiment = run["info"]["experiment_id"]
                self.server.keep_token_fresh(str(self.experiment), self.parent)
                self._close_orphans(self.server)

    def _close_orphans(self, server: MlflowServer) -> None:
        """Runs of trials that a pre-emption cut off would show as running for ever."""
        for run in _search(server, [self.experiment], _PARENT, str(self.parent), 1):
            if run["info"]["status"] == "RUNNING":
                server.post("runs/update", run_id=run["info"]["run_id"], status="KILLED")

    @contextlib.contextmanager
    def guarded(self, what: str) -> Iterator[None]:
        try:
            yield
        except _TRACKING_ERRORS as error:
            self.events.note(f"MLflow tracking: could not {what} ({error}). No trial is affected.")

    def server_in(self, env: Mapping[str, str]) -> MlflowServer:
        uri = env["MLFLOW_TRACKING_URI"]
        if self.server and uri == self.server.uri:
            return self.server
        if uri not in self.others:
            self.others[uri] = MlflowServer(env)
        return self.others[uri]


class MlflowAttempt:
    """One attempt. Making it rewrites the MLflow variables in ``env``."""

    def __init__(self, mlflow_job: MlflowJob, trial: TrialSpec, env: dict[str, str]) -> None:
        self.mlflow_job, self.trial, self.env = mlflow_job, trial, env
        self._tag_value = secrets.token_hex(8)
        self.run: str | None = None
        tags = {_TAG: self._tag_value, "sweeppack.trial": trial.id}
        server = mlflow_job.server
        if server:
            label = " ".join(f"{k}={text}" for k, text in trial.texts.items())[:200] or trial.id
            with mlflow_job.guarded("make a trial's child run, so it logs to its own folder"):
                self.run = server.post(
                    "runs/create",
                    experiment_id=mlflow_job.experiment,
                    run_name=label,
                    start_time=_now(),
                    tags=_pairs({**tags, _PARENT: mlflow_job.parent, "mlflow.runName": label}),
                )["run"]["info"]["run_id"]
        if server and self.run and env.get("MLFLOW_TRACKING_URI") == server.uri:
            env["MLFLOW_RUN_ID"] = self.run
            if server.token:
                env["MLFLOW_TRACKING_TOKEN"] = server.token
            # A script's second start_run would otherwise belong to nobody.
            tags[_PARENT] = self.run
        elif mlflow_job.parent:
            for name in _JOB_RUN_VARIABLES if server else ("MLFLOW_RUN_ID",):
                if name not in trial.env and env.get(name) == mlflow_job.env.get(name):
                    env.pop(name, None)
        with contextlib.suppress(KeyError, ValueError, TypeError):
            tags = {**json.loads(env["MLFLOW_RUN_CONTEXT"]), **tags}
        env["MLFLOW_RUN_CONTEXT"] = json.dumps(tags)

    def logged(self, folder: Path, code: Path) -> list[tuple[str, float]]:
        """What the script's runs hold. From a server: the objective's series, and last values."""
        uri = self.env.get("MLFLOW_TRACKING_URI", "")
        points = files.points(folder, code, uri, (_TAG, self._tag_value))
        if MlflowServer.is_named_in(self.env):
            with self.mlflow_job.guarded("read a trial's metrics"):
                server = self.mlflow_job.server_in(self.env)
                for run in {run["info"]["run_id"]: run for run in self._runs(server)}.values():
                    for last in run.get("data", {}).get("metrics", ()):
                        series = self._series(server, run["info"]["run_id"], last["key"]) or [last]
                        points += [
                            (
                                int(m.get("step", 0)),
                                int(m["timestamp"]),
                                last["key"],
                                float(m["value"]),
                            )
                            for m in series
                        ]
        return [(name, value) for _, _, name, value in sorted(points, key=lambda p: (p[1], p[0]))]

    def _series(self, server: MlflowServer, run: str, name: str) -> list[Any]:
        found: list[Any] = []
        page: dict[str, Any] = {}
        while name == self.mlflow_job.objective:
            try:
                answer = server.get("metrics/get-history", run_id=run, metric_key=name, **page)
            except TrackingError:
                return []
            found += answer.get("metrics", ())
            if not answer.get("next_page_token"):
                break
            page = {"page_token": answer["next_page_token"]}
        return found

    def _runs(self, server: MlflowServer) -> Iterator[Any]:
        if server is self.mlflow_job.server:
            # By id first: a search may lag behind what was logged.
            yield server.get("runs/get", 6, run_id=self.run)["run"]
            experiments = [self.mlflow_job.experiment]
        else:
            found = server.post("experiments/search", 6, max_results=1000)
            experiments = [entry["experiment_id"] for entry in found.get("experiments", ())]
        yield from _search(server, experiments, _TAG, self._tag_value, 3)

    def close(self, state: str, metrics: Metrics) -> None:
        """Parameters go in last: a script that logs one again, spelt its own way, would raise."""
        server = self.mlflow_job.server
        if not server or not self.run:
            return
        with self.mlflow_job.guarded("record a trial's parameters and metrics"):
            data = server.get("runs/get", run_id=self.run)["run"].get("data", {})
            has = {kind: {e["key"] for e in data.get(kind, ())} for kind in ("params", "metrics")}
            params = {_key(name): text[:_LONGEST_VALUE] for name, text in self.trial.texts.items()}
            numbers = {_key(name): value for name, value in metrics.items() if value is not None}
            new = [p for p in _pairs(numbers) if p["key"] not in has["metrics"]]
            room = max(0, _MOST_METRICS - len(has["metrics"]))
            server.post(
                "runs/log-batch",
                run_id=self.run,
                params=[p for p in _pairs(params) if p["key"] not in has["params"]][:_MOST_PARAMS],
                metrics=[{**p, "timestamp": _now(), "step": 0} for p in new[:room]],
            )
        with self.mlflow_job.guarded("close a trial's run"):
            status = {"succeeded": "FINISHED", "failed": "FAILED"}.get(state, "KILLED")
            server.post("runs/update", run_id=self.run, status=status, end_time=_now())


def _search(
    server: MlflowServer, experiments: list[Any], tag: str, value: str, tries: int
) -> list[Any]:
    query = f"tags.`{tag}` = '{value}'"
    found = server.post(
        "runs/search", tries, experiment_ids=experiments, filter=query, max_results=1000
    )
    return list(found.get("runs", ()))


def _pairs(values: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key, "value": value} for key, value in values.items()]


def _key(name: str) -> str:
    return re.sub(r"[^\w. -]", "_", name)[:250]


def _now() -> int:
    return int(time.time() * 1000)
