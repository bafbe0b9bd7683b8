"""Reads and writes JSON files, so that a reader never sees a part of one."""

import json
import os
from pathlib import Path
from typing import Any, Dict, Mapping, Optional, Type, TypeVar, Union

from packer._protocol.codec import from_json, to_json

_T = TypeVar("_T")
_encode_readably = json.JSONEncoder(ensure_ascii=False).encode


def read_object(path: Path) -> Dict[str, Any]:
    """Return the JSON object in a file, or an empty one if the file is missing or damaged."""
    try:
        data = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


def read_as(kind: Type[_T], path: Path) -> Optional[_T]:
    """Return the dataclass in a file, or None if the file is missing or damaged."""
    data = read_object(path)
    return from_json(kind, data) if data else None


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file in one step, whichever other processes write it too. Makes its folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_object(path: Path, data: object) -> None:
    """Write a dataclass or a dictionary as one line of JSON, atomically."""
    write_atomically(path, json.dumps(to_json(data)).encode() + b"\n")


def write_trial_file(path: Path, data: object, *, atomic: bool = True) -> None:
    """Write a dataclass or a dictionary for people to read, with a line for each key.

    A trial's files have one writer, so the temporary name is fixed, and a killed writer leaves no
    litter. Files that nobody reads before ``status.json`` exists need not be atomic.
    """
    entries: Mapping[str, object] = to_json(data)
    lines = [f"\n  {_encode_readably(key)}: {_encode_readably(entries[key])}" for key in entries]
    text = "{" + ",".join(lines) + "\n}\n"
    if atomic:
        partial = os.path.join(os.path.dirname(path), f".{path.name}.partial")
        _write(partial, text, os.O_TRUNC)
        os.replace(partial, path)
    else:
        _write(path, text, os.O_TRUNC)


def append_line(path: Path, line: str) -> None:
    """Add a line to the end of a file."""
    _write(path, line + "\n", os.O_APPEND)


def _write(path: Union[Path, str], text: str, mode: int) -> None:
    """Write with as few system calls as possible, which counts for trials of milliseconds."""
    content = text.encode("utf-8", "replace")
    file = os.open(path, os.O_WRONLY | os.O_CREAT | mode, 0o666)
    try:
        while content:
            written = os.write(file, content)
            content = content[written:]
    finally:
        os.close(file)
