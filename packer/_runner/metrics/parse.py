"""A trial's metrics: from lines that it printed, its MLflow calls, and its own metrics.json."""

from __future__ import annotations

import contextlib
import itertools
import re
from pathlib import Path
from typing import Iterator, Sequence

from packer._runner.metrics import json_file
from packer._runner.metrics.series import Pairs, Series

MOST_METRICS = 200
_WINDOW = 2 << 20
_NOISE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|View run .{0,300} at: ")
"""Colours, and MLflow's line that repeats the run's name."""
_VALUE = (
    r"""['"]?[ \t]{0,20}[:=][ \t]{0,20}(?:(?:tensor|np\.float\d\d)\(|')?"""
    r"([-+]?(?:(?:\d{1,30}(?:\.\d{1,30}|\.(?=[eE][-+]?\d))?|\.\d{1,30})"
    r"(?:[eE][-+]?\d{1,3})?|(?i:nan|inf(?:inity)?)))"
    r"(?![\w/]|[.:,-]\d)"
)
_PAIR = re.compile(r"(?<![\w./@-])([^\W\d][\w./@-]{0,80})" + _VALUE)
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
    sources += json_file.in_files(folders)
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
