"""Metrics that a script logged to an MLflow store on disk."""

from __future__ import annotations

import contextlib
import urllib.parse
from pathlib import Path
from typing import Iterable, Iterator, Tuple

Point = Tuple[int, int, str, float]
"""Step, time, name and value."""


def points(folder: Path, uri: str, tag: tuple[str, str]) -> list[Point]:
    """All that is in the default stores of the working folder, and the tagged runs at ``uri``."""
    found = [*_in_files((folder / "mlruns").glob("*/*")), *_in_database(folder / "mlflow.db", None)]
    if uri.startswith("sqlite:///"):
        found += _in_database(folder / uri[len("sqlite:///") :], tag)
    elif uri and (uri.startswith("file:") or ":" not in uri):
        store = folder / urllib.parse.unquote(urllib.parse.urlparse(uri).path)
        with contextlib.suppress(OSError):
            marks = store.glob(f"*/*/tags/{tag[0]}")
            found += _in_files(mark.parents[1] for mark in marks if mark.read_text() == tag[1])
    return found


def _in_files(runs: Iterable[Path]) -> Iterator[Point]:
    for root in (run / "metrics" for run in runs):
        for path in root.rglob("*") if root.is_dir() else ():
            with contextlib.suppress(OSError, ValueError), path.open() as file:
                for line in file:
                    moment, value, step = line.split()[:3]
                    yield int(step), int(moment), str(path.relative_to(root)), float(value)


def _in_database(path: Path, tag: tuple[str, str] | None) -> list[Point]:
    if not path.is_file():
        return []
    import sqlite3  # Some interpreters are built without it.

    query = "SELECT step, timestamp, key, value, is_nan FROM metrics"
    if tag:
        query += " WHERE run_uuid IN (SELECT run_uuid FROM tags WHERE key = ? AND value = ?)"
    with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(path)) as db:
        rows = db.execute(query, tag or ())
        return [(s, t, key, float("nan") if nan else value) for s, t, key, value, nan in rows]
    return []
