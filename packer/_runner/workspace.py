"""A trial's own copy of the code, and the way of its files into the result folder."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence

from .files import HISTORY, OUR_NAMES, STATE, matches, read_json, remove, unpack, walk, write_json

_UNTOUCHED = 1_000_000_000
"""The modification time of every copied file. Any write moves it."""


class Code:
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
                os.utime(path, (_UNTOUCHED, _UNTOUCHED))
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
            elif name in self.files and entry.stat().st_mtime == _UNTOUCHED:
                os.unlink(entry)
        for name in reversed(folders):
            if os.path.basename(name) == "__pycache__":
                remove(target / name)
            elif name in self.known_folders and not os.listdir(target / name):
                os.rmdir(target / name)


class Workspace:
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
                is_copy = entry.stat(follow_symlinks=False).st_mtime == _UNTOUCHED
                if not is_copy and "__pycache__" not in name:
                    yield top / name

    def begin(self, code: Code, code_hash: str, params: Mapping[str, Any]) -> int:
        """Set up the next attempt, and return its number."""
        last: dict[str, Any] = {}
        number = 0
        if os.path.exists(self.result):
            last = read_json(self.home / "attempt.json") or {}
            earlier = read_json(self.result / "status.json") or {}
            number = max(last.get("number", 0), earlier.get("attempts", 0))
        elif os.path.exists(self.home):
            remove(self.home)  # Deleting a result is how a user asks for a fresh start.
        for folder in (self.result, self.cwd, self.output):
            os.makedirs(folder, exist_ok=True)
        if number:
            self._reopen(self.result / "attempts" / str(number), last.get("code") == code_hash)
            code.strip(self.cwd)
        write_json(
            self.home / "attempt.json", {"number": number + 1, "code": code_hash}, whole=False
        )
        write_json(self.result / "params.json", params, whole=False)
        code.copy_to(self.cwd)
        return number + 1

    def _reopen(self, aside: Path, same_code: bool) -> None:
        aside.mkdir(parents=True, exist_ok=True)
        for source, target in (read_json(self.journal) or {}).get("moves", ()):
            # What failed code left behind could mislead its replacement.
            _move(self.result / target, self.home / source if same_code else aside / target)
        self.journal.unlink(missing_ok=True)
        for name in (*OUR_NAMES[1:], HISTORY):
            _move(self.result / name, aside / name)

    def discard(self, patterns: Sequence[str]) -> None:
        """Notes what to delete. That waits until the outcome is safely recorded."""
        self._unwanted = [
            f"{top.name}/{name}"
            for top in ((self.cwd, self.output) if patterns else ())
            for name, _ in walk(top)
            if matches(name, patterns)
        ]

    def end(self, status: Mapping[str, Any], metrics: Mapping[str, Any], history: object) -> None:
        if history:
            write_json(self.result / HISTORY, history)
        taken: dict[str, bool] = dict.fromkeys(os.listdir(self.result), False)
        moves = [*self._moves("output", "", taken), *self._moves("code", "", taken)]
        ended = {"status": status, "metrics": metrics, "moves": moves, "discard": self._unwanted}
        if moves:
            write_json(self.journal, ended)
        self._deliver(ended)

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
