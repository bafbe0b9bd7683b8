"""Reads the ``metrics.json`` that a script writes itself."""

from __future__ import annotations

import contextlib
import itertools
import json
import math
import re
from pathlib import Path
from typing import Any, Iterator

from packer._runner.files import UNTOUCHED
from packer._runner.metrics.series import Pairs

_LARGEST_FILE = 16 << 20
_DEEPEST = 7
_NOT_SPACE = re.compile(r"\S")


def written(folders: list[Path]) -> Pairs:
    """Return the metrics of all such files in the folders, one file after another."""
    return itertools.chain.from_iterable(in_files(folders))


def in_files(folders: list[Path]) -> Iterator[Pairs]:
    """Yield the metrics of each such file that the script has written in the folders."""
    for folder in folders:
        for path in (folder / "outputs" / "metrics.json", folder / "metrics.json"):
            with contextlib.suppress(OSError):
                info = path.stat()
                # One that came with the code is from a run by hand.
                if info.st_size < _LARGEST_FILE and info.st_mtime != UNTOUCHED:
                    yield _flatten(_documents(path.read_bytes()), "", 0)


def _documents(content: bytes) -> list[Any]:
    """Parse one JSON value, or several in a row, up to the first that is damaged.

    Some scripts append a line for each epoch.
    """
    text = content.decode(json.detect_encoding(content), "replace")
    found = []
    at = 0
    with contextlib.suppress(ValueError, RecursionError):
        while start := _NOT_SPACE.search(text, at):
            document, at = json.JSONDecoder().raw_decode(text, start.start())
            if isinstance(document, list):
                found += document
            else:
                found.append(document)
    return found


def _flatten(data: Any, prefix: str, depth: int) -> Iterator[tuple[str, float]]:
    """Yield the numbers in a JSON value, each named by its keys joined with dots."""
    if depth > _DEEPEST:
        return
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _flatten(value, f"{prefix}.{key}" if prefix else key, depth + 1)
    elif isinstance(data, list):
        for item in data:
            if not isinstance(item, list):  # A list of lists is a matrix, not a series.
                yield from _flatten(item, prefix, depth + 1)
    elif prefix and isinstance(data, (int, float)) and not isinstance(data, bool):
        is_huge_integer = isinstance(data, int) and abs(data) >= 1e300
        yield prefix, math.inf if is_huge_integer else data
