"""Reads what /proc says of a process."""

from __future__ import annotations

import os
import re
from typing import Iterator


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
