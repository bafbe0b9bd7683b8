"""The GPUs that this job was given."""

from __future__ import annotations

import contextlib
import os
import subprocess
from dataclasses import dataclass, replace
from typing import Mapping

_MIB = 1 << 20
_FIELDS = "index,uuid,name,memory.total,memory.free,memory.used,compute_mode"


@dataclass(frozen=True)
class Card:
    device: str
    """How CUDA_VISIBLE_DEVICES names it."""
    uuid: str = ""
    model: str | None = None
    total: int | None = None
    free: int | None = None
    exclusive: bool = False
    used: int = 0
    """Before any trial of ours."""


def given_cards(environ: Mapping[str, str] = os.environ) -> list[Card]:
    listed = environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        return installed_cards()
    names = []
    for name in (part.strip() for part in listed.split(",")):
        # CUDA stops at the first entry that names no device, such as -1 or SLURM's NoDevFiles.
        if not (name.isdigit() or name.startswith(("GPU-", "MIG-"))) or name in names:
            break
        names.append(name)
    installed = installed_cards() if names else []
    return [_described(name, installed) for name in names]


def _described(name: str, installed: list[Card]) -> Card:
    for card in installed:
        if name == card.device or (name.startswith("GPU-") and card.uuid.startswith(name)):
            return replace(card, device=name)
    return Card(name)


def installed_cards() -> list[Card]:
    """As nvidia-smi numbers them, which is CUDA's order under CUDA_DEVICE_ORDER=PCI_BUS_ID."""
    cards = []
    for row in query(f"--query-gpu={_FIELDS}"):
        if len(row) >= 7 and row[0].isdigit():
            total, free, used = (int(n) * _MIB if n.isdigit() else None for n in row[-4:-1])
            exclusive = "exclusive" in row[-1].lower()
            model = ", ".join(row[2:-4])
            cards.append(Card(row[0], row[1], model, total, free, exclusive, used or 0))
    return cards


def query(option: str) -> list[list[str]]:
    """nvidia-smi's answer in rows; none where it is missing or fails."""
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        command = ["nvidia-smi", option, "--format=csv,noheader,nounits"]
        answer = subprocess.run(command, capture_output=True, timeout=60, errors="replace")
        return [[cell.strip() for cell in line.split(",")] for line in answer.stdout.splitlines()]
    return []
