"""Reads the metrics that a trial has printed, and merges them with those of other sources."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from pathlib import Path
from typing import Iterator, Sequence

from packer._runner.metrics import json_file
from packer._runner.metrics.series import Pairs, Series

MOST_METRICS = 200
_CHUNK = 2 << 20
_NOISE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|View run .{0,300} at: ")
"""Colours, and MLflow's line that repeats the run's name."""
_VALUE = (
    r"""['"]?[ \t]{0,20}[:=][ \t]{0,20}(?:(?:tensor|np\.float\d\d)\(|')?"""
    r"([-+]?(?:(?:\d{1,30}(?:\.\d{1,30}|\.(?=[eE][-+]?\d))?|\.\d{1,30})"
    r"(?:[eE][-+]?\d{1,3})?|(?i:nan|inf(?:inity)?)))"
    r"(?![\w/]|[.:,-]\d)"
)
"""What follows a metric's name: ``:`` or ``=``, and a number that is no part of a time or date."""
_PAIR = re.compile(r"(?<![\w./@-])([^\W\d][\w./@-]{0,80})" + _VALUE)
_NOT_METRICS = re.compile(r"\.(py|cc|cpp|cu|c|h)$|^(cuda|localhost)$|^//")


class ObjectiveReader:
    """Finds one metric in a log. Its name may hold spaces, or the manifest may give a pattern."""

    def __init__(self, metric: str, pattern: str | None = None, maximize: bool = True) -> None:
        self.metric = metric
        self.maximize = maximize
        self._required_text = b"" if pattern else metric.encode()
        named = r"(?<![\w./@-])" + re.escape(metric) + _VALUE
        self._pattern = re.compile(pattern or named, re.MULTILINE)

    def values(self, lines: bytes) -> Iterator[float]:
        """Yield the metric's values in these lines of a log."""
        if self._required_text in lines:
            for match in self._pattern.finditer(_text(lines)):
                with contextlib.suppress(ValueError, TypeError, OverflowError):
                    yield _number(match[1])


class LogFollower:
    """Reads the objective's values from a log as it grows, after those of its earlier parts."""

    def __init__(self, parts: Sequence[Path], objective: ObjectiveReader) -> None:
        self._parts = list(parts)
        self._objective = objective
        self._offset = 0

    def new_values(self, is_complete: bool) -> Iterator[float]:
        """Yield the values since the last call. Until the log is complete, only of whole lines."""
        while len(self._parts) > 1:
            yield from self._read(self._parts.pop(0), is_complete=True)
            self._offset = 0
        yield from self._read(self._parts[0], is_complete)

    def _read(self, log: Path, is_complete: bool) -> Iterator[float]:
        """Yield the values in a log from the offset on, a chunk at a time."""
        with contextlib.suppress(OSError), log.open("rb") as file:
            while True:
                file.seek(self._offset)
                piece = file.read(_CHUNK)
                if len(piece) == _CHUNK or not is_complete:
                    end = max(piece.rfind(b"\n"), piece.rfind(b"\r")) + 1
                    is_one_long_line = end == 0 and len(piece) == _CHUNK
                    if not is_one_long_line:
                        piece = piece[:end]
                if not piece:
                    return
                self._offset += len(piece)
                yield from self._objective.values(piece)


def collect(
    streams: list[list[Path]], folders: list[Path], logged: Pairs, objective: ObjectiveReader | None
) -> dict[str, Series]:
    """Read all of a trial's metrics. Later sources win: printed lines, MLflow, the script's file.

    A stream is the logs of one attempt after another. Where there are too many metrics, those of
    earlier sources give way, and the objective always stays.
    """
    sources = [*_printed_sources(streams, objective), logged, *json_file.in_files(folders)]
    always_kept = objective.metric if objective else None
    found: dict[str, Series] = {}
    for source in sources:
        fresh = _series_of(source, always_kept)
        found.update(fresh)
        droppable = [name for name in reversed(found) if name not in fresh and name != always_kept]
        for name in droppable[: max(0, len(found) - MOST_METRICS)]:
            del found[name]
    return found


def _printed_sources(streams: list[list[Path]], objective: ObjectiveReader | None) -> list[Pairs]:
    """Return each stream's metrics, and then each stream's objective, for which all is read."""
    streams = [[log for log in logs if log.exists() and log.stat().st_size] for logs in streams]
    streams = [logs for logs in streams if logs]
    sources: list[Pairs] = [itertools.chain(*map(_printed, logs)) for logs in streams]
    if objective:
        for logs in streams:
            values = LogFollower(logs, objective).new_values(is_complete=True)
            sources.append(zip(itertools.repeat(objective.metric), values))
    return sources


def _series_of(source: Pairs, always_kept: str | None) -> dict[str, Series]:
    """Group a source's values by name, for its first ``MOST_METRICS`` names."""
    series: dict[str, Series] = {}
    for name, value in source:
        if name not in series and (len(series) < MOST_METRICS or name == always_kept):
            series[name] = Series()
        if name in series:
            series[name].add(value)
    return series


def _number(text: str) -> float:
    """Parse a number, and keep a whole one whole."""
    return int(text) if text.lstrip("+-").isdigit() and len(text) < 40 else float(text)


def _text(lines: bytes) -> str:
    """Decode lines of a log, less what would mislead the patterns."""
    return _NOISE.sub("", lines.decode("utf-8", "replace"))


def _printed(log: Path) -> Iterator[tuple[str, float]]:
    """Yield the metrics in all of a short log, or in the start and the end of a long one."""
    with log.open("rb") as file:
        pieces = [file.read(2 * _CHUNK)]
        if (size := file.seek(0, os.SEEK_END)) > 2 * _CHUNK:
            file.seek(size - _CHUNK)
            head = pieces[0][:_CHUNK]
            tail = file.read(_CHUNK)
            # The lines that were cut in two are left out.
            head_end = max(head.rfind(b"\n"), 0)
            tail_start = max(tail.find(b"\n"), 0)
            pieces = [head[:head_end], tail[tail_start:]]
    for piece in pieces:
        for name, number in _PAIR.findall(_text(piece)):
            if not _NOT_METRICS.search(name):
                yield name, _number(number)
