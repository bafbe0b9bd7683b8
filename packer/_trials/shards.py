"""``data``: a trial for each shard and setting, and the shards' files."""

import contextlib
import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from packer._backends import BACKENDS, Backend
from packer._manifest.trials import MAX_TRIALS
from packer._model import Diagnostic, InputError, Sweep, Trial
from packer._model.units import count
from packer._results import ResultFolder


class MissingData(InputError):
    def __init__(self, problem: Diagnostic) -> None:
        super().__init__(problem)
        self.problem = problem


@contextlib.contextmanager
def errors_located(sweep: Sweep, key: str) -> Iterator[None]:
    from packer._data import DataError, NoTable

    try:
        yield
    except DataError as error:
        problem = Diagnostic(sweep.locate("data", key), error.cause, error.fix)
        raise (MissingData if isinstance(error, NoTable) else InputError)(problem) from None


def backend_with(path: str) -> Backend | None:
    """Return the backend in whose own storage the path lies, or None for a local path."""
    for backend in BACKENDS.values():
        if backend.uri_prefix and path.startswith(backend.uri_prefix):
            return backend
    return None


def with_shards(sweep: Sweep) -> Sweep:
    if not (data := sweep.data):
        return sweep
    from packer import _data

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sweeppack")
    path = data.path
    if backend := backend_with(path):
        path = backend.fetch_table(sweep, path, cache / "datastores")
    with errors_located(sweep, "path"):
        most = MAX_TRIALS // max(1, len(sweep.trials))
        found = _data.find_files(path, (sweep.results, *sweep.sources))
        shards = _data.plan_shards(data, found, cache / "tables", most)
    largest = max(shard.rows for shard in shards) or 1
    copies: Counter[str] = Counter()
    marks = []
    for shard in shards:  # Two files with the same contents are still two trials.
        copies[shard.name] += 1
        marks.append(f"{shard.name} {copies[shard.name]}")
    trials = []
    for trial in sweep.trials:
        for shard, mark in zip(shards, marks, strict=True):
            key = hashlib.sha256(f"{trial.id} {mark}".encode()).hexdigest()[:12]
            seconds = max(0.001, round(trial.resources.time * shard.rows / largest, 3))
            trials.append(Trial(key, trial.params, replace(trial.resources, time=seconds), shard))
    doubts = (Diagnostic(sweep.locate("data", "path"), *doubt) for doubt in found.warnings)
    return replace(sweep, trials=tuple(trials), warnings=(*doubts, *sweep.warnings))


def notes(sweep: Sweep) -> Iterator[str]:
    if shards := sorted({t.shard for t in sweep.trials if t.shard}, key=lambda s: s.number):
        rows = Counter(shard.rows for shard in shards)
        sizes = ", ".join(f"{n:,} of {size:,}" for size, n in rows.most_common(4))
        files = len({piece.file for shard in shards for piece in shard.pieces})
        yield (
            f"Data: {count(sum(s.rows for s in shards), 'row')} in {count(files, 'file')}, split "
            f"into {count(len(shards), 'shard')}: {sizes}{', ...' * (len(rows) > 4)} rows."
        )


def write(sweep: Sweep, trials: Sequence[Trial]) -> None:
    if sweep.data:
        from packer._data import write_shards

        folder = ResultFolder(sweep.results).shards
        with errors_located(sweep, "path"):
            try:
                write_shards((t.shard for t in trials if t.shard), folder, sweep.data.header)
            except OSError as error:
                raise InputError(
                    f"cannot write the shards to {folder} ({error}); make room"
                ) from None
