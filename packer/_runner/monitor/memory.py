"""Host memory: whether the node is short, and whose fault that is."""

from __future__ import annotations

import contextlib
import os
import re
from typing import Iterable, Sequence

from packer._runner.process.procfs import read

_FULL = 0.95
_RESERVE = 2 << 30
"""A node with this much to spare is not short, however large it is."""


def _figure(path: str, name: str) -> int | None:
    found = re.search(rb"(?m)^" + name.encode() + rb":?\s+(\d+)", read(path))
    return int(found[1]) if found else None


def oom_kills() -> int:
    """How often the kernel has killed for memory."""
    return _figure("/proc/vmstat", "oom_kill") or 0


def proportional_size(pids: Iterable[int]) -> int | None:
    """Counts pages that processes share only once. Too slow to ask at every sample."""
    paths = [f"/proc/{pid}/smaps_rollup" for pid in pids]
    sizes = [_figure(path, "Pss_Anon") or _figure(path, "Pss") for path in paths]
    return 1024 * sum(size or 0 for size in sizes) if any(sizes) else None


def prefer_for_oom_kill(pids: Iterable[int]) -> None:
    """If the kernel has to kill before we do, it is to take these."""
    for pid in pids:
        with contextlib.suppress(OSError), open(f"/proc/{pid}/oom_score_adj", "w") as file:
            file.write("1000")


class MemoryGauge:
    def __init__(self, allowed: float | None) -> None:
        """``allowed`` is what the job was planned to have."""
        self.allowed = allowed
        self._groups = list(_limited_groups())

    def exceeds_allowance(self, sizes: Sequence[int]) -> bool:
        return bool(self.allowed and len(sizes) > 1 and sum(sizes) > self.allowed)

    def is_short(self) -> bool:
        """By the machine's own figures, or those of a container or a job's cgroup."""
        total, free = (_figure("/proc/meminfo", name) for name in ("MemTotal", "MemAvailable"))
        rooms = [(1024 * total, 1024 * free)] if total and free is not None else []
        for limit, path, name in self._groups:
            rooms.append((limit, limit - (_figure(path, name) or 0)))
        return any(free < min(_RESERVE, total * (1 - _FULL)) for total, free in rooms)


def _limited_groups() -> Iterable[tuple[int, str, str]]:
    for line in read("/proc/self/cgroup").decode().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        top = os.path.join("/sys/fs/cgroup", controllers)
        file, used = (
            ("memory.limit_in_bytes", "total_rss") if controllers else ("memory.max", "anon")
        )
        parts = path.strip("/").split("/")
        for folder in {os.path.join(top, *parts[:depth]) for depth in range(len(parts) + 1)}:
            limit = read(os.path.join(folder, file)).strip()
            if limit.isdigit() and int(limit) < 1 << 60:
                yield int(limit), os.path.join(folder, "memory.stat"), used
