"""The runner's side of the result folder."""

from __future__ import annotations

import json
import os
import shutil
import stat
import threading
from pathlib import Path
from typing import Any

OUR_NAMES = ("params.json", "metrics.json", "status.json", "stdout.log", "stderr.log")
STATE = ".sweeppack"


def read_json(path: Path) -> Any:
    """None if the file is missing or cut short."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return None


def write_json(path: Path, data: Any) -> None:
    """The file appears whole or not at all."""
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(
        json.dumps(data, indent=2, ensure_ascii=False).encode("utf-8", "replace") + b"\n"
    )
    os.replace(partial, path)


def remove(path: Path) -> None:
    """Delete a tree, read-only folders included, without following links."""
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


class Events:
    """What the driver follows: one JSON object a line."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lock = threading.Lock()
        self.notes: set[str] = set()

    def emit(self, event: str, **fields: Any) -> None:
        line = json.dumps({"event": event, **fields})
        with self.lock:
            try:
                with self.path.open("a", encoding="ascii") as file:
                    file.write(line + "\n")
            except OSError as error:
                print(f"cannot record {line}: {error}", flush=True)

    def note(self, text: str) -> None:
        """Tell the user something, once."""
        if text not in self.notes:
            self.notes.add(text)
            self.emit("note", text=text)


class Fatal(Exception):
    """The job cannot run its trials, and another job would do no better."""
