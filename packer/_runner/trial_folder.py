"""A trial's own copy of the code, and the way of its files into the result folder."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence

from packer._runner.files import (
    HISTORY,
    OUR_NAMES,
    STATE,
    UNTOUCHED,
    matches,
    read_json,
    remove,
    unpack,
    walk,
    write_json,
)


class UnpackedCode:
    """The snapshot, unpacked once on the node's own disk."""

    def __init__(self, archive: Path, folder: Path, links: Mapping[str, str]) -> None:
        self.folder = folder
        folder.mkdir()
        unpack(archive, folder)
        for name, target in links.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(target)
        self.index()

    def index(self) -> None:
        self.folders: list[str] = []
        self.files: dict[str, int] = {}
        self.links: dict[str, str] = {}
        for name, entry in walk(self.folder):
            if entry.is_symlink():
                self.links[name] = os.readlink(entry)
            elif entry.is_dir():
                self.folders.append(name)
            elif entry.is_file():
                self.files[name] = entry.stat().st_mode & 0o777 | 0o200
        self.known_folders = set(self.folders)

    def copy_to(self, target: Path) -> None:
        """Files that are there already are the trial's own, and stay."""
        for name in self.folders:
            if not os.path.lexists(target / name):
                (target / name).mkdir(parents=True)
        for name, mode in self.files.items():
            path = os.path.join(target, name)
            if not os.path.lexists(path):
                shutil.copyfile(os.path.join(self.folder, name), path)
                os.chmod(path, mode)
                os.utime(path, (UNTOUCHED, UNTOUCHED))
        for name, link in self.links.items():
            if not os.path.lexists(target / name):
                (target / name).symlink_to(link)

    def strip(self, target: Path) -> None:
        """Leave only what the trial made or changed."""
        folders = []
        for name, entry in walk(target):
            if entry.is_symlink():
                if name in self.links:
                    os.unlink(entry)
            elif entry.is_dir():
                folders.append(name)
            elif name in self.files and entry.stat().st_mtime == UNTOUCHED:
                os.unlink(entry)
        for name in reversed(folders):
            if os.path.basename(name) == "__pycache__":
                remove(target / name)
            elif name in self.known_folders and not os.listdir(target / name):
                os.rmdir(target / name)


