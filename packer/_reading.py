"""``packer.results``."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from packer._model import InputError, Sweep
from packer._results import ResultFolder
from packer._results.summary import TableRow, setting_rows, summary_rows
from packer._snapshot.staleness import Staleness
from packer._trials.expand import load_sweep, with_all_trials

ResultRecord = dict[str, Any]


class Results(list[ResultRecord]):
    """A record for each trial, best first, with the columns of ``summary.csv``."""

    def __init__(self, sweep: Sweep) -> None:
        self._sweep, self._folder = sweep, ResultFolder(sweep.results)
        self._outcomes = self._folder.outcomes()
        stale = Staleness(sweep, self._outcomes).ids
        super().__init__(_records(summary_rows(sweep, self._outcomes, stale, lambda v: v.data)))

    @cached_property
    def series(self) -> list[ResultRecord]:
        """A record for each report of a metric: ``id``, ``metric``, ``step``, ``value``."""
        found = []
        for key in (record["id"] for record in self if record["id"] in self._outcomes):
            once: dict[str, Any] = {
                name: [[1, value]] for name, value in self._outcomes[key].metrics.items()
            }
            for name, points in {**once, **self._folder.series(key)}.items():
                found += [{"id": key, "metric": name, "step": s, "value": v} for s, v in points]
        return found

    @cached_property
    def settings(self) -> list[ResultRecord]:
        """A record for each setting: ``mean``, ``std``, ``count``, ``missing``, the parameters."""
        return _records(setting_rows(self._sweep, self._outcomes, lambda value: value.data))


def _records(rows: Iterator[TableRow]) -> list[ResultRecord]:
    header = [str(name) for name in next(rows)]
    return [dict(zip(header, row, strict=True)) for row in rows]


def results(manifest: str | os.PathLike[str] = "sweep.yaml") -> Results:
    """The sweep's trials so far. It, its ``series`` and its ``settings`` each make a DataFrame.

    Raises ValueError for a manifest that cannot be read.
    """
    try:
        return Results(with_all_trials(load_sweep(Path(manifest))))
    except InputError as error:
        raise ValueError(str(error)) from None
