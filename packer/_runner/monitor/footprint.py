"""Measures a trial's memory as the kernel charges it: shared memory counts, and each page once.

Pages of files on a disk do not count, since other trials share them and the kernel can drop them.
"""

from __future__ import annotations

import os
import time
from typing import Collection, NamedTuple

from packer._runner.monitor.memory_files import FileSizes
from packer._runner.process.procfs import (
    FILE_PAGES,
    RESIDENT_PAGES,
    figure,
    mapped_inodes,
    read,
    statm,
)

_PAGE = os.sysconf("SC_PAGE_SIZE")
_NEGLIGIBLE = 4 << 20
"""Bytes that may be counted twice."""
_CHANGE = 0.05
"""A change by this share of the resident memory is worth a new count."""


class _Sizes(NamedTuple):
    """The bytes of one process."""

    anonymous: int
    shared: int


class Footprint:
    """One attempt's memory.

    A ``count`` divides each page among the processes that have it, which takes some 50 ms for
    each gigabyte. A ``glance`` takes microseconds, and adds what they have gained since.
    """

    def __init__(self) -> None:
        self.size = 0
        self.peak = 0
        self.most_mapped = 0
        """The most that one process has had resident of files and of shared memory."""
        self.counted_at = self._began = time.monotonic()
        self._resident: dict[int, _Sizes] = {}
        self._mapped_pages: dict[int, int] = {}
        self._resident_at_count: dict[int, _Sizes] = {}
        self._anonymous_of_others: dict[int, int] = {}
        """For each process, the part of its anonymous memory that counts for another one."""
        self._shared_at_count = 0
        self._shared_outside_files = 0
        self.files: FileSizes = {}
        """Those that the attempt keeps in memory. Its owner sets them."""

    def glance(self, pids: Collection[int]) -> None:
        """Read the processes' resident memory, and bring ``size`` up to date."""
        before, self._resident = self._resident, {}
        mapped_before, self._mapped_pages = self._mapped_pages, {}
        for pid in pids:
            fields = statm(pid)
            if not fields or not int(fields[RESIDENT_PAGES]):
                continue
            mapped = self._mapped_pages[pid] = int(fields[FILE_PAGES])
            if mapped == mapped_before.get(pid):
                shared = before[pid].shared
            else:
                shared = 1024 * (figure(read(f"/proc/{pid}/status"), "RssShmem") or 0)
            anonymous = _PAGE * (int(fields[RESIDENT_PAGES]) - mapped)
            self._resident[pid] = _Sizes(anonymous, shared)
            self.most_mapped = max(self.most_mapped, _PAGE * mapped)
        self._estimate()

    def _estimate(self) -> None:
        """Set ``size`` from the last count and the last glance."""
        anonymous = 0
        for pid, sizes in self._resident.items():
            # Until it is counted, a new process is taken for a fork that has nothing of its own.
            of_others = self._anonymous_of_others.setdefault(pid, sizes.anonymous)
            anonymous += max(0, sizes.anonymous - of_others)
        now, then = _largest(self._resident), _largest(self._resident_at_count)
        mapped = max(0, self._shared_at_count + now.shared - then.shared)
        shared = max(mapped, sum(self.files.values()) + min(self._shared_outside_files, mapped))
        self.size = max(anonymous, now.anonymous) + shared
        self.peak = max(self.peak, self.size)

    def has_changed(self) -> bool:
        """Return whether its processes have grown or shrunk since the last count."""
        total, then = _total(self._resident), _total(self._resident_at_count)
        return abs(total - then) > max(_NEGLIGIBLE, _CHANGE * then)

    def is_count_due(self) -> bool:
        """Return whether it has changed since the last count, or that is old."""
        now = time.monotonic()
        # A fork that writes to its parent's pages grows, and no glance shows that.
        return self.has_changed() or now > self.counted_at + max(0.5, (now - self._began) / 8)

    def count(self) -> None:
        """Count each page once, whichever of its processes and files have it."""
        self.counted_at = time.monotonic()
        resident = self._resident
        parts = resident
        if _total(resident) - _largest(resident).anonymous > _NEGLIGIBLE:
            parts = {pid: _own_part(pid, sizes) for pid, sizes in resident.items()}
            self.glance(list(resident))
            if _total(self._resident) < _total(resident) * (1 - _CHANGE) - _NEGLIGIBLE:
                return  # The pages of a process that has ended meanwhile were counted twice.
        self._resident_at_count = self._resident
        self._anonymous_of_others = {
            pid: max(0, sizes.anonymous - parts[pid].anonymous)
            for pid, sizes in self._resident.items()
        }
        self._shared_at_count = sum(part.shared for part in parts.values())
        mapped: set[int] = set()
        if self.files:
            mapped = mapped.union(*(mapped_inodes(pid) for pid in parts if parts[pid].shared))
        in_both = sum(size for (_, inode), size in self.files.items() if inode in mapped)
        self._shared_outside_files = max(0, self._shared_at_count - in_both)
        self._estimate()


def _own_part(pid: int, resident: _Sizes) -> _Sizes:
    """Return a process's memory, with each page divided among all that have it."""
    text = read(f"/proc/{pid}/smaps_rollup")
    anonymous = figure(text, "Pss_Anon")
    if anonymous is not None:
        return _Sizes(1024 * anonymous, 1024 * (figure(text, "Pss_Shmem") or 0))
    # Kernels before 5.3 give one figure for all kinds of pages, and those before 4.14 none.
    whole = figure(text, "Pss")
    share = min(1, 1024 * whole / max(1, sum(resident))) if whole else 1
    return _Sizes(int(share * resident.anonymous), int(share * resident.shared))


def _total(processes: dict[int, _Sizes]) -> int:
    return sum(map(sum, processes.values()))


def _largest(processes: dict[int, _Sizes]) -> _Sizes:
    """Return the most that any of the processes has of each kind."""
    return _Sizes(*map(max, zip(_Sizes(0, 0), *processes.values())))
