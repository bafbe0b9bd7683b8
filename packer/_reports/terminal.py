"""Prints users' text as it is, with no markup and no escape sequences."""

import os
import sys
from pathlib import Path

from rich.console import Console


def console(*, stderr: bool = False) -> Console:
    """Make a console for stdout or stderr. A log that sets no width gets 100 columns."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() or "COLUMNS" in os.environ else 100
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def visible(text: str) -> str:
    """Write line ends and other control characters as Python does."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def printable(text: str) -> str:
    """Escape control characters, and what the terminal cannot encode."""
    clean = "\n".join(map(visible, text.split("\n")))
    encoding = sys.stdout.encoding or "utf-8"
    return clean.encode(encoding, "backslashreplace").decode(encoding)


def printable_line(text: str) -> str:
    """Make a text printable, with its line breaks spelt out too."""
    return printable(text).replace("\n", "\\n")


def say(text: str, style: str | None = None, *, stderr: bool = False) -> None:
    """Print a text without wrapping it, so that paths and links can be copied."""
    console(stderr=stderr).print(printable(text), style=style, soft_wrap=True)


def shown(path: Path, base: Path) -> str:
    """Write a path relative to ``base`` if it lies there, and otherwise in full."""
    return str(path.relative_to(base) if path.is_relative_to(base) else path)


def with_short_paths(line: str, base: Path) -> str:
    """Make the paths in a line relative, where they are under this folder."""
    return line.replace(f" {base}/", " ")
