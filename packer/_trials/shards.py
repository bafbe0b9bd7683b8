"""``data``: a trial for each shard and setting, their files, and the merged outputs."""

import contextlib
import hashlib
import json
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packer._manifest.trials import MAX_TRIALS
from packer._model import Diagnostic, InputError, Sweep, Trial
from packer._model.errors import needs_extra
from packer._model.units import count
from packer._results import Outcome, ResultFolder
from packer._results.io import read_object, write_object


class MissingData(InputError):
    def __init__(self, problem: Diagnostic) -> None:
        super().__init__(problem)
        self.problem = problem


@contextlib.contextmanager
def _located(sweep: Sweep, key: str) -> Iterator[None]:
    from packer._data import DataError, NoTable

    try:
        yield
    except DataError as error:
        problem = Diagnostic(sweep.locate("data", key), error.cause, error.fix)
        raise (MissingData if isinstance(error, NoTable) else InputError)(problem) from None


def with_shards(sweep: Sweep) -> Sweep:
    if not (data := sweep.data):
        return sweep
    from packer import _data

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sweeppack")
    path = data.path
    if path.startswith("azureml:"):
        with needs_extra("azureml"):
            from packer._backends.azureml.tables import fetch
        path = fetch(sweep, path, cache / "datastores")
    with _located(sweep, "path"):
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
    doubts = (Diagnostic(sweep.locate("data", "path"), *doubt) for doubt in found.doubts)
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
        with _located(sweep, "path"):
            try:
                write_shards((t.shard for t in trials if t.shard), folder, sweep.data.header)
            except OSError as error:
                raise InputError(
                    f"cannot write the shards to {folder} ({error}); make room"
                ) from None


class Merges:
    """One for each setting."""

    def __init__(self, sweep: Sweep, outcomes: Mapping[str, Outcome]) -> None:
        self.sweep, self.outcomes, self.folder = sweep, outcomes, ResultFolder(sweep.results)
        groups: dict[str, list[Trial]] = {}
        for trial in sweep.trials if sweep.data and sweep.data.merge else ():
            groups.setdefault(replace(trial, shard=None).describe(), []).append(trial)
        name = sweep.data and sweep.data.merge
        self._groups = {
            sweep.results / (_label(setting) if len(groups) > 1 else "") / str(name): trials
            for setting, trials in groups.items()
        }
        self._ledger = self.folder.state / "merges.json"

    def _mark(self, trials: Sequence[Trial]) -> str:
        ran = [
            (t.id, o.state, o.status.get("started_at"))
            for t in trials
            if (o := self.outcomes.get(t.id))
        ]
        header = self.sweep.data and self.sweep.data.output_header
        return hashlib.sha256(json.dumps([len(trials), ran, header]).encode()).hexdigest()

    def _due(self) -> list[Path]:
        made = read_object(self._ledger)
        return [
            target
            for target, trials in self._groups.items()
            if not target.exists() or made.get(self._key(target)) != self._mark(trials)
        ]

    def _key(self, target: Path) -> str:
        return str(target.relative_to(self.sweep.results))

    @property
    def are_whole(self) -> bool:
        return not self._due()

    def update(self) -> Iterator[str]:
        """Says what it made. Raises InputError if outputs cannot be joined."""
        for target in self._due():
            yield self._merge(target, self._groups[target])
        done = (self.outcomes.get(trial.id) for trial in self.sweep.trials)
        if self.sweep.data and all(outcome and not outcome.failed for outcome in done):
            shutil.rmtree(self.folder.shards, ignore_errors=True)

    def _merge(self, target: Path, trials: Sequence[Trial]) -> str:
        from packer._data import merge
        from packer._data.formats import ending

        data = self.sweep.data
        assert data and data.merge
        suffix = ending(target.name)
        partial = target.with_name(f"{target.name.removesuffix(suffix)}.partial{suffix}")
        report = target.with_name(f"{target.name}.missing.json")
        for earlier in (target, partial, report):
            earlier.unlink(missing_ok=True)
        parts, gaps, rows = {}, [], 0
        for trial in trials:
            shard, outcome = trial.shard, self.outcomes.get(trial.id)
            assert shard
            path = self.folder.trial(trial.id) / data.merge
            if outcome and outcome.state == "succeeded" and path.is_file():
                parts[f"the output of shard {shard.number} (trial {trial.id})"] = path
                rows += shard.rows
            else:
                state = outcome.state if outcome else "not run"
                gaps.append(
                    {
                        "shard": shard.number,
                        "trial": trial.id,
                        "why": f"it wrote no {data.merge}" if state == "succeeded" else state,
                        "files": [str(piece.file) for piece in shard.pieces],
                        "first_row": shard.first_row + 1,
                        "last_row": shard.first_row + shard.rows,
                    }
                )
        if parts:
            with _located(self.sweep, "merge"):
                is_assumed = data.output_header is None
                has_header = data.header if is_assumed else bool(data.output_header)
                merge(parts, partial if gaps else target, has_header, rows if is_assumed else None)
        if not gaps:
            write_object(
                self._ledger, read_object(self._ledger) | {self._key(target): self._mark(trials)}
            )
            return f"Merged {count(len(parts), 'shard')} into {target}"
        write_object(report, {"missing": gaps})
        listed = ", ".join(f"{g['first_row']:,}-{g['last_row']:,} ({g['why']})" for g in gaps[:5])
        rest = f" The rest is in {partial.name}." if parts else ""
        return (
            f"The merge is not whole. Rows are missing: {listed}; all are listed in {report}.{rest}"
        )


def _label(setting: str) -> str:
    """A folder name. One that had to be changed gets a hash, so that no two are alike."""
    plain = re.sub(r"[^\w=.,+-]", "_", setting.replace(" ", ","), flags=re.ASCII)[:100]
    if plain == setting.replace(" ", ",") and "," not in setting and "=" in plain:
        return plain
    return f"{plain}-{hashlib.sha256(setting.encode()).hexdigest()[:6]}"
