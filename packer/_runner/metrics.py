"""A trial's metrics: from lines that it printed, its MLflow calls, and its own metrics.json."""

from __future__ import annotations

import contextlib
import itertools
import math
import re
from pathlib import Path
from typing import Any, Dict, Iterable, Iterator, Optional, Tuple

from .curves import Curve
from .files import read_json

Metrics = Dict[str, Optional[float]]
Pairs = Iterable[Tuple[str, float]]
"""Names and values, in the order in which they were reported."""

MOST_METRICS = 200
_WINDOW = 2 << 20
_MOST_JSON = 16 << 20
_NOISE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|View run .{0,300} at: ")
"""Colours, and MLflow's line that repeats the run's name."""
_VALUE = (
    r"""['"]?[ \t]{0,20}[:=][ \t]{0,20}(?:(?:tensor|np\.float\d\d)\(|')?"""
    r"([-+]?(?:(?:\d{1,30}(?:\.\d{1,30})?|\.\d{1,30})(?:[eE][-+]?\d{1,3})?|(?i:nan|inf(?:inity)?)))"
    r"(?![\w/]|[.:,-]\d)"
)
_PAIR = re.compile(r"(?<![\w./@-])([^\W\d][\w./@-]{0,80})" + _VALUE)
_NOT_METRICS = re.compile(r"\.(py|cc|cpp|cu|c|h)$|^(cuda|localhost)$|^//")


class Objective:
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


class Follower:
    """Reads the objective's values from a log as it grows."""

    def __init__(self, log: Path, objective: Objective) -> None:
        self._log, self._objective, self._offset = log, objective, 0

    def new_values(self, is_complete: bool) -> Iterator[float]:
        with contextlib.suppress(OSError), self._log.open("rb") as file:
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
    logs: list[Path], folders: list[Path], logged: Pairs, objective: Objective | None
) -> dict[str, Curve]:
    """Later sources win: printed lines, then MLflow, then the script's file."""
    sources: list[Pairs] = []
    for log in logs:
        if log.exists() and log.stat().st_size:
            sources.append(_printed(log))
    for log in logs if objective and sources else ():
        assert objective
        values = Follower(log, objective).new_values(True)
        sources.append(zip(itertools.repeat(objective.metric), values))
    sources.append(logged)
    sources += _in_files(folders)
    found: dict[str, Curve] = {}
    for source in sources:
        fresh: set[str] = set()
        for name, value in source:
            wanted = name in found or len(found) < MOST_METRICS
            if name not in fresh and (wanted or (objective and name == objective.metric)):
                fresh.add(name)
                found[name] = Curve()
            if name in fresh:
                found[name].add(value)
    return found


def written(folders: list[Path]) -> Pairs:
    return itertools.chain.from_iterable(_in_files(folders))


def _in_files(folders: list[Path]) -> Iterator[Pairs]:
    for folder in folders:
        for path in (folder / "outputs" / "metrics.json", folder / "metrics.json"):
            with contextlib.suppress(OSError):
                if path.stat().st_size < _MOST_JSON:
                    yield _flatten(read_json(path), "", 0)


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
    if depth > 6:
        return
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _flatten(value, f"{prefix}.{key}" if prefix else key, depth + 1)
    elif isinstance(data, list):
        for item in data:
            yield from _flatten(item, prefix, depth + 1)
    elif prefix and isinstance(data, (int, float)) and not isinstance(data, bool):
        yield prefix, data if abs(data) < 1e300 or isinstance(data, float) else math.inf
