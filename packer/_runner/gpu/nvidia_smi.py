"""Reads the GPUs through ``nvidia-smi``, where NVML cannot be loaded."""

from __future__ import annotations

import contextlib
import subprocess

from packer._protocol.spec import GpuActivity
from packer._runner.gpu.device import Gpu, GpuProcess

_MIB = 1 << 20
_GPU_FIELDS = "index,uuid,name,memory.total,memory.free,memory.used,compute_mode"
_USE_FIELDS = "uuid,memory.used,utilization.gpu"


class NvidiaSmi:
    """A ``GpuReader`` that finds no GPUs where the program is missing or fails."""

    def __init__(self) -> None:
        self._fields = _USE_FIELDS + ",power.draw"
        self._activity: dict[str, GpuActivity] = {}

    def gpus(self) -> list[Gpu]:
        found = []
        for row in _query(f"--query-gpu={_GPU_FIELDS}"):
            if len(row) >= 7 and row[0].isdigit():
                total, free, used = (int(n) * _MIB if n.isdigit() else None for n in row[-4:-1])
                exclusive = "exclusive" in row[-1].lower()
                model = ", ".join(row[2:-4])
                found.append(Gpu(row[0], row[1], model, total, free, exclusive, used or 0))
        return found

    def memory_used(self, uuids: list[str]) -> dict[str, int]:
        """Read the memory, and with the same query what ``activity`` returns next."""
        rows = _query(f"--query-gpu={self._fields}")
        rows = [row for row in rows if len(row) >= 3 and row[0] in uuids]
        if not rows and not self._activity:
            self._fields = _USE_FIELDS  # One field that it does not know fails the whole query.
        for uuid, _, use, *watts in rows:
            self._activity[uuid] = GpuActivity(_number(use), None, _number("".join(watts)))
        return {row[0]: int(row[1]) * _MIB for row in rows if row[1].isdigit()}

    def activity(self, uuids: list[str]) -> dict[str, GpuActivity]:
        return dict(self._activity)

    def processes(self, uuids: list[str]) -> list[GpuProcess]:
        return [
            GpuProcess(int(row[0]), int(row[1]) * _MIB)
            for row in _query("--query-compute-apps=pid,used_memory")
            if len(row) == 2 and row[0].isdigit() and row[1].isdigit()
        ]


def _number(text: str) -> float | None:
    """Return None for ``[N/A]`` and its relatives."""
    try:
        return float(text)
    except ValueError:
        return None


def _query(option: str) -> list[list[str]]:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        command = ["nvidia-smi", option, "--format=csv,noheader,nounits"]
        answer = subprocess.run(command, capture_output=True, timeout=60, errors="replace")
        return [[cell.strip() for cell in line.split(",")] for line in answer.stdout.splitlines()]
    return []
