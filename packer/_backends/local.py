"""This machine. The runner is a process of its own, and outlives a killed driver as a job does."""

import contextlib
import fcntl
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from packer._backends.base import JobState
from packer._model import BackendError, Job
from packer._results import JobFolder


class LocalBackend:
    name = "local"
    interval = (0.05, 0.2)

    def __init__(self) -> None:
        self._children: dict[str, subprocess.Popen[bytes]] = {}

    def check(self, jobs: Sequence[Job]) -> list[str]:
        return []

    def submit(self, job: Job, folder: JobFolder, runner: Path) -> str:
        folder.remember(host=socket.gethostname())
        with (folder.path / "alive").open("w") as alive, folder.log.open("ab") as log:
            # The runner inherits the lock, so the job lives exactly as long as the lock is held.
            fcntl.flock(alive, fcntl.LOCK_EX)
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", runner, folder.path],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[alive.fileno()],
                start_new_session=True,
            )
        self._children[folder.name] = process
        folder.remember(pid=process.pid)
        return f"process {process.pid}"

    def states(self, folders: Sequence[JobFolder]) -> Mapping[str, JobState]:
        states = {}
        for folder in folders:
            alive = _is_alive(folder)
            child = None if alive else self._children.pop(folder.name, None)
            code = child.wait() if child else 0
            states[folder.name] = JobState(alive, f"the runner exited with {code}" if code else "")
        return states

    def cancel(self, folders: Sequence[JobFolder]) -> None:
        for folder in filter(_is_alive, folders):
            host = folder.record.get("host")
            if host != socket.gethostname():
                raise BackendError(f"{folder.name} runs on {host}; cancel it from there")
            if pid := folder.record.get("pid"):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGTERM)


def _is_alive(folder: JobFolder) -> bool:
    try:
        with (folder.path / "alive").open("r+") as alive:
            fcntl.flock(alive, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
