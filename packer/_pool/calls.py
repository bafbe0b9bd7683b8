"""One function over many items, as a sweep: its manifest, its driver process and its results."""

import contextlib
import copy
import hashlib
import json
import os
import pickle
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import cloudpickle

from packer._manifest import load
from packer._model import Diagnostic, InputError
from packer._pool import modules
from packer._pool.freezing import Freezer, thaw
from packer._results import ResultFolder
from packer._results.io import last_lines

Arguments = tuple[Any, ...]
Result = tuple[int, Any, bool]
"""The item's place, the value or the exception, and whether it is the latter."""


class RemoteTraceback(Exception):
    """The cause of an exception that was raised on a node."""


class Calls:
    """A context manager. Leaving it stops what still runs."""

    def __init__(self, settings: Mapping[str, Any], profile: str, python: str) -> None:
        self.settings, self.profile, self.python = settings, profile, python
        self._driver: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> "Calls":
        # Beside the results, where a cluster's nodes can see it.
        self.home = Path(self.settings["results"], ".calls")
        self.home.mkdir(parents=True, exist_ok=True)
        self.home = Path(tempfile.mkdtemp(dir=self.home))
        return self

    def __exit__(self, *_: object) -> None:
        if self._driver and self._driver.poll() is None:
            self._driver.send_signal(signal.SIGTERM)
            self._driver.wait()
        shutil.rmtree(self.home, ignore_errors=True)
        with contextlib.suppress(OSError):
            self.home.parent.rmdir()

    def prepare(
        self, function: Callable[..., Any], calls: Sequence[Arguments], shared: Mapping[str, Any]
    ) -> None:
        """Raises ValueError for settings that a manifest could not have."""
        code = self.home / "code"
        freezer = Freezer(code / "store")
        frozen = freezer.share(function)
        freezer.share(options := dict(shared))
        tasks = [freezer.freeze((function, arguments, options)) for arguments in calls]
        version = self._write_code(code, freezer.modules | modules.named_by(freezer.words))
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
            self.sweep = load(self.manifest)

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
        log = self.home / "driver.log"
        while True:
            if (
                self._driver
                and self._driver.poll() == 2
                and b"already being run" in log.read_bytes()
            ):
                self._driver = None  # It lost the race for the lock.
            is_over = self._driver is not None and self._driver.poll() is not None
            began = time.monotonic()
            for key in list(waiting):
                if (outcome := folder.outcome(key)) and not outcome.failed:
                    value = thaw((folder.trial(key) / "result.pkl").read_bytes())
                    yield waiting.pop(key), value, False
            if is_over or not waiting:
                break
            # Another thread, or a driver whose caller was killed, may be at this function still.
            if not self._driver and folder.holder():
                time.sleep(0.5)
                continue
            self._driver = self._driver or self._start(log)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._driver.wait(min(2, 0.1 + 20 * (time.monotonic() - began)))
        if self._driver and self._driver.wait() == 2:
            raise ValueError(_for_callers(_last_words(log)))
        # Failures come first: they may be why the others never ran.
        for key in sorted(waiting, key=lambda key: folder.outcome(key) is None):
            yield waiting[key], _error(folder, key, log), True

    def _start(self, log: Path) -> "subprocess.Popen[bytes]":
        command = [sys.executable, "-P", "-m", "packer", "run", str(self.manifest)]
        with log.open("wb") as file:
            return subprocess.Popen(
                [*command, "--profile", self.profile],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )

    def folder_of(self, index: int) -> Path:
        return ResultFolder(self.sweep.results).trial(self.sweep.trials[index].id)


def _anchored(node: Any) -> Any:
    """The manifest is not in the user's working folder, which its paths are relative to."""
    node = copy.deepcopy(node)
    with contextlib.suppress(KeyError, TypeError):
        environment = node["azureml"]["environment"]
        environment["conda_file"] = os.path.abspath(environment["conda_file"])
    with contextlib.suppress(KeyError, TypeError):
        setup = node["slurm"]["setup"]
        lines = [setup] if isinstance(setup, str) else setup
        node["slurm"]["setup"] = [f"cd {shlex.quote(os.getcwd())}", *lines]
    return node


def _error(folder: ResultFolder, key: str, log: Path) -> BaseException:
    outcome, place = folder.outcome(key), folder.trial(key)
    if outcome is None:
        return RuntimeError(f"the call did not finish: {_last_words(log)}")
    error: BaseException
    if not (place / "error.pkl").exists():
        status, text = outcome.status, "\n".join(last_lines(place / "stderr.log", 20))
        error = RuntimeError(f"the call died ({status['cause']}, exit code {status['exit_code']})")
    else:
        text, packed = pickle.loads((place / "error.pkl").read_bytes())
        error = RuntimeError(text.strip().rpartition("\n")[2])
        with contextlib.suppress(Exception):
            error = found if isinstance(found := thaw(packed), Exception) else error
    error.__cause__ = RemoteTraceback(f"in {place}\n\n{text.rstrip()}")
    return error


def _last_words(log: Path) -> str:
    lines = [re.sub(r"^\S*sweep\.yaml:\d+:\d+: ", "", line) for line in last_lines(log, 12)]
    stop = next((at for at, line in enumerate(lines) if line.startswith("Stopped:")), 0)
    return "\n".join(line for line in lines[stop:] if not line.startswith(("Using ", "Building ")))


@contextlib.contextmanager
def as_value_error() -> Iterator[None]:
    """Without the lines of a manifest that the user has never seen."""
    try:
        yield
    except InputError as error:
        texts = (f"{p.cause}; {p.fix}" if isinstance(p, Diagnostic) else p for p in error.problems)
        raise ValueError(_for_callers("\n".join(dict.fromkeys(texts)))) from None


def _for_callers(text: str) -> str:
    text = re.sub(r", such as task=\w+ copy=\d+", "", text)
    return text.replace("`gpu_optional: true`", "`'gpu_optional': True` in resources")
