"""A trial's metrics: from lines that it printed, its MLflow calls, and its own metrics.json."""

from __future__ import annotations

import contextlib
import itertools
import json
import math
import re
from pathlib import Path
from typing import Any, Iterable, Iterator, Sequence, Tuple

from packer._runner.files import UNTOUCHED
from packer._runner.metrics.series import Series

Pairs = Iterable[Tuple[str, float]]
"""Names and values, in the order in which they were reported."""

MOST_METRICS = 200
_WINDOW = 2 << 20
_MOST_JSON = 16 << 20
_NOISE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|View run .{0,300} at: ")
"""Colours, and MLflow's line that repeats the run's name."""
_VALUE = (
    r"""['"]?[ \t]{0,20}[:=][ \t]{0,20}(?:(?:tensor|np\.float\d\d)\(|')?"""
    r"([-+]?(?:(?:\d{1,30}(?:\.\d{1,30}|\.(?=[eE][-+]?\d))?|\.\d{1,30})"
    r"(?:[eE][-+]?\d{1,3})?|(?i:nan|inf(?:inity)?)))"
    r"(?![\w/]|[.:,-]\d)"
)
_PAIR = re.compile(r"(?<![\w./@-])([^\W\d][\w./@-]{0,80})" + _VALUE)
_NOT_SPACE = re.compile(r"\S")
_NOT_METRICS = re.compile(r"\.(py|cc|cpp|cu|c|h)$|^(cuda|localhost)$|^//")


class ObjectiveReader:
    """Finds one metric in a log. Its name may hold spaces, or the manifest may give a pattern."""

    def __init__(self, metric: str, pattern: str | None = None, maximize: bool = True) -> None:
        self.metric, self.maximize = metric, maximize
        self._clue = b"" if pattern else metric.encode()
        named = r"(?<![\w./@-])" + re.escape(metric) + _VALUE
        self._pattern = re.compile(pattern or named, re.MULTILINE)

    def values(self, lines: bytes) -> Iterator[float]:
        if self._clue in lines:
            for match in self._pattern.finditer(_text(lines)):
                with contextlib.suppress(ValueError, TypeError, OverflowError):
                    yield _number(match[1])


class LogFollower:
    """Reads the objective's values from a log as it grows, after those of its earlier parts."""

    def __init__(self, parts: Sequence[Path], objective: ObjectiveReader) -> None:
        self._parts, self._objective, self._offset = list(parts), objective, 0

    def new_values(self, is_complete: bool) -> Iterator[float]:
        while len(self._parts) > 1:
            yield from self._read(self._parts.pop(0), True)
            self._offset = 0
        yield from self._read(self._parts[0], is_complete)

    def _read(self, log: Path, is_complete: bool) -> Iterator[float]:
        with contextlib.suppress(OSError), log.open("rb") as file:
            while True:
                file.seek(self._offset)
                piece = file.read(_WINDOW)
                if len(piece) == _WINDOW or not is_complete:
                    end = max(piece.rfind(b"\n"), piece.rfind(b"\r")) + 1
                    piece = piece[:end] if end or len(piece) < _WINDOW else piece
                if not piece:
                    return
                self._offset += len(piece)
                yield from self._objective.values(piece)


def collect(
    streams: list[list[Path]], folders: list[Path], logged: Pairs, objective: ObjectiveReader | None
) -> dict[str, Series]:
    """Later sources win: printed lines, then MLflow, then the script's file.

    A stream is the logs of one attempt after another.
    """
    filled = ([log for log in logs if log.exists() and log.stat().st_size] for logs in streams)
    streams = [logs for logs in filled if logs]
    sources: list[Pairs] = [itertools.chain(*map(_printed, logs)) for logs in streams]
    for logs in streams if objective else ():
        assert objective
        values = LogFollower(logs, objective).new_values(True)
        sources.append(zip(itertools.repeat(objective.metric), values))
    sources.append(logged)
    sources += _in_files(folders)
    found: dict[str, Series] = {}
    kept = objective and objective.metric
    for source in sources:
        fresh: dict[str, Series] = {}
        for name, value in source:
            if name not in fresh and (len(fresh) < MOST_METRICS or name == kept):
                fresh[name] = Series()
            if name in fresh:
                fresh[name].add(value)
        found.update(fresh)
        spare = [name for name in reversed(found) if name not in fresh and name != kept]
        for name in spare[: max(0, len(found) - MOST_METRICS)]:
            del found[name]
    return found


def written(folders: list[Path]) -> Pairs:
    return itertools.chain.from_iterable(_in_files(folders))


def _in_files(folders: list[Path]) -> Iterator[Pairs]:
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


def _number(text: str) -> float:
    return int(text) if text.lstrip("+-").isdigit() and len(text) < 40 else float(text)


def _text(lines: bytes) -> str:
    return _NOISE.sub("", lines.decode("utf-8", "replace"))


def _printed(log: Path) -> Iterator[tuple[str, float]]:
    """From all of a short log, and from the start and the end of a long one."""
    with log.open("rb") as file:
        pieces = [file.read(2 * _WINDOW)]
        if (size := file.seek(0, 2)) > 2 * _WINDOW:
            file.seek(size - _WINDOW)
            head, tail = pieces[0][:_WINDOW], file.read(_WINDOW)
            pieces = [head[: max(head.rfind(b"\n"), 0)], tail[max(tail.find(b"\n"), 0) :]]
    for piece in pieces:
        for name, number in _PAIR.findall(_text(piece)):
            if not _NOT_METRICS.search(name):
                yield name, _number(number)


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
