"""One workspace: what a sweep has uploaded to it, and its jobs there."""

import contextlib
import io
import json
import re
import tempfile
from pathlib import Path
from typing import Any

from azure.ai.ml import Input
from azure.ai.ml.exceptions import JobException

from packer._backends.azureml.address import Address
from packer._backends.azureml.definition import command_job
from packer._backends.azureml.preflight import Preflight, Target, resolve_input
from packer._backends.azureml.sdk import Login, Missing, Retries, connect, translated, words
from packer._backends.azureml.store import Store, lost_in_upload
from packer._backends.base import TransientError
from packer._model import BackendError, Job, NodeType, Sweep
from packer._results import JobFolder, ResultFolder
from packer._results.archives import pack_begun
from packer._results.io import read_object

_SYNC_SECONDS = 300


class Workspace:
    def __init__(self, address: Address, login: Login, sweep: Sweep) -> None:
        self.address, self.login, self.sweep = address, login, sweep
        self.retries = Retries(login)
        self.client = connect(address, login, self.retries)
        self.targets: dict[str, Target] = {}
        self._stores: dict[str | None, Store] = {}
        self._remote: dict[str, tuple[str, str]] = {}
        self._shared: dict[tuple[str, str], str] = {}
        self._lost: dict[str, tuple[list[str], list[str]]] = {}
        self._code: dict[tuple[str, str], str] = {}

    def check(self) -> None:
        try:
            with translated(f"open the workspace {self.address}"):
                self.client.workspaces.get(self.address.workspace)
        except Missing:
            raise BackendError(
                f"there is no AzureML workspace {self.address} in the subscription "
                f"{self.address.subscription_id}; compare it with `az ml workspace list`"
            ) from None

    def target(self, node: NodeType, jobs_at_once: int = 1) -> Target:
        if node.name not in self.targets:
            target = Preflight(self.client, self.sweep, node).run(jobs_at_once)
            self.store(node.backends["azureml"].get("datastore")).sizes("sweeppack/probe")
            for name, data in self.sweep.inputs.items():
                if data.remote and data.path not in self._remote:
                    self._remote[data.path] = resolve_input(self.client, self.sweep, name, data)
            self.targets[node.name] = target
        return self.targets[node.name]

    def store(self, name: str | None) -> Store:
        if name not in self._stores:
            store = Store(self.client, self.login, name)
            self._stores[name] = self._stores[store.name] = store
        return self._stores[name]

    def find(self, name: str) -> Any:
        """The job, or None."""
        with contextlib.suppress(Missing), translated("describe a job"):
            return self.client.jobs.get(name)
        return None

    def stage(self, job: Job, folder: JobFolder, runner: Path, code: Path) -> Any:
        """Upload what the job needs, and return its definition. ``code`` is an empty folder."""
        target, settings = self.target(job.node), job.node.backends["azureml"]
        store = self.store(settings.get("datastore"))
        prefix = f"sweeppack/jobs/{folder.name}/"
        folder.remember(datastore=store.name, prefix=prefix)
        spec = read_object(folder.spec)
        data, paths = self._data(store, spec)
        download = settings.get("download", {})
        relay = {
            "paths": paths,
            "lost": {path: self._lost[path] for path in paths if path in self._lost},
            "merge": spec["merge"],
            "uri": store.uri(f"{prefix}out/"),
            "exclude": download.get("exclude", []),
            "max_size": download.get("max_size"),
            "sync": settings.get("sync", _SYNC_SECONDS),
        }
        for name in sorted({trial["shard"] for trial in spec["trials"]} - {None}):
            store.put(f"{prefix}in/shards/{name}", ResultFolder(folder.root).shards / name)
        store.put(f"{prefix}in/job.json", folder.spec)
        store.put(f"{prefix}in/relay.json", json.dumps(relay).encode())
        with tempfile.TemporaryDirectory(dir=folder.path) as scratch:
            begun = Path(scratch, "begun.tar")
            if pack_begun(folder.root, folder.record["trials"], begun):
                store.put(f"{prefix}in/begun.tar", begun)
        files = runner.name, spec["code"]["archive"]
        for name in files:
            (code / name).symlink_to(runner.with_name(name))
        with translated("define the job"):
            return command_job(
                self.sweep,
                job,
                folder.name,
                target=target,
                code=self._code.get(files) or str(code),
                runner=runner.name,
                home=store.uri(prefix),
                data=data,
            )

    def create(self, definition: Any, folder: JobFolder, runner: Path) -> Any:
        with translated("start the job"), contextlib.redirect_stderr(io.StringIO()):
            created = self.client.jobs.create_or_update(definition, skip_validation=True)
        if code := getattr(created, "code", None):
            self._code[runner.name, read_object(folder.spec)["code"]["archive"]] = code
        return created

    def _data(self, store: Store, spec: Any) -> tuple[dict[str, Input], dict[str, Any]]:
        """The job's inputs; and for each path in the spec, which of them holds it, and where."""
        data: dict[str, Input] = {}
        paths: dict[str, tuple[int, str]] = {}
        for name, path in [*spec["inputs"].items(), *spec["links"].items()]:
            if path in paths:
                continue
            declared = self.sweep.inputs.get(name) if spec["inputs"].get(name) == path else None
            # A trial may write into a link, which a mount would refuse.
            mode = "ro_mount" if declared and declared.mode != "download" else "download"
            if path in self._remote:
                (uri, kind), inside = self._remote[path], ""
            else:
                if (store.name, path) not in self._shared:
                    self._shared[store.name, path] = store.uri(store.share(Path(path)))
                    if mode == "download":
                        self._lost[path] = lost_in_upload(Path(path))
                uri, kind, inside = self._shared[store.name, path], "uri_folder", Path(path).name
            paths[path] = len(data), inside
            key = re.sub(r"\W", "_", f"data{len(data)}_{name}", flags=re.ASCII).lower()[:60]
            data[key] = Input(type=kind, path=uri, mode=mode)
        return data, paths

    def cancel(self, name: str) -> None:
        with translated("cancel a job"):
            self.client.jobs.begin_cancel(name, polling=False)

    def why_failed(self, name: str) -> str:
        """Azure's own reason, which only the SDK's log stream reports."""
        with contextlib.suppress(BackendError, TransientError), translated("explain a failure"):
            try:
                with contextlib.redirect_stdout(io.StringIO()):
                    self.client.jobs.stream(name)
            except JobException as error:
                said = re.findall(r'"message": ("(?:[^"\\]|\\.)*")', str(error))
                return words(" ".join(dict.fromkeys(map(json.loads, said))) or error)
        return ""
