"""Starts a trial's process, waits for it, and kills what it leaves behind."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
import threading
import time
from typing import Any, Callable, Collection, NamedTuple

from packer._runner.process.procfs import read, scheduling, stat
from packer._runner.process.tree import ProcessTree, adopt_orphans, exit_code, kill_children

_BRIEF, _BRIEF_IN_A_ROW = 0.1, 20


class ProcessEnd(NamedTuple):
    code: int
    """As a shell gives it."""
    cpu_seconds: float = 0
    largest: int = 0
    """The peak memory of its largest process."""
    scheduling: tuple[float, float] | None = None
    """Of its first thread."""


class ProcessLauncher:
    """Starts trials. What runs when it is made, such as a service from ``setup``, is left alone."""

    def __init__(self, before_kill: Callable[[list[int]], None]) -> None:
        adopt_orphans()
        self._before_kill = before_kill
        self._ours = set(ProcessTree().children(os.getpid()))
        self._lock = threading.Lock()
        self._brief = 0
        self._non_adopting: dict[int, bytes] = {}

    def start(
        self, trial_id: str, argv: list[str], cores: Collection[int], **options: Any
    ) -> subprocess.Popen[bytes]:
        """From a thread that serves this trial alone, since the cores are inherited from it."""
        if cores:
            with contextlib.suppress(OSError):
                os.sched_setaffinity(0, cores)
        # Making a process adopt costs a full fork, which would dominate trials of milliseconds.
        adopts = self._brief < _BRIEF_IN_A_ROW
        with self._lock:
            prepare = adopt_orphans if adopts else None
            process = subprocess.Popen(argv, start_new_session=True, preexec_fn=prepare, **options)
            self._ours.add(process.pid)
            if not adopts:
                self._non_adopting[process.pid] = trial_id.encode()
        return process

    def wait(self, process: subprocess.Popen[bytes]) -> ProcessEnd:
        """When it returns, no descendant is left."""
        began = time.monotonic()
        times = None
        if hasattr(os, "waitid"):  # Its figures can be read until it is reaped.
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
            times = scheduling(f"/proc/{process.pid}")
        _, status, used = os.wait4(process.pid, 0)
        process.returncode = exit_code(status)
        with self._lock:
            self._brief = self._brief + 1 if time.monotonic() < began + _BRIEF else 0
            self._ours.discard(process.pid)
            self._non_adopting.pop(process.pid, None)
            kill_children(self._is_spared, self._before_kill)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        cpu_seconds = used.ru_utime + used.ru_stime
        return ProcessEnd(process.returncode, cpu_seconds, used.ru_maxrss * 1024, times)

    def _is_spared(self, pid: int) -> bool:
        with contextlib.suppress(ProcessLookupError):
            if pid in self._ours or os.getsid(pid) == os.getsid(0):
                return True
        # A running trial that does not adopt may have orphans here. One that hides whose it is
        # stays until every such trial that is older than it has ended.
        if owner := re.search(rb"SWEEPPACK_TRIAL_ID=(\w+)", read(f"/proc/{pid}/environ")):
            return owner[1] in self._non_adopting.values()
        return any(0 < _birth(top) <= _birth(pid) for top in self._non_adopting)


def _birth(pid: int) -> int:
    fields = stat(f"/proc/{pid}")
    return int(fields[19]) if fields else 0
