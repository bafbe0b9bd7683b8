"""What a trial's process tree uses."""

from __future__ import annotations

import os
import time
from collections import Counter
from dataclasses import replace

from packer._protocol.status import TrialUsage
from packer._runner.gpu.usage import GpuMeter
from packer._runner.process.launcher import ProcessEnd
from packer._runner.process.procfs import read, scheduling, stat, threads
from packer._runner.process.tree import ProcessTree

_PAGE = os.sysconf("SC_PAGE_SIZE")
_TICKS = os.sysconf("SC_CLK_TCK")
_MOST_SAMPLES = 120
_MOST_THREADS = 128


class UsageMeter:
    def __init__(self) -> None:
        self.pids: list[int] = []
        self.memory = self.peak_memory = self._file_pages = 0
        self.gpu = GpuMeter()
        self.samples: list[list[float | None]] = []
        """Seconds, CPUs in use, memory, GPU memory and the fields of its GPU's ``GpuActivity``."""
        self._began = self._at = time.monotonic()
        self._ticks = self._looks = self._threads = self._counted_ticks = 0
        self._thread_ticks: dict[str, int] = {}
        self._busy: Counter[int] = Counter()
        """CPU time spent with each number of busy threads."""
        self._scheduling: dict[str, tuple[float, float]] = {}
        """Of each thread that has been the busiest, the seconds that it has run and waited."""
        self._busiest_thread = ""
        self._stride, self._top_share = 1, 1.0

    def find(self, processes: ProcessTree, top: int) -> None:
        self.pids = processes.tree(top)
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
        self._read_scheduling(top, busiest)
        if self._looks % self._stride == 0:
            now = time.monotonic()
            cpus = max(0, ticks - self._ticks) / _TICKS / max(now - self._at, 0.1)
            age = round(now - self._began, 1)
            activity = [value and round(value, 1) for value in self.gpu.latest]
            self.samples.append([age, round(cpus, 2), self.memory, self.gpu.memory, *activity])
            self._ticks, self._at = ticks, now
            if len(self.samples) > _MOST_SAMPLES:
                self.samples, self._stride = self.samples[::2], 2 * self._stride

    def _read_scheduling(self, top: int, busiest: int) -> None:
        """Read the busiest thread's times, unless it is the first, which is read at the end."""
        thread = self._busiest_thread
        if not thread.startswith(f"/proc/{busiest}/"):
            thread = f"/proc/{busiest}/task/{busiest}"
        if thread != f"/proc/{top}/task/{top}" and (times := scheduling(thread)):
            self._scheduling[thread] = times

    def _count_busy_threads(self, pid: int, of_all: int) -> None:
        """Since the last count, so that start-up does not pass for the work."""
        found = ((path, stat(path)) for path in threads(pid)[:_MOST_THREADS])
        now = {path: int(fields[11]) + int(fields[12]) for path, fields in found if fields}
        spent = [ticks - self._thread_ticks.get(path, 0) for path, ticks in now.items()]
        if of_all > self._counted_ticks and any(spent):
            self._busy[sum(8 * ticks > max(spent) for ticks in spent)] += sum(spent)
            self._busiest_thread = list(now)[spent.index(max(spent))]
        self._thread_ticks, self._counted_ticks = now, of_all

    def read_memory(self) -> None:
        """Without pages of files, which neighbours share and the kernel can drop."""
        pages = [
            fields for pid in self.pids for fields in [read(f"/proc/{pid}/statm").split()] if fields
        ]
        self.memory = _PAGE * sum(int(fields[1]) - int(fields[2]) for fields in pages)
        self.peak_memory = max(self.peak_memory, self.memory)
        self._file_pages = max([self._file_pages, *(int(fields[2]) for fields in pages)])

    def summary(self, seconds: float, ended: ProcessEnd) -> TrialUsage:
        """Return the usage of an attempt that has run for ``seconds``."""
        cpu_seconds = max(ended.cpu_seconds, self._ticks / _TICKS)
        return replace(
            self.gpu.summary(),
            cpu_s=round(cpu_seconds, 3),
            cpu_wait_s=self._time_lost_waiting(seconds, cpu_seconds, ended),
            # The kernel's figure for the largest process misses no peak.
            memory=max(self.peak_memory, ended.largest - self._file_pages * _PAGE),
            threads=self._threads or None,
            busy_threads=self._busy_threads if self._busy else None,
            top_process_share=round(self._top_share, 2) if self._busy else None,
        )

    @property
    def _busy_threads(self) -> int:
        return self._busy.most_common(1)[0][0] if self._busy else 1

    def _time_lost_waiting(
        self, seconds: float, cpu_seconds: float, ended: ProcessEnd
    ) -> float | None:
        """Estimate how much sooner it would have ended with the node's cores to itself.

        The kernel says how long a thread has waited for a core. All of a trial's threads are on
        the same cores, so they are taken to wait as long for each second of work as those seen.
        """
        if ended.scheduling is None:
            return None
        seen = [*self._scheduling.values(), ended.scheduling]
        ran, waited = (sum(column) for column in zip(*seen))
        side_by_side = min(self._busy_threads / self._top_share, os.cpu_count() or 1)
        work = cpu_seconds / side_by_side
        lost = work * waited / ran if ran else 0
        return round(max(0, min(lost, seconds - work)), 3)
