"""Joins the outputs of a setting's shards into one file."""

import hashlib
import json
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packer._model import Sweep, Trial
from packer._model.units import count
from packer._protocol.files import read_object, write_object
from packer._results import Outcome, ResultFolder
from packer._trials.shards import errors_located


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
        self._ledger = self.folder.merges

    def _mark(self, trials: Sequence[Trial]) -> str:
        ran = [
            (t.id, o.state, o.status.started_at) for t in trials if (o := self.outcomes.get(t.id))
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
            path = self.folder.trial(trial.id).result / data.merge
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
            with errors_located(self.sweep, "merge"):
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
