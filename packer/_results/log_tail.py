"""The end of a log, made safe to print."""

import os
from pathlib import Path

_TAIL_BYTES = 8192
_LONGEST_LINE = 300


def last_lines(path: Path, count: int) -> list[str]:
    """Return the last lines that are not blank, with a space for each control character."""
    try:
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - _TAIL_BYTES))
            lines = file.read(_TAIL_BYTES).decode(errors="replace").splitlines()
    except OSError:
        return []
    shown = ("".join(c if c.isprintable() else " " for c in line).rstrip() for line in lines)
    return [line[:_LONGEST_LINE] for line in shown if line][-count:]