class TrialFolder:
    """A trial works beside its result folder, so that none of its files can pass for ours.

    ``ended.json`` holds the outcome and the moves to make before any is made. A runner that is
    killed halfway leaves enough to finish the job, and a further attempt can take the files back.
    """

    def __init__(self, root: Path, trial_id: str) -> None:
        self.result = root / f"trials/{trial_id}"
        self.home = root / f"{STATE}/work/{trial_id}"
        self.cwd = self.home / "code"
        self.output = self.home / "output"
        self.journal = self.home / "ended.json"
        self._unwanted: list[str] = []
        self.logs = [self.result / "stderr.log", self.result / "stdout.log"]
        self.continues = range(0)
        """The interrupted attempts whose files this one has found in place."""
        self.code_hash = ""
        """Of the oldest code that has had a hand in its files."""
        self._record: dict[str, Any] = {}

    @property
    def streams(self) -> list[list[Path]]:
        """Each log, after those of the attempts that this one continues."""
        earlier = [self.result / "attempts" / str(number) for number in self.continues]
        return [[*(folder / log.name for folder in earlier), log] for log in self.logs]

    def status(self) -> dict[str, Any] | None:
        """The last outcome, after finishing what a killed runner left half done."""
        status = read_json(self.result / "status.json")
        if status is None and (ended := read_json(self.journal)):
            self.result.mkdir(parents=True, exist_ok=True)
            self._deliver(ended)
            status = ended["status"]
        return status if isinstance(status, dict) else None

    def own_paths(self) -> Iterator[Path]:
        """All that there is of the trial, less the code that it has not touched."""
        for top in filter(Path.is_dir, (self.result, self.home)):
            yield top
            for name, entry in walk(top):
                is_copy = entry.stat(follow_symlinks=False).st_mtime == UNTOUCHED
                if not is_copy and "__pycache__" not in name:
                    yield top / name

    def begin(
        self, code: UnpackedCode, code_hash: str, params: Mapping[str, Any], resumable: bool
    ) -> int:
        """Set up the next attempt, and return its number."""
        last: dict[str, Any] = {}
        earlier: dict[str, Any] = {}
        if os.path.exists(self.result):
            last = read_json(self.home / "attempt.json") or {}
            earlier = read_json(self.result / "status.json") or {}
        elif os.path.exists(self.home):
            remove(self.home)  # Deleting a result is how a user asks for a fresh start.
        number: int = max(last.get("number", 0), earlier.get("attempts", 0))
        for folder in (self.result, self.cwd, self.output):
            os.makedirs(folder, exist_ok=True)
        # What other code left behind could mislead its replacement. But days of checkpoints are
        # not given up for an edit: that trial goes on, and its result counts as the old code's.
        was_cut_off = (
            bool(last) and not last.get("failed") and earlier.get("cause", "lost") == "lost"
        )
        keeps_files = last.get("code") == code_hash or (was_cut_off and resumable)
        goes_on = was_cut_off and keeps_files
        self.continues = range(last.get("first", number) if goes_on else number + 1, number + 1)
        self.code_hash = last.get("origin", code_hash) if keeps_files else code_hash
        if number:
            code.strip(self.cwd)
            self._reopen(self.result / "attempts" / str(number), keeps_files)
        self._record = {
            "number": number + 1,
            "code": code_hash,
            "origin": self.code_hash,
            "first": self.continues.start,
        }
        write_json(self.home / "attempt.json", self._record, whole=bool(number))
        write_json(self.result / "params.json", params, whole=False)
        code.copy_to(self.cwd)
        return number + 1

    def write_off(self) -> None:
        """The attempt has failed and another follows, which must not count its metrics."""
        write_json(self.home / "attempt.json", {**self._record, "failed": True})

    def start_over(self) -> None:
        """Have the next attempt start from clean folders, with this one's files set aside."""
        write_json(self.home / "attempt.json", {**self._record, "failed": True, "code": None})

    def has_made(self, name: str) -> bool:
        paths = (top / name for top in (self.output, self.cwd))
        return any(path.is_file() and path.stat().st_mtime != UNTOUCHED for path in paths)

    def _reopen(self, aside: Path, keeps_files: bool) -> None:
        aside.mkdir(parents=True, exist_ok=True)
        for source, target in (read_json(self.journal) or {}).get("moves", ()):
            _move(self.result / target, self.home / source if keeps_files else aside / target)
        self.journal.unlink(missing_ok=True)
        for name in (*OUR_NAMES[1:], HISTORY):
            _move(self.result / name, aside / name)
        for source, target in () if keeps_files else self._all_moves(aside):
            _move(self.home / source, aside / target)

    def discard(self, patterns: Sequence[str]) -> None:
        """Notes what to delete. That waits until the outcome is safely recorded."""
        self._unwanted = []
        for top in (self.cwd, self.output) if patterns else ():
            verdicts = {name: matches(name, patterns) for name, _ in walk(top)}
            spared = (Path(name).parents for name, goes in verdicts.items() if not goes)
            needed = {str(parent) for parents in spared for parent in parents}
            doomed = (name for name, goes in verdicts.items() if goes and name not in needed)
            self._unwanted += [f"{top.name}/{name}" for name in doomed]

    def end(self, status: Mapping[str, Any], metrics: Mapping[str, Any], history: object) -> None:
        if history:
            write_json(self.result / HISTORY, history)
        moves = self._all_moves(self.result)
        ended = {"status": status, "metrics": metrics, "moves": moves, "discard": self._unwanted}
        if moves:
            self._loosen_links()
            write_json(self.journal, ended)
        self._deliver(ended)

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
        folder = self.home / side / prefix
        for name in sorted(os.listdir(folder)) if folder.is_dir() else ():
            is_folder = (folder / name).is_dir() and not (folder / name).is_symlink()
            if is_folder and taken.get(name):
                twin = self.output / prefix / name
                inner = {p.name: p.is_dir() and not p.is_symlink() for p in twin.iterdir()}
                yield from self._moves(side, f"{prefix}{name}/", inner)
                continue
            target = name
            while target in taken or (not prefix and target in OUR_NAMES):
                target = "script." + target
            taken[target] = is_folder and side == "output" and target == name
            yield f"{side}/{prefix}{name}", prefix + target

    def _deliver(self, ended: Mapping[str, Any]) -> None:
        for name in ended["discard"]:
            remove(self.home / name)
        for source, target in ended["moves"]:
            _move(self.home / source, self.result / target)
        write_json(self.result / "metrics.json", ended["metrics"], whole=False)
        write_json(self.result / "status.json", ended["status"])
        if ended["status"]["state"] != "failed":
            with contextlib.suppress(OSError):  # The usual case, without a walk.
                os.rmdir(self.cwd)
                os.rmdir(self.output)
                os.unlink(self.home / "attempt.json")
            remove(self.home)


def _move(source: Path, target: Path) -> None:
    if os.path.lexists(source):
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_dir() and not target.is_symlink():
            remove(target)
        os.replace(source, target)
