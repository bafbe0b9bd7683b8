"""Consoles that print users' text as it is."""

import os
import sys
from pathlib import Path

from rich.console import Console


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() or "COLUMNS" in os.environ else 100
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def printable(text: str) -> str:
    """Without escape sequences, and in what the terminal can encode."""
    clean = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    return clean.encode(encoding, "backslashreplace").decode(encoding)


def say(text: str, style: str | None = None, *, stderr: bool = False) -> None:
    """Never wrapped, so that paths and links can be copied."""
    console(stderr=stderr).print(printable(text), style=style, soft_wrap=True)


def shown(path: Path, base: Path) -> str:
    return str(path.relative_to(base) if path.is_relative_to(base) else path)
