"""One function over many items, as a sweep: its manifest, its driver process and its results."""

import contextlib
import hashlib
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import cloudpickle

from packer._backends import BACKENDS
from packer._model import InputError
from packer._pool import modules
from packer._pool.driver_process import DriverProcess, without_locations
from packer._pool.pickling import PickleStore, unpickle_result
from packer._results import ResultFolder
from packer._results.log_tail import last_lines
from packer._trials.expand import load_sweep

Arguments = tuple[Any, ...]
Result = tuple[int, Any, bool]
"""The item's place, the value or the exception, and whether it is the latter."""


class RemoteTraceback(Exception):
    """The cause of an exception that was raised on a node."""


class Calls:
    """A context manager. Leaving it stops what still runs."""

    def __init__(self, settings: Mapping[str, Any], profile: str, python: str) -> None:
        self.settings, self.profile, self.python = settings, profile, python
        self._driver: DriverProcess | None = None

    def __enter__(self) -> "Calls":
        # Beside the results, where a cluster's nodes can see it.
        self.home = Path(self.settings["results"], ".calls")
        self.home.mkdir(parents=True, exist_ok=True)
        self.home = Path(tempfile.mkdtemp(dir=self.home))
        return self

    def __exit__(self, *_: object) -> None:
        if self._driver and not self._driver.has_ended:
            self._driver.process.terminate()
            self._driver.process.wait()
        shutil.rmtree(self.home, ignore_errors=True)
        with contextlib.suppress(OSError):
            self.home.parent.rmdir()

    def prepare(
        self, function: Callable[..., Any], calls: Sequence[Arguments], shared: Mapping[str, Any]
    ) -> None:
        """Raises ValueError for settings that a manifest could not have."""
        code = self.home / "code"
        store = PickleStore(code / "store")
        frozen = store.share(function)
        store.share(options := dict(shared))
        tasks = [store.put((function, arguments, options)) for arguments in calls]
        version = self._write_code(code, store.modules | modules.named_by(store.words))
        keys = dict(self.settings)
        size, links = keys.pop("resources", None), keys.pop("link", ())
        if isinstance(keys.get("nodes"), Mapping):
            keys["nodes"] = {name: _anchored(node) for name, node in keys["nodes"].items()}
        for name in links:
            if os.path.isabs(name) or ".." in Path(name).parts:
                fix = "what lies elsewhere needs no link, only its absolute path"
                raise ValueError(f"link takes paths under the working folder, not '{name}'; {fix}")
            (code / name).parent.mkdir(parents=True, exist_ok=True)
            (code / name).symlink_to(Path(name).absolute())
        seen: Counter[str] = Counter()
        trials = []
        for task, arguments in zip(tasks, calls, strict=True):
            seen[task] += 1
            need = size(*arguments) if callable(size) else None
            trials.append(
                {"task": task, "copy": seen[task]} | ({"resources": need} if need else {})
            )
        label = re.sub(r"[^A-Za-z0-9]+", "-", getattr(function, "__name__", "call")).strip("-")
        manifest = {
            "version": 1,
            "name": f"{label[:40] or 'call'}-{frozen[:8]}",
            "code": "code",
            "command": [self.python, "worker.py", "{task}"],
            "trials": trials,
            "max_failures": len(trials) + 1,  # Every call gets its turn, whatever the others do.
            "link": ["store", *links],
            **({"resources": size} if size and not callable(size) else {}),
            **keys,
            "env": {**keys.get("env", {}), "SWEEPPACK_CODE": version, "SWEEPPACK_COPY": "{copy}"},
        }
        self.manifest = self.home / "sweep.yaml"
        self.manifest.write_text(json.dumps(manifest, indent=1, ensure_ascii=False, default=str))
        with as_value_error():
            self.sweep = load_sweep(self.manifest)

    def _write_code(self, code: Path, needed: set[str]) -> str:
        """Returns a hash of all in it that can change a result."""
        python = "{}.{}".format(*sys.version_info)
        digest = hashlib.sha256(repr((python, modules.versions(needed))).encode())
        for name, path in sorted(modules.own_files(needed).items()):
            (code / "modules" / name).parent.mkdir(parents=True, exist_ok=True)
            (code / "modules" / name).write_bytes(content := path.read_bytes())
            digest.update(os.fsencode(name) + hashlib.sha256(content).digest())
        vendored = Path(cloudpickle.__file__).parent
        shutil.copytree(vendored, code / "modules/cloudpickle", dirs_exist_ok=True)
        shutil.copy(Path(__file__).with_name("worker.py"), code)
        (code / "origin.json").write_text(json.dumps({"python": python}))
        (code / ".amlignore").write_text("!*\n")
        return digest.hexdigest()[:16]

    def results(self) -> Iterator[Result]:
        """Each as soon as it is final."""
        folder = ResultFolder(self.sweep.results)
        waiting = {trial.id: index for index, trial in enumerate(self.sweep.trials)}
        while True:
            if self._driver and self._driver.was_locked_out:
                self._driver = None
            is_over = self._driver is not None and self._driver.has_ended
            began = time.monotonic()
            for trial_id in list(waiting):
                if (outcome := folder.outcome(trial_id)) and not outcome.failed:
                    value = unpickle_result(
                        (folder.trial(trial_id).result / "result.pkl").read_bytes()
                    )
                    yield waiting.pop(trial_id), value, False
            if is_over or not waiting:
                break
            # Another thread, or a driver whose caller was killed, may be at this function still.
            if not self._driver and folder.lock.holder():
                time.sleep(0.5)
                continue
            self._driver = self._driver or DriverProcess(self.manifest, self.profile)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._driver.process.wait(min(2, 0.1 + 20 * (time.monotonic() - began)))
        if self._driver is None:
            return
        self._driver.process.wait()
        if waiting and self._driver.was_refused:
            raise ValueError(_for_callers(self._driver.why_ended()))
        # Failures come first: they may be why the others never ran.
        for trial_id in sorted(waiting, key=lambda trial_id: folder.outcome(trial_id) is None):
            yield waiting[trial_id], _error(folder, trial_id, self._driver), True

    def folder_of(self, index: int) -> Path:
        """Return the result folder of the call at that place."""
        return ResultFolder(self.sweep.results).trial(self.sweep.trials[index].id).result


