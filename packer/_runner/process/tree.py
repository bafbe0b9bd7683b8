"""Finds and ends process trees. Nothing that a trial starts can leave its tree or outlive it.

A trial's first process adopts the orphans below it, daemons included. When it ends they pass to
the runner, so a child of the runner that it did not start belongs to a trial that is over.
"""

from __future__ import annotations

import contextlib
import os
import signal
import time
from typing import Callable, ClassVar, Collection

from packer._runner.process.procfs import PARENT_PID, read, stat, threads

_PR_SET_CHILD_SUBREAPER = 36
_LISTS_CHILDREN = os.path.exists(f"/proc/self/task/{os.getpid()}/children")
_KILL_TIMEOUT = 30.0
"""A process stuck in the kernel cannot be killed, and is not waited for longer than this."""


def _load_adopt_orphans() -> Callable[[], object]:
    """Return a function that makes its caller the parent of all orphans below it, if it can."""
    try:
        import ctypes

        prctl = ctypes.CDLL(None).prctl
    except (ImportError, OSError, AttributeError):
        return lambda: None
    return lambda: prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


adopt_orphans = _load_adopt_orphans()


class ProcessTree:
    """Who is whose child, at about one moment."""

    _unrelated: ClassVar[set[int]] = set()
    """Known not to be below this process, and so not read again."""

    def __init__(self) -> None:
        self._children: dict[int, list[int]] = {}
        if not _LISTS_CHILDREN and os.path.isdir("/proc/self"):
            self._read_all_parents()

    def _read_all_parents(self) -> None:
        """Read every process's parent, for a kernel that does not list a process's children."""
        pids = {int(name) for name in os.listdir("/proc") if name.isdigit()}
        unrelated = (ProcessTree._unrelated & pids) | {0}
        for pid in sorted(pids - unrelated - {os.getpid()}):
            if fields := stat(f"/proc/{pid}"):
                parent = int(fields[PARENT_PID])
                self._children.setdefault(parent, []).append(pid)
                if parent in unrelated:
                    unrelated.add(pid)
        ProcessTree._unrelated = unrelated

    def children(self, pid: int, main_thread_only: bool = False) -> list[int]:
        """List a process's children. Adopted orphans are children of its main thread."""
        if not _LISTS_CHILDREN:
            return self._children.get(pid, [])
        tasks = [f"/proc/{pid}/task/{pid}"] if main_thread_only else threads(pid)
        return [int(word) for task in tasks for word in read(task + "/children").split()]

    def tree(self, pid: int) -> list[int]:
        """List a process and all below it, parents first."""
        found = [pid]
        for member in found:
            found += self.children(member)
        return found


def send(pids: Collection[int], number: int) -> None:
    """Signal those of the processes that still exist."""
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def signal_tree(pid: int, number: int) -> None:
    """Signal a process, its group and all below it.

    Each gets the signal once, since a second TERM can cut a script's clean-up short.
    """
    members = ProcessTree().tree(pid)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, number)
    for member in members:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if os.getpgid(member) != pid:
                os.kill(member, number)


def kill_children(is_spared: Callable[[int], bool], prepare: Callable[[list[int]], None]) -> None:
    """Kill this process's children and all below them, and return when they are gone.

    ``prepare`` is first called with the processes that are about to be killed.
    """
    deadline = time.monotonic() + _KILL_TIMEOUT
    prepared: set[int] = set()
    while time.monotonic() < deadline:
        processes = ProcessTree()
        children = processes.children(os.getpid(), main_thread_only=True)
        children = [pid for pid in children if not is_spared(pid)]
        if not children:
            return
        members = [member for pid in children for member in processes.tree(pid)]
        if not prepared.issuperset(members):
            prepare(members)
            prepared.update(members)
        send(members, signal.SIGKILL)
        time.sleep(0.005)
        for pid in children:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)


def exit_code(status: int) -> int:
    """Convert a status from ``os.wait`` to the exit code that a shell would give."""
    if os.WIFSIGNALED(status):
        return 128 + os.WTERMSIG(status)
    return os.WEXITSTATUS(status)
