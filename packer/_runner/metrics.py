"""A trial's metrics: from lines that it printed, its MLflow calls, and its own metrics.json."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any, Dict, Iterator, Optional

from .files import read_json

Metrics = Dict[str, Optional[float]]
"""None stands for NaN and the infinities, which JSON cannot hold."""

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


def collect(
    logs: list[Path], folders: list[Path], logged: Metrics, objective: str | None
) -> Metrics:
    """Later sources win: printed lines, then MLflow, then the script's file."""
    found: Metrics = {}
    for log in logs:
        _printed(log, objective, found)
    found.update(logged)
    for folder in folders:
        for path in (folder / "outputs" / "metrics.json", folder / "metrics.json"):
            if path.is_file() and path.stat().st_size < _MOST_JSON:
                for name, value in _flatten(read_json(path), "", 0):
                    _keep(found, name, value, objective)
    return found


def finite(number: float) -> float | None:
    return number if isinstance(number, int) or math.isfinite(number) else None


def _keep(found: Metrics, name: str, value: float, objective: str | None) -> None:
    if len(found) < MOST_METRICS or name in found or name == objective:
        found[name] = finite(value)


def _printed(log: Path, objective: str | None, found: Metrics) -> None:
    # A name with spaces in it is recognised only when the manifest asks for it.
    named = re.compile(r"(?<![\w./@-])(" + re.escape(objective or "\0") + ")" + _VALUE)
    for text in _windows(log, objective):
        text = _NOISE.sub("", text)
        for pattern in (_PAIR, named):
            for name, number in pattern.findall(text):
                if not _NOT_METRICS.search(name):
                    value = int(number) if number.lstrip("+-").isdigit() else float(number)
                    _keep(found, name, value, objective)


def _windows(log: Path, objective: str | None) -> Iterator[str]:
    """All of a short log. Of a long one: the start, the objective's last mention and the end."""
    try:
        size = log.stat().st_size
    except OSError:
        return
    if not size:
        return
    with log.open("rb") as file:
        if size <= 2 * _WINDOW:
            yield file.read(size).decode("utf-8", "replace")
            return
        offsets = [0, size - _WINDOW]
        for offset in range(size - _WINDOW, 0, -_WINDOW) if objective else ():
            file.seek(offset)
            at = file.read(_WINDOW + 200).rfind(str(objective).encode())
            if at >= 0:
                offsets.insert(1, max(0, offset + at - _WINDOW // 2))
                break
        for offset in offsets:
            file.seek(offset)
            text = file.read(_WINDOW).decode("utf-8", "replace")
            start = max(text.find("\n"), 0) if offset else 0
            whole = offset + _WINDOW >= size
            yield text[start:] if whole else text[start : max(text.rfind("\n"), text.rfind("\r"))]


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