def _anchored(node: Any) -> Any:
    """Return a node type whose relative paths still start at the user's working folder."""
    if not isinstance(node, Mapping):
        return node
    anchored = dict(node)
    for name in BACKENDS.keys() & node.keys():
        if isinstance(node[name], Mapping):
            anchored[name] = BACKENDS[name].anchor_settings(dict(node[name]), Path.cwd())
    return anchored


def _error(folder: ResultFolder, trial_id: str, driver: DriverProcess) -> BaseException:
    """Return the exception that a call has raised, or one that says why it has no result."""
    outcome, paths = folder.outcome(trial_id), folder.trial(trial_id)
    if outcome is None:
        return RuntimeError(f"the call did not finish: {driver.why_ended()}")
    error: BaseException
    if not (paths.result / "error.pkl").exists():
        status, text = outcome.status, "\n".join(last_lines(paths.stderr, 20))
        error = RuntimeError(f"the call died ({status.cause}, exit code {status.exit_code})")
    else:
        text, packed = pickle.loads((paths.result / "error.pkl").read_bytes())
        error = RuntimeError(text.strip().rpartition("\n")[2])
        with contextlib.suppress(Exception):
            error = found if isinstance(found := unpickle_result(packed), Exception) else error
    error.__cause__ = RemoteTraceback(f"in {paths.result}\n\n{text.rstrip()}")
    return error


@contextlib.contextmanager
def as_value_error() -> Iterator[None]:
    """Without the lines of a manifest that the user has never seen."""
    try:
        yield
    except InputError as error:
        raise ValueError(_for_callers(without_locations(error))) from None


def _for_callers(text: str) -> str:
    text = re.sub(r", such as task=\w+ copy=\d+", "", text)
    return text.replace("`gpu_optional: true`", "`'gpu_optional': True` in resources")
