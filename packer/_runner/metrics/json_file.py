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

_MOST_JSON = 16 << 20
_NOT_SPACE = re.compile(r"\S")


def written(folders: list[Path]) -> Pairs:
    return itertools.chain.from_iterable(in_files(folders))


def in_files(folders: list[Path]) -> Iterator[Pairs]:
    for folder in folders:
        for path in (folder / "outputs" / "metrics.json", folder / "metrics.json"):
            with contextlib.suppress(OSError):
                facts = path.stat()
                # One that came with the code is from a run by hand.
                if facts.st_size < _MOST_JSON and facts.st_mtime != UNTOUCHED:
                    yield _flatten(_documents(path.read_bytes()), "", 0)


def _documents(content: bytes) -> list[Any]:
    """One JSON value, or several in a row, as from a script that appends a line for each epoch."""
    text, found, at = content.decode(json.detect_encoding(content), "replace"), [], 0
    with contextlib.suppress(ValueError, RecursionError):
        while start := _NOT_SPACE.search(text, at):
            document, at = json.JSONDecoder().raw_decode(text, start.start())
            found += document if isinstance(document, list) else [document]
    return found


def _flatten(data: Any, prefix: str, depth: int) -> Iterator[tuple[str, float]]:
    if depth > 7:
        return
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _flatten(value, f"{prefix}.{key}" if prefix else key, depth + 1)
    elif isinstance(data, list):
        # A list of lists is a matrix, not a series.
        for item in (item for item in data if not isinstance(item, list)):
            yield from _flatten(item, prefix, depth + 1)
    elif prefix and isinstance(data, (int, float)) and not isinstance(data, bool):
        yield prefix, data if abs(data) < 1e300 or isinstance(data, float) else math.inf
