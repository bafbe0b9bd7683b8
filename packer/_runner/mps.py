"""NVIDIA's Multi-Process Service, private to one job."""

from __future__ import annotations

import contextlib
import subprocess
from pathlib import Path
from typing import Any, Mapping, Sequence

from .files import Events
from .gpus import Card

_CONTROL = "nvidia-cuda-mps-control"


class Mps:
    def __init__(self, env: Mapping[str, str], folder: Path) -> None:
        self.places = {
            "CUDA_MPS_PIPE_DIRECTORY": str(folder),
            "CUDA_MPS_LOG_DIRECTORY": str(folder),
        }
        self._env, self._folder = {**env, **self.places}, folder
        self.is_on = False

    def start(self, cards: Sequence[Card], events: Events) -> None:
        self._folder.mkdir()
        self._env["CUDA_VISIBLE_DEVICES"] = _names(cards)
        try:
            subprocess.run(
                [_CONTROL, "-d"], env=self._env, check=True, timeout=60, stdin=subprocess.DEVNULL
            )
            self.is_on = True
        except (OSError, subprocess.SubprocessError) as error:
            events.note(f"MPS did not start ({error}), so trials share GPUs without it.")

    def variables(self, cards: Sequence[Card], need: Mapping[str, Any]) -> dict[str, str]:
        if not self.is_on or not cards:
            return {}
        found = {**self.places, "CUDA_VISIBLE_DEVICES": _names(cards)}
        if need["gpu_memory"] and not need["whole"]:
            found["CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"] = f"0={need['gpu_memory'] >> 20}M"
        return found

    def stop(self) -> None:
        if self.is_on:
            with contextlib.suppress(OSError, subprocess.SubprocessError):
                subprocess.run([_CONTROL], env=self._env, input=b"quit\n", timeout=20)


def _names(cards: Sequence[Card]) -> str:
    """The daemon numbers its cards anew, so numbers would mean other cards to its clients."""
    return ",".join(card.uuid or card.device for card in cards)
