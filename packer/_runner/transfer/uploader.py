"""Sends a job's events, logs, results and checkpoints from the node's disk to its outbox."""

from __future__ import annotations

import contextlib
import json
import os
import tarfile
import threading
import time
import traceback
from pathlib import Path
from typing import Any, Mapping

from packer._runner.files import HISTORY, OUR_NAMES, matches, read_json, remove, walk, write_json
from packer._runner.transfer.outbox import Outbox, add_bytes
from packer._runner.trial_folder import TrialFolder

_PAUSE = 1.0
_LOG_INTERVAL = 10.0
_MOST_LOG = 1 << 18
"""Bytes of one running log in one parcel. The whole log travels with the result."""


class Uploader:
    """Follows the job's event file, as a driver on a shared disk would."""

    def __init__(self, folder: Path, outbox: Outbox, settings: Mapping[str, Any]) -> None:
        self.folder, self.root = folder, folder.parents[2]
        self.outbox, self.settings = outbox, settings
        self.offsets: dict[Path, int] = {}
        self.running: set[str] = set()
        self.saved: dict[str, tuple[float, Any]] = {}
        """For each running trial: when its files were last looked at, and what they were."""
        self.sent = self.saves = 0
        self.logs_at = time.monotonic()
        self.closing = threading.Event()
        self.threads = [
            threading.Thread(target=self._repeat, args=(step,), daemon=True)
            for step in (self._send_news, self._save_running)
        ]
        for thread in self.threads:
            thread.start()

    def close(self) -> None:
        self.closing.set()
        for thread in self.threads:
            thread.join()
        self._send_news()
        for key in sorted(self.running):
            self._save(key)

    def _repeat(self, step: Any) -> None:
        while not self.closing.wait(_PAUSE):
            try:
                step()
            except (OSError, tarfile.TarError):
                traceback.print_exc()

    def _send_news(self) -> None:
        offsets = dict(self.offsets)
        lines = _new_bytes(self.folder / "events.jsonl", offsets, None)
        events = [json.loads(line) for line in lines.splitlines()]
        running, done = set(self.running), []
        for event in events:
            if event["event"] == "started":
                running.add(event["trial"])
            elif event["event"] == "ended":
                running.discard(event["trial"])
                done.append(event["trial"])
        logs = {"job.log": _new_bytes(self.folder / "job.log", offsets, _MOST_LOG, end_only=True)}
        if time.monotonic() > self.logs_at + _LOG_INTERVAL:
            self.logs_at = time.monotonic()
            for key in running:
                for name in OUR_NAMES[3:]:
                    log = TrialFolder(self.root, key).result / name
                    # With no gap, so that a follower can go on in the whole log.
                    logs[f"live/{key}.{name}"] = _new_bytes(log, offsets, _MOST_LOG)
        if not events and not any(logs.values()):
            return
        left = {key: self._leave_large_files(TrialFolder(self.root, key)) for key in done}
        contents = {"events": events, "trials": left}
        with self.outbox.parcel(self.sent, "done" if done else "news", contents) as tar:
            for name, content in logs.items():
                if content:
                    add_bytes(tar, f"logs/{name}", content)
            for key in done:
                self._add(tar, TrialFolder(self.root, key))
        self.sent, self.offsets, self.running = self.sent + 1, offsets, running
        for key in done:
            space = TrialFolder(self.root, key)
            remove(space.result)
            remove(space.home)
            if self.saved.pop(key, (0, None))[1]:
                self.outbox.drop(f"work.{key}", 0)

    def _leave_large_files(self, space: TrialFolder) -> dict[str, int]:
        """What the download filter names goes to the datastore as plain files. Returns those."""
        status = read_json(space.result / "status.json")
        if not status or status["state"] == "failed":  # A further attempt needs all of its files.
            return {}
        patterns, limit = self.settings["exclude"], self.settings["max_size"]
        always = (*OUR_NAMES, HISTORY, self.settings["merge"])
        left = status.setdefault("in_datastore", {})
        for name, entry in list(walk(space.result)):
            if name not in always and entry.is_file(follow_symlinks=False):
                size = entry.stat().st_size
                if matches(name, patterns) or (limit is not None and size > limit):
                    stored = self.outbox.put(Path(entry), f"{space.result.name}/", f"/{name}")
                    left[name] = {"uri": self.settings["uri"] + stored, "size": size}
                    write_json(space.result / "status.json", status)
                    os.unlink(entry)
        return {e["uri"][len(self.settings["uri"]) :]: e["size"] for e in left.values()}

    def _save_running(self) -> None:
        """Pre-emption gives no warning, so the files of running trials are copied out at times."""
        for key in sorted(self.running):
            last, _ = self.saved.setdefault(key, (time.monotonic(), None))
            if time.monotonic() > last + self.settings["sync"]:
                self._save(key)

    def _save(self, key: str) -> None:
        """Tries twice for a copy during which nothing changed, and then takes what it gets."""
        space = TrialFolder(self.root, key)
        for strict in (True, True, False):
            with contextlib.suppress(OSError):
                files = _facts(space)
                if files != self.saved.get(key, (0, None))[1]:
                    self.saves += 1
                    with self.outbox.parcel(self.saves, f"work.{key}", {}) as tar:
                        self._add(tar, space)
                        is_ending = space.journal.exists() or not space.home.exists()
                        if is_ending or (strict and _facts(space) != files):
                            raise OSError("the files changed meanwhile")
                    self.outbox.drop(f"work.{key}", 2)
                self.saved[key] = time.monotonic(), files
                return
        self.saved[key] = time.monotonic(), None

    def _add(self, tar: tarfile.TarFile, space: TrialFolder) -> None:
        for path in space.own_paths():
            with contextlib.suppress(PermissionError):
                tar.add(path, path.relative_to(self.root).as_posix(), recursive=False)


def _facts(space: TrialFolder) -> list[tuple[Path, int, int]]:
    found = ((path, path.lstat()) for path in space.own_paths() if space.result not in path.parents)
    return [(path, facts.st_size, facts.st_mtime_ns) for path, facts in found]


def _new_bytes(
    path: Path, offsets: dict[Path, int], most: int | None, end_only: bool = False
) -> bytes:
    """What was added since the last look: whole lines, or up to ``most`` bytes of it."""
    try:
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            start = offsets.get(path, 0) if offsets.get(path, 0) <= size else 0
            file.seek(max(start, size - most) if most and end_only else start)
            start, content = file.tell(), file.read(min(size - start, most or size))
    except FileNotFoundError:
        return b""
    if most is None:
        content = content[: content.rfind(b"\n") + 1]
    offsets[path] = start + len(content)
    return content
