"""A trial's own copy of the code, and the way of its files into the result folder."""

from __future__ import annotations

import contextlib
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Iterator, List, Mapping, Sequence, Tuple

from packer._protocol.codec import Json
from packer._protocol.files import read_as, write_trial_file
from packer._protocol.paths import (
    HISTORY,
    LOGS,
    METRICS,
    RESERVED_NAMES,
    STATUS,
    SweepPaths,
    TrialPaths,
)
from packer._protocol.status import AttemptRecord, Metrics, TrialHistory, TrialStatus
from packer._runner.files import UNTOUCHED, matches, remove, walk
from packer._runner.unpacked_code import UnpackedCode


@dataclass(frozen=True)
class _Journal:
    """An attempt's outcome, and what must be moved and deleted to deliver it."""

    status: TrialStatus
    metrics: Metrics
    moves: List[Tuple[str, str]]  # noqa: UP006 (Python 3.8 evaluates these)
    discard: List[str]  # noqa: UP006


class TrialFolder(TrialPaths):
    """A trial works beside its result folder, so that none of its files can pass for ours.

    ``ended.json`` holds the outcome and the moves to make before any is made. A runner that is
    killed halfway leaves enough to finish the job, and a further attempt can take the files back.
    """

    def __init__(self, sweep: SweepPaths, trial_id: str) -> None:
        super().__init__(sweep, trial_id)
        self._unwanted: list[str] = []
        self.logs = [self.stderr, self.stdout]
        self.continues = range(0)
        """The interrupted attempts whose files this one has found in place."""
        self.code_hash = ""
        """Of the oldest code that has had a hand in its files."""
        self._record = AttemptRecord(0, None)

    @property
    def streams(self) -> list[list[Path]]:
        """Each log, after those of the attempts that this one continues."""
        earlier = [self.attempts / str(number) for number in self.continues]
        return [[*(folder / log.name for folder in earlier), log] for log in self.logs]

    def last_status(self) -> TrialStatus | None:
        """Return the last outcome, after finishing what a killed runner left half done."""
        status = read_as(TrialStatus, self.status)
        if status is None and (journal := read_as(_Journal, self.journal)):
            self.result.mkdir(parents=True, exist_ok=True)
            self._deliver(journal)
            status = journal.status
        return status

    def own_paths(self) -> Iterator[Path]:
        """All that there is of the trial, less the code that it has not touched."""
        for top in filter(Path.is_dir, (self.result, self.work)):
            yield top
            for name, entry in walk(top):
                is_copy = entry.stat(follow_symlinks=False).st_mtime == UNTOUCHED
                if not is_copy and "__pycache__" not in name:
                    yield top / name

    def begin(
        self, code: UnpackedCode, code_hash: str, params: Mapping[str, Json], resumable: bool
    ) -> int:
        """Set up the next attempt, and return its number."""
        last, earlier = None, None
        if os.path.exists(self.result):
            last = read_as(AttemptRecord, self.attempt_record)
            earlier = read_as(TrialStatus, self.status)
        elif os.path.exists(self.work):
            remove(self.work)  # Deleting a result is how a user asks for a fresh start.
        number = max(last.number if last else 0, earlier.attempts if earlier else 0)
        for folder in (self.result, self.cwd, self.output):
            os.makedirs(folder, exist_ok=True)
        first, self.code_hash, keeps_files = number + 1, code_hash, False
        if last:
            was_cut_off = last.was_cut_off(earlier)
            # What other code left behind could mislead its replacement. But days of checkpoints
            # are not given up for an edit: that trial goes on, and counts as the old code's.
            keeps_files = last.code == code_hash or (was_cut_off and resumable)
            if keeps_files:
                self.code_hash = last.origin or code_hash
            if keeps_files and was_cut_off:
                first = last.first or number
        self.continues = range(first, number + 1)
        if number:
            code.strip(self.cwd)
            self._reopen(self.attempts / str(number), keeps_files)
        self._record = AttemptRecord(number + 1, code_hash, self.code_hash, first)
        write_trial_file(self.attempt_record, self._record, atomic=bool(number))
        write_trial_file(self.params, params, atomic=False)
        code.copy_to(self.cwd)
        return number + 1

    def mark_failed(self) -> None:
        """Record that the attempt has failed, so that the next does not count its metrics."""
        write_trial_file(self.attempt_record, replace(self._record, failed=True))

    def start_over(self) -> None:
        """Have the next attempt start from clean folders, with this one's files set aside."""
        write_trial_file(self.attempt_record, replace(self._record, failed=True, code=None))

    def has_made(self, name: str) -> bool:
        paths = (top / name for top in (self.output, self.cwd))
        return any(path.is_file() and path.stat().st_mtime != UNTOUCHED for path in paths)

    def _reopen(self, aside: Path, keeps_files: bool) -> None:
        aside.mkdir(parents=True, exist_ok=True)
        journal = read_as(_Journal, self.journal)
        for source, target in journal.moves if journal else ():
            _move(self.result / target, self.work / source if keeps_files else aside / target)
        self.journal.unlink(missing_ok=True)
        for name in (METRICS, STATUS, *LOGS, HISTORY):
            _move(self.result / name, aside / name)
        for source, target in () if keeps_files else self._all_moves(aside):
            _move(self.work / source, aside / target)

    def discard(self, patterns: Sequence[str]) -> None:
        """Notes what to delete. That waits until the outcome is safely recorded."""
        self._unwanted = []
        for top in (self.cwd, self.output) if patterns else ():
            verdicts = {name: matches(name, patterns) for name, _ in walk(top)}
            spared = (Path(name).parents for name, goes in verdicts.items() if not goes)
            needed = {str(parent) for parents in spared for parent in parents}
            unwanted = (name for name, goes in verdicts.items() if goes and name not in needed)
            self._unwanted += [f"{top.name}/{name}" for name in unwanted]

    def end(self, status: TrialStatus, metrics: Metrics, history: TrialHistory) -> None:
        """Move the attempt's files into the result folder, and write its status last."""
        if history.series or history.samples:
            write_trial_file(self.history, history)
        journal = _Journal(status, metrics, self._all_moves(self.result), self._unwanted)
        if journal.moves:
            self._loosen_links()
            write_trial_file(self.journal, journal)
        self._deliver(journal)

    def _loosen_links(self) -> None:
        """An absolute link to one of the trial's own files would not survive the move."""
        for top in (self.cwd, self.output):
            homes = re.compile(f"(?:{re.escape(str(top))}|{re.escape(str(top.resolve()))})/")
            for _, entry in walk(top):
                if entry.is_symlink() and (home := homes.match(target := os.readlink(entry))):
                    relative = os.path.relpath(top / target[home.end() :], Path(entry).parent)
                    with contextlib.suppress(PermissionError):
                        os.unlink(entry)
                        os.symlink(relative, entry)

    def _all_moves(self, target: Path) -> list[tuple[str, str]]:
        taken: dict[str, bool] = dict.fromkeys(os.listdir(target), False)
        return [*self._moves("output", "", taken), *self._moves("code", "", taken)]

    def _moves(self, side: str, prefix: str, taken: dict[str, bool]) -> Iterator[tuple[str, str]]:
        """``taken`` maps a name to whether it is a folder of ``output``, which can take more."""
        folder = self.work / side / prefix
        for name in sorted(os.listdir(folder)) if folder.is_dir() else ():
            is_folder = (folder / name).is_dir() and not (folder / name).is_symlink()
            if is_folder and taken.get(name):
                twin = self.output / prefix / name
                inner = {p.name: p.is_dir() and not p.is_symlink() for p in twin.iterdir()}
                yield from self._moves(side, f"{prefix}{name}/", inner)
                continue
            target = name
            while target in taken or (not prefix and target in RESERVED_NAMES):
                target = "script." + target
            taken[target] = is_folder and side == "output" and target == name
            yield f"{side}/{prefix}{name}", prefix + target

    def _deliver(self, journal: _Journal) -> None:
        for name in journal.discard:
            remove(self.work / name)
        for source, target in journal.moves:
            _move(self.work / source, self.result / target)
        write_trial_file(self.metrics, journal.metrics, atomic=False)
        write_trial_file(self.status, journal.status)
        if journal.status.state != "failed":
            with contextlib.suppress(OSError):  # The usual case, without a walk.
                os.rmdir(self.cwd)
                os.rmdir(self.output)
                os.unlink(self.attempt_record)
            remove(self.work)


def _move(source: Path, target: Path) -> None:
    if os.path.lexists(source):
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_dir() and not target.is_symlink():
            remove(target)
        os.replace(source, target)
