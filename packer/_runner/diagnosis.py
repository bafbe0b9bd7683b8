"""What the end of a failed trial's logs says about the cause."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path
from typing import Iterable

_SIGNS = {
    "gpu_memory": r"(?i:cuda[^\n]{0,40}out.of.memory)|cudaErrorMemoryAllocation|_ALLOC_FAILED"
    r"|ResourceExhaustedError|RESOURCE_EXHAUSTED: Out of memory"
    r"|(?:torch|cupy)[.\w]*OutOfMemoryError",
    "memory": r"MemoryError\b|std::bad_alloc|Cannot allocate memory|can't allocate memory",
    "device": r"CUDA (?:error|unknown error|driver init)|ECC error|No CUDA GPUs are available"
    r"|CUDA_ERROR_|fallen off the bus",
}
_TAIL = 6000


def sign_in(logs: Iterable[Path]) -> str | None:
    """``gpu_memory`` or ``memory`` if that ran out, or ``device`` for another error of a GPU."""
    text = ""
    for log in logs:
        with contextlib.suppress(OSError), log.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL))
            text += file.read(_TAIL).decode("utf-8", "replace")
    return next((name for name, pattern in _SIGNS.items() if re.search(pattern, text)), None)
