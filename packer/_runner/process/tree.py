"""Process trees, from /proc. Nothing that a trial starts can leave its tree or outlive it.

A trial's first process adopts the orphans below it, daemons included. When it ends they pass to
the runner, so a child of the runner that it did not start belongs to a trial that is over.
"""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
import threading
import time
from typing import Any, Callable, ClassVar, Collection, Iterator, NamedTuple

_CHILD_SUBREAPER = 36
_LISTS_CHILDREN = os.path.exists(f"/proc/self/task/{os.getpid()}/children")
_BRIEF, _BRIEF_IN_A_ROW = 0.1, 20
_PATIENCE = 30.0
"""A process stuck in the kernel cannot be killed, and is not waited for longer than this."""


def _adopter() -> Callable[[], object]:
    try:
        import ctypes

        prctl = ctypes.CDLL(None).prctl
    except (ImportError, OSError, AttributeError):
        return lambda: None
    return lambda: prctl(_CHILD_SUBREAPER, 1, 0, 0, 0)


adopt_orphans = _adopter()


def read(path: str) -> bytes:
    """Empty if the process is gone."""
    try:
        file = os.open(path, os.O_RDONLY)
        try:
            return os.read(file, 1 << 16)
        finally:
            os.close(file)
    except OSError:
        return b""


def stat(path: str) -> list[bytes]:
    """The fields of a ``stat`` file after the name: field N of proc(5) is at N - 3."""
    return read(path + "/stat").rpartition(b") ")[2].split()


def threads(pid: int) -> list[str]:
    try:
        return [f"/proc/{pid}/task/{name}" for name in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def ancestors(pid: int) -> Iterator[int]:
    """Yield the process, its parent and so on upwards."""
    while pid > 1:
        yield pid
        fields = stat(f"/proc/{pid}")
        pid = int(fields[1]) if fields else 0


def catches(pid: int, number: int) -> bool:
    """Return whether the process has a handler for that signal."""
    found = re.search(rb"SigCgt:\s+(\w+)", read(f"/proc/{pid}/status"))
    return bool(found and int(found[1], 16) >> (number - 1) & 1)


def scheduling(path: str) -> tuple[float, float] | None:
    """Return the seconds for which a thread has run, and has waited for a core."""
    fields = read(path + "/schedstat").split()
    return (int(fields[0]) / 1e9, int(fields[1]) / 1e9) if fields else None


class ProcessTree:
    """Who is whose child, at about one moment."""

    _strangers: ClassVar[set[int]] = set()
    """Known not to be below this process, and so not read again."""

    def __init__(self) -> None:
        self._all: dict[int, list[int]] = {}
        if not _LISTS_CHILDREN and os.path.isdir("/proc/self"):
            pids = {int(name) for name in os.listdir("/proc") if name.isdigit()}
            strangers = ProcessTree._strangers & pids | {0}
            for pid in sorted(pids - strangers - {os.getpid()}):
                if fields := stat(f"/proc/{pid}"):
                    self._all.setdefault(int(fields[1]), []).append(pid)
                    if int(fields[1]) in strangers:
                        strangers.add(pid)
            ProcessTree._strangers = strangers

    def children(self, pid: int, main_thread_only: bool = False) -> list[int]:
        if not _LISTS_CHILDREN:
            return self._all.get(pid, [])
        tasks = [f"/proc/{pid}/task/{pid}"] if main_thread_only else threads(pid)
        return [int(word) for task in tasks for word in read(task + "/children").split()]

    def tree(self, pid: int) -> list[int]:
        found = [pid]
        for member in found:
            found += self.children(member)
        return found


def send(pids: Collection[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def signal_tree(pid: int, number: int) -> None:
    """Once to each process: a second TERM can cut a script's clean-up short."""
    members = ProcessTree().tree(pid)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, number)
    for member in members:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if os.getpgid(member) != pid:
                os.kill(member, number)


def kill_children(spared: Callable[[int], bool], prepare: Callable[[list[int]], None]) -> None:
    """Kill this process's children and all below them, and return when they are gone.

    ``prepare`` is first called with the processes that are about to be killed.
    """
    deadline = time.monotonic() + _PATIENCE
    prepared: set[int] = set()
    while time.monotonic() < deadline:
        family = ProcessTree()
        doomed = [pid for pid in family.children(os.getpid(), True) if not spared(pid)]
        if not doomed:
            return
        members = [member for pid in doomed for member in family.tree(pid)]
        if not prepared.issuperset(members):
            prepare(members)
            prepared.update(members)
        send(members, signal.SIGKILL)
        time.sleep(0.005)
        for pid in doomed:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)


class SignalProbe:
    """An idle process in a session of its own, as a trial is. It shows whom a signal reached.

    Whether SLURM's TERM goes to all of a job's processes depends on the site's ``ProctrackType``.
    """

    def __init__(self) -> None:
        self._process = None
        with contextlib.suppress(OSError):
            self._process = subprocess.Popen(["sleep", "2000000000"], start_new_session=True)

    def has_died(self, patience: float) -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return bool(self._process and self._process.wait(patience) == -signal.SIGTERM)
        return False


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
        self._careless: dict[int, bytes] = {}

    def start(
        self, key: str, argv: list[str], cores: Collection[int], **options: Any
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
                self._careless[process.pid] = key.encode()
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
            self._careless.pop(process.pid, None)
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
            return owner[1] in self._careless.values()
        return any(0 < _birth(top) <= _birth(pid) for top in self._careless)


def _birth(pid: int) -> int:
    fields = stat(f"/proc/{pid}")
    return int(fields[19]) if fields else 0


def exit_code(status: int) -> int:
    return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
