"""Reads host memory: whether the node is short of it, and how much processes hold."""

from __future__ import annotations

import contextlib
import os
import re
from typing import Iterable, Iterator, NamedTuple, Sequence

from packer._runner.process.procfs import read

_FULL = 0.95
_RESERVE = 2 << 30
"""A node with this much to spare is not short, however large it is."""
_UNLIMITED = 1 << 60
_CGROUP_NAMES = {"memory": ("memory.limit_in_bytes", "total_rss"), "": ("memory.max", "anon")}
"""For the controllers of cgroup v1 and v2, the file with the limit and the figure for the use."""


def _figure(path: str, name: str) -> int | None:
    """Return the number after a name, in a file that has a line for each name."""
    found = re.search(rb"(?m)^" + name.encode() + rb":?\s+(\d+)", read(path))
    return int(found[1]) if found else None


def oom_kills() -> int:
    """Return how often the kernel has killed a process for memory."""
    return _figure("/proc/vmstat", "oom_kill") or 0


def proportional_size(pids: Iterable[int]) -> int | None:
    """Return the processes' memory, with pages that they share counted once.

    It is too slow to ask at every sample.
    """
    paths = [f"/proc/{pid}/smaps_rollup" for pid in pids]
    sizes = [_figure(path, "Pss_Anon") or _figure(path, "Pss") for path in paths]
    return 1024 * sum(size or 0 for size in sizes) if any(sizes) else None


def prefer_for_oom_kill(pids: Iterable[int]) -> None:
    """Ask the kernel to take these processes, if it has to kill for memory before we do."""
    for pid in pids:
        with contextlib.suppress(OSError), open(f"/proc/{pid}/oom_score_adj", "w") as file:
            file.write("1000")


class _LimitedCgroup(NamedTuple):
    """A cgroup around this process that has a memory limit."""

    limit: int
    stat_file: str
    used_figure: str
    """The name of the figure in that file that counts against the limit."""


class MemoryGauge:
    """Says when trials use too much memory. ``allowed`` is what the job was planned to have."""

    def __init__(self, allowed: float | None) -> None:
        self._allowed = allowed
        self._cgroups = list(_limited_cgroups())

    def exceeds_allowance(self, sizes: Sequence[int]) -> bool:
        """Return whether several trials of these sizes together use more than is allowed."""
        if not self._allowed:
            return False
        return len(sizes) > 1 and sum(sizes) > self._allowed

    def is_short(self) -> bool:
        """Return whether memory is nearly full: on the machine, in a container or in a cgroup."""
        total_kib = _figure("/proc/meminfo", "MemTotal")
        free_kib = _figure("/proc/meminfo", "MemAvailable")
        if (
            total_kib
            and free_kib is not None
            and _is_nearly_full(1024 * total_kib, 1024 * free_kib)
        ):
            return True
        for cgroup in self._cgroups:
            used = _figure(cgroup.stat_file, cgroup.used_figure) or 0
            if _is_nearly_full(cgroup.limit, cgroup.limit - used):
                return True
        return False


def _is_nearly_full(total: int, free: int) -> bool:
    return free < min(_RESERVE, total * (1 - _FULL))


def _limited_cgroups() -> Iterator[_LimitedCgroup]:
    """Yield those of this process's cgroups, and of the ones above them, that limit memory."""
    for line in read("/proc/self/cgroup").decode().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers not in _CGROUP_NAMES:
            continue
        limit_file, used_figure = _CGROUP_NAMES[controllers]
        top = os.path.join("/sys/fs/cgroup", controllers)
        parts = path.strip("/").split("/")
        for folder in {os.path.join(top, *parts[:depth]) for depth in range(len(parts) + 1)}:
            limit = read(os.path.join(folder, limit_file)).strip()
            if limit.isdigit() and int(limit) < _UNLIMITED:
                yield _LimitedCgroup(int(limit), os.path.join(folder, "memory.stat"), used_figure)
