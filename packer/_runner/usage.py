"""What a trial's process tree uses."""

from __future__ import annotations

import os
from typing import Any

from .processes import Family, read

_PAGE = os.sysconf("SC_PAGE_SIZE")


class Meter:
    def __init__(self) -> None:
        self.pids: list[int] = []
        self.memory = self.peak_memory = 0

    def find(self, family: Family, top: int) -> None:
        self.pids = family.tree(top)

    def weigh(self) -> None:
        """Without pages of files, which neighbours share and the kernel can drop."""
        pages = (read(f"/proc/{pid}/statm").split() for pid in self.pids)
        self.memory = _PAGE * sum(int(fields[1]) - int(fields[2]) for fields in pages if fields)
        self.peak_memory = max(self.peak_memory, self.memory)

    def summary(self, cpu_seconds: float) -> dict[str, Any]:
        return {"cpu_s": round(cpu_seconds, 3), "memory": self.peak_memory}
