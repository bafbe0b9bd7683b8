"""Copies a trial's logs to the terminal as they grow."""

import contextlib
import shutil
import sys
from pathlib import Path

from packer._protocol.paths import LOGS, STDOUT
from packer._results.folder import ResultFolder


class TrialLogFollower:
    """Copies what is new in a trial's two logs to our own two streams, across its attempts."""

    def __init__(self, folder: ResultFolder, trial_id: str) -> None:
        self._folder = folder
        self.trial_id = trial_id
        self._offsets = dict.fromkeys(LOGS, 0)
        self._attempts_over: int | None = None
        """As of the last look."""

    def copy(self) -> bool:
        """Copy what has been added, and return whether there is a log."""
        paths = self._folder.trial(self.trial_id)
        over = [log.parent for log in paths.attempts.glob(f"*/{STDOUT}")]
        over.sort(key=lambda attempt: attempt.name.zfill(9))
        if self._attempts_over is not None:
            for attempt in over[self._attempts_over :]:  # It has ended, and its logs have moved.
                for name in LOGS:
                    self._copy(attempt / name, name)
                    self._offsets[name] = 0
        self._attempts_over = len(over)
        found = [self._copy(self._live_log(name) or paths.result / name, name) for name in LOGS]
        return any(found)

    def _live_log(self, name: str) -> Path | None:
        """Return the latest copy of a log that is written where this disk cannot be seen."""
        copies = (job.live_log(self.trial_id, name) for job in self._folder.job_folders_on_disk())
        return max(filter(Path.exists, copies), default=None)

    def _copy(self, log: Path, name: str) -> bool:
        stream = sys.stdout if name == STDOUT else sys.stderr
        with contextlib.suppress(FileNotFoundError), log.open("rb") as file:
            size = file.seek(0, 2)
            file.seek(self._offsets[name] if self._offsets[name] <= size else 0)
            stream.flush()
            shutil.copyfileobj(file, stream.buffer)
            stream.buffer.flush()
            self._offsets[name] = file.tell()
            return True
        return False
