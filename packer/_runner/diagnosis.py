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
_PLAIN_BUG = re.compile(
    r"(Assertion|Attribute|FileNotFound|Import|Index|Key|ModuleNotFound|Name|Type|Value"
    r"|ZeroDivision)Error\b"
)
_TAIL = 6000


def sign_in(logs: Iterable[Path]) -> str | None:
    """``gpu_memory`` or ``memory`` if that ran out, or ``device`` for another error of a GPU."""
    tails = []
    for log in logs:
        with contextlib.suppress(OSError), log.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL))
            tails.append(file.read(_TAIL).decode("utf-8", "replace").splitlines())
    lines = [line for tail in tails for line in tail]
    if any(tail and _PLAIN_BUG.match(tail[-1]) for tail in tails):
        # A mere warning about memory is not why it failed, but an exception on the way may be.
        lines = [line for line in lines if re.match(r"[\w.]*Error\b", line)]
    text = "\n".join(lines)
    return next((name for name, pattern in _SIGNS.items() if re.search(pattern, text)), None)
