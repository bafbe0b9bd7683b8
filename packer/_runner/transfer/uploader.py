"""Sends a job's events, logs, results and checkpoints from the node's disk to its outbox."""

from __future__ import annotations

import contextlib
import os
import tarfile
import threading
import time
import traceback
from pathlib import Path
from typing import Callable, Tuple

from packer._protocol.archive import (
    LOG_FOLDER,
    NEWS,
    RESULTS,
    ArchiveContents,
    TransferSpec,
    checkpoint_kind,
)
from packer._protocol.events import Event, TrialEnded, event_to_json, parse_events
from packer._protocol.files import read_as, write_trial_file
from packer._protocol.paths import HISTORY, LOGS, RESERVED_NAMES, JobPaths
from packer._protocol.progress import JobProgress
from packer._protocol.status import RemoteFile, TrialStatus
from packer._runner.files import matches, remove, walk
from packer._runner.transfer.outbox import Outbox, add_bytes
from packer._runner.trial_folder import TrialFolder

_PAUSE = 1.0
_LOG_INTERVAL = 10.0
_MOST_LOG = 1 << 18
"""Bytes of one running log in one archive. The whole log travels with the result."""
_FileFacts = Tuple[Path, int, int]


class Uploader:
    """Follows the job's event file, as a driver on a shared disk would."""

    def __init__(
        self, job: JobPaths, outbox: Outbox, transfer: TransferSpec, merge: str | None
    ) -> None:
        self.job, self.sweep = job, job.sweep
        self.outbox, self.transfer = outbox, transfer
        self._always_sent = (*RESERVED_NAMES, HISTORY, merge)
        self.offsets: dict[Path, int] = {}
        self.progress = JobProgress()
        self._unsent: list[Event] = []
        self.saved: dict[str, tuple[float, list[_FileFacts] | None]] = {}
        """For each running trial: when its files were last looked at, and what they were."""
        self.sent = self.saves = 0
        self.logs_at = time.monotonic()
        self.closing = threading.Event()
        self.threads = [
            threading.Thread(target=self._repeat, args=(step,), daemon=True)
            for step in (self._send_updates, self._save_running)
        ]
        for thread in self.threads:
            thread.start()

    def close(self) -> None:
        self.closing.set()
        for thread in self.threads:
            thread.join()
        self._send_updates()
        for trial_id in sorted(self.progress.unfinished):
            self._save(trial_id)

    def _repeat(self, step: Callable[[], None]) -> None:
        while not self.closing.wait(_PAUSE):
            try:
                step()
            except (OSError, tarfile.TarError):
                traceback.print_exc()

    def _send_updates(self) -> None:
        """Send the new events, the results of trials that they end, and new pieces of logs."""
        for event in parse_events(_new_bytes(self.job.events, self.offsets, None)):
            self.progress.apply(event)
            self._unsent.append(event)
        offsets = dict(self.offsets)  # They count only once the archive has been sent.
        logs = self._new_logs(offsets)
        if not self._unsent and not logs:
            return
        done = [event.trial for event in self._unsent if isinstance(event, TrialEnded)]
        contents = ArchiveContents(
            events=[event_to_json(event) for event in self._unsent],
            trials={trial_id: self._leave_large_files(trial_id) for trial_id in done},
        )
        with self.outbox.archive(self.sent, RESULTS if done else NEWS, contents) as tar:
            for path, content in logs.items():
                add_bytes(tar, f"{LOG_FOLDER}/{path.relative_to(self.job.path)}", content)
            for trial_id in done:
                self._add(tar, TrialFolder(self.sweep, trial_id))
        self.sent += 1
        self.offsets, self._unsent = offsets, []
        for trial_id in done:
            paths = self.sweep.trial(trial_id)
            remove(paths.result)
            remove(paths.work)
            _, saved_files = self.saved.pop(trial_id, (0, None))
            if saved_files:
                self.outbox.drop(checkpoint_kind(trial_id), 0)

    def _new_logs(self, offsets: dict[Path, int]) -> dict[Path, bytes]:
        """Return what has been added to the logs, by the path in the job's folder that gets it."""
        logs = {self.job.log: _new_bytes(self.job.log, offsets, _MOST_LOG, end_only=True)}
        if time.monotonic() > self.logs_at + _LOG_INTERVAL:
            self.logs_at = time.monotonic()
            for trial_id in self.progress.unfinished:
                for name in LOGS:
                    log = self.sweep.trial(trial_id).result / name
                    # With no gap, so that a follower can go on in the whole log.
                    logs[self.job.live_log(trial_id, name)] = _new_bytes(log, offsets, _MOST_LOG)
        return {path: content for path, content in logs.items() if content}

    def _leave_large_files(self, trial_id: str) -> dict[str, int]:
        """Send what is not to be downloaded as plain files, and return their names and sizes."""
        paths, transfer = self.sweep.trial(trial_id), self.transfer
        status = read_as(TrialStatus, paths.status)
        if not status or status.state == "failed":  # A further attempt needs all of its files.
            return {}
        remote = status.in_datastore = status.in_datastore or {}
        for name, entry in list(walk(paths.result)):
            if name in self._always_sent or not entry.is_file(follow_symlinks=False):
                continue
            size = entry.stat().st_size
            is_too_large = transfer.max_size is not None and size > transfer.max_size
            if is_too_large or matches(name, transfer.exclude):
                stored = self.outbox.put_result_file(Path(entry), trial_id, name)
                remote[name] = RemoteFile(transfer.outbox_uri + stored, size)
                write_trial_file(paths.status, status)
                os.unlink(entry)
        return {file.uri[len(transfer.outbox_uri) :]: file.size for file in remote.values()}

    def _save_running(self) -> None:
        """Pre-emption gives no warning, so the files of running trials are copied out at times."""
        for trial_id in sorted(self.progress.unfinished):
            last, _ = self.saved.setdefault(trial_id, (time.monotonic(), None))
            if time.monotonic() > last + self.transfer.sync_seconds:
                self._save(trial_id)

    def _save(self, trial_id: str) -> None:
        """Tries twice for a copy during which nothing changed, and then takes what it gets."""
        folder = TrialFolder(self.sweep, trial_id)
        for strict in (True, True, False):
            with contextlib.suppress(OSError):
                files = _facts(folder)
                if files != self.saved.get(trial_id, (0, None))[1]:
                    self.saves += 1
                    with self.outbox.archive(
                        self.saves, checkpoint_kind(trial_id), ArchiveContents()
                    ) as tar:
                        self._add(tar, folder)
                        is_ending = folder.journal.exists() or not folder.work.exists()
                        if is_ending or (strict and _facts(folder) != files):
                            raise OSError("the files changed meanwhile")
                    self.outbox.drop(checkpoint_kind(trial_id), 2)
                self.saved[trial_id] = time.monotonic(), files
                return
        self.saved[trial_id] = time.monotonic(), None

    def _add(self, tar: tarfile.TarFile, folder: TrialFolder) -> None:
        for path in folder.own_paths():
            with contextlib.suppress(PermissionError):
                tar.add(path, path.relative_to(self.sweep.root).as_posix(), recursive=False)


def _facts(folder: TrialFolder) -> list[_FileFacts]:
    found = (
        (path, path.lstat()) for path in folder.own_paths() if folder.result not in path.parents
    )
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
