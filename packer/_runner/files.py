"""The runner's side of the result folder."""

from __future__ import annotations

import contextlib
import fnmatch
import json
import os
import re
import shutil
import stat
import tarfile
import threading
import time
from pathlib import Path
from typing import Any, Iterator, Sequence

OUR_NAMES = ("params.json", "metrics.json", "status.json", "stdout.log", "stderr.log")
HISTORY = ".history.json"
STATE = ".sweeppack"
UNTOUCHED = 1_000_000_000
"""The modification time of every file that is copied from the code. Any write moves it."""
_encode = json.JSONEncoder(ensure_ascii=False).encode


def read_json(path: Path) -> Any:
    """None if the file is missing or cut short."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return None


def write_json(path: Path, data: Any, *, whole: bool = True) -> None:
    """A line for each key. With ``whole``, the file appears whole or not at all."""
    lines = (f"\n  {_encode(key)}: {_encode(value)}" for key, value in data.items())
    partial = os.path.join(os.path.dirname(path), f".{path.name}.partial") if whole else path
    _write(partial, "{" + ",".join(lines) + "\n}\n", os.O_TRUNC)
    if whole:
        os.replace(partial, path)


def _write(path: Path | str, text: str, mode: int) -> None:
    content = text.encode("utf-8", "replace")
    file = os.open(path, os.O_WRONLY | os.O_CREAT | mode, 0o666)
    try:
        while content:
            content = content[os.write(file, content) :]
    finally:
        os.close(file)


def remove(path: Path) -> None:
    """Delete a tree, read-only folders included, without following links."""
    with contextlib.suppress(OSError):
        os.rmdir(path)
        return
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        for parent, folders, _ in os.walk(path):
            for name in folders:
                if not os.path.islink(os.path.join(parent, name)):
                    os.chmod(os.path.join(parent, name), stat.S_IRWXU)
        shutil.rmtree(path, ignore_errors=True)


def walk(root: Path, prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Parents before their contents; links are not followed."""
    try:
        entries = list(os.scandir(root / prefix))
    except (FileNotFoundError, PermissionError):
        return
    for entry in entries:
        is_folder = entry.is_dir(follow_symlinks=False)
        yield prefix + entry.name, entry
        if is_folder:
            yield from walk(root, f"{prefix}{entry.name}/")


def matches(path: str, patterns: Sequence[str]) -> bool:
    """A pattern names the file or a folder above it: at any depth, unless it holds a slash.

    The last pattern that names it decides, and one that starts with ``!`` spares it.
    """
    parts = path.split("/")
    leads = ["/".join(parts[: n + 1]) for n in range(len(parts))]
    for written in reversed(patterns):
        spares = written.startswith("!")
        pattern = written[spares:].rstrip("/")
        names = leads if "/" in pattern else parts
        pattern = re.sub(r"^\.?/", "", pattern)
        forms = {pattern, pattern.replace("**/", "")}
        if any(fnmatch.fnmatchcase(name, form) for name in names for form in forms):
            return not spares
    return False


def unpack(archive: Path, folder: Path) -> None:
    with tarfile.open(archive) as tar:
        if hasattr(tarfile, "tar_filter"):
            tar.extraction_filter = tarfile.tar_filter
        for entry in tar.getmembers():
            entry.uid, entry.gid, entry.uname, entry.gname = os.getuid(), os.getgid(), "", ""
        tar.extractall(folder)


class EventLog:
    """What the driver follows: one JSON object a line."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lock = threading.Lock()
        self.notes: set[str] = set()

    def emit(self, event: str, **fields: Any) -> None:
        line = json.dumps({"event": event, "at": round(time.time(), 3), **fields})
        with self.lock:
            try:
                _write(self.path, line + "\n", os.O_APPEND)
            except OSError as error:
                with contextlib.suppress(OSError):
                    print(f"cannot record {line}: {error}", flush=True)

    def note(self, text: str) -> None:
        """Tell the user something, once."""
        if text not in self.notes:
            self.notes.add(text)
            self.emit("note", text=text)


class ControlReader:
    """What the driver has told this job since it was submitted."""

    def __init__(self, path: Path) -> None:
        self._path, self._due = path, 0.0
        self._news: dict[str, Any] = {}

    def get(self, key: str) -> Any:
        if time.monotonic() > self._due:
            self._due = time.monotonic() + 0.2
            self._news = read_json(self._path) or self._news
        return self._news.get(key)


class FatalError(Exception):
    """The job cannot run its trials, and another job would do no better."""
