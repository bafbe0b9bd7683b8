"""Metrics that a script logged to an MLflow store on disk."""

from __future__ import annotations

import contextlib
import urllib.parse
from pathlib import Path
from typing import Iterable, Iterator, Tuple

Point = Tuple[int, int, str, float]
"""Step, time, name and value."""
_DEFAULT_STORES = ("mlruns", "mlflow.db")


def points(folder: Path, code: Path, uri: str, tag: tuple[str, str]) -> list[Point]:
    """What is in the default stores of the working folder, and the tagged runs at ``uri``.

    A store that came with the ``code`` holds other runs too, so there also the tag decides.
    """
    files, database = (tag if (code / name).exists() else None for name in _DEFAULT_STORES)
    stores = {folder / "mlruns": files}
    databases = {folder / "mlflow.db": database}
    if uri.startswith("sqlite:///"):
        databases.setdefault(folder / uri[len("sqlite:///") :], tag)
    elif uri and (uri.startswith("file:") or ":" not in uri):
        stores.setdefault(folder / urllib.parse.unquote(urllib.parse.urlparse(uri).path), tag)
    found = [point for store in databases.items() for point in _in_database(*store)]
    with contextlib.suppress(OSError):
        found += [point for store in stores.items() for point in _in_files(_runs(*store))]
    return found


def _runs(store: Path, tag: tuple[str, str] | None) -> Iterable[Path]:
    if not tag:
        return store.glob("*/*")
    tag_files = store.glob(f"*/*/tags/{tag[0]}")
    return (tag_file.parents[1] for tag_file in tag_files if tag_file.read_text() == tag[1])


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
