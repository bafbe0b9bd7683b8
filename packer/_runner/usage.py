"""What a trial's process tree uses."""

from __future__ import annotations

import os
import time
from collections import Counter
from typing import Any

from .processes import Family, read, stat, threads

_PAGE = os.sysconf("SC_PAGE_SIZE")
_TICKS = os.sysconf("SC_CLK_TCK")
_MOST_SAMPLES = 120
_MOST_THREADS = 128


class Meter:
    def __init__(self) -> None:
        self.pids: list[int] = []
        self.memory = self.peak_memory = self._file_pages = 0
        self.gpu_memory: int | None = None
        self.peak_gpu_memory: int | None = None
        self._gpu_seen: float | None = None
        self.gpu_use: list[float] = []
        self.crowd = 0.0
        """Trials on its GPU, itself included, summed over its seconds."""
        self.samples: list[list[Any]] = []
        """Seconds, CPUs in use, memory, GPU memory and the card's use in percent."""
        self._began = self._at = time.monotonic()
        self._ticks = self._looks = self._threads = self._counted_ticks = 0
        self._thread_ticks: dict[str, int] = {}
        self._busy: Counter[int] = Counter()
        """CPU time spent with each number of busy threads."""
        self._stride, self._top_share = 1, 1.0

    def find(self, family: Family, top: int) -> None:
        self.pids = family.tree(top)
        found = {pid: fields for pid in self.pids for fields in [stat(f"/proc/{pid}")] if fields}
        if not found:
            return
        own = {pid: int(fields[11]) + int(fields[12]) for pid, fields in found.items()}
        ticks = sum(own.values()) + sum(int(f[13]) + int(f[14]) for f in found.values())
        self._threads = max(self._threads, sum(int(fields[17]) for fields in found.values()))
        self._looks += 1
        busiest = max(own, key=own.__getitem__)
        if own[busiest] > _TICKS / 4 and (self._looks < 8 or self._looks % 8 == 0):
            self._count_busy_threads(busiest, ticks)
            self._top_share = own[busiest] / ticks
        if self._looks % self._stride == 0:
            now = time.monotonic()
            cpus = max(0, ticks - self._ticks) / _TICKS / max(now - self._at, 0.1)
            use = self.gpu_use[-1] if self.gpu_use else None
            age = round(now - self._began, 1)
            self.samples.append([age, round(cpus, 2), self.memory, self.gpu_memory, use])
            self._ticks, self._at = ticks, now
            if len(self.samples) > _MOST_SAMPLES:
                self.samples, self._stride = self.samples[::2], 2 * self._stride

    def _count_busy_threads(self, pid: int, of_all: int) -> None:
        """Since the last count, so that start-up does not pass for the work."""
        found = ((path, stat(path)) for path in threads(pid)[:_MOST_THREADS])
        now = {path: int(fields[11]) + int(fields[12]) for path, fields in found if fields}
        spent = [ticks - self._thread_ticks.get(path, 0) for path, ticks in now.items()]
        if of_all > self._counted_ticks and any(spent):
            self._busy[sum(8 * ticks > max(spent) for ticks in spent)] += sum(spent)
        self._thread_ticks, self._counted_ticks = now, of_all

    def weigh(self) -> None:
        """Without pages of files, which neighbours share and the kernel can drop."""
        pages = [
            fields for pid in self.pids for fields in [read(f"/proc/{pid}/statm").split()] if fields
        ]
        self.memory = _PAGE * sum(int(fields[1]) - int(fields[2]) for fields in pages)
        self.peak_memory = max(self.peak_memory, self.memory)
        self._file_pages = max([self._file_pages, *(int(fields[2]) for fields in pages)])

    def on_gpu(self, memory: int | None, use: float | None) -> None:
        if memory is not None:
            self.gpu_memory, self._gpu_seen = memory, round(time.monotonic() - self._began, 1)
            self.peak_gpu_memory = max(memory, self.peak_gpu_memory or 0)
        if use is not None:
            self.gpu_use.append(use)

    def summary(self, seconds: float, cpu_seconds: float, largest: int) -> dict[str, Any]:
        """``largest`` is the kernel's figure for one process, which no peak escapes."""
        found = {
            "cpu_s": round(max(cpu_seconds, self._ticks / _TICKS), 3),
            "memory": max(self.peak_memory, largest - self._file_pages * _PAGE),
            "threads": self._threads or None,
            "busy_threads": self._busy.most_common(1)[0][0] if self._busy else None,
            "top_process_share": round(self._top_share, 2) if self._busy else None,
            "gpu_memory": self.peak_gpu_memory,
            "gpu_seen_s": self._gpu_seen,
            "gpu_use": round(sum(self.gpu_use) / len(self.gpu_use), 1) if self.gpu_use else None,
            "per_gpu": round(max(1, self.crowd / seconds), 2) if self.crowd else None,
        }
        return {name: value for name, value in found.items() if value is not None}
