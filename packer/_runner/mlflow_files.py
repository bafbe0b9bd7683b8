"""Metrics that a script logged to MLflow's default stores, which lie in its working folder."""

from __future__ import annotations

import contextlib
from pathlib import Path

from .metrics import Metrics, finite


def logged_in(folder: Path) -> Metrics:
    points: list[tuple[int, int, str, float]] = []
    for root in (folder / "mlruns").glob("*/*/metrics"):
        for path in root.rglob("*"):
            with contextlib.suppress(OSError, ValueError), path.open() as file:
                for line in file:
                    moment, value, step = line.split()[:3]
                    points.append(
                        (int(step), int(moment), str(path.relative_to(root)), float(value))
                    )
    database = folder / "mlflow.db"
    if database.is_file():
        import sqlite3  # Some interpreters are built without it; this one has just used it.

        with contextlib.suppress(sqlite3.Error), contextlib.closing(
            sqlite3.connect(database)
        ) as db:
            rows = db.execute("SELECT step, timestamp, key, value, is_nan FROM latest_metrics")
            points += [
                (s, t, key, float("nan") if nan else value) for s, t, key, value, nan in rows
            ]
    return {name: finite(value) for _, _, name, value in sorted(points, key=lambda p: p[:2])}
