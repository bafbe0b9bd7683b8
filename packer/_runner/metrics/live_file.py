"""Keeps the job's ``live.json`` up to date with its running trials' latest values."""

from __future__ import annotations

import contextlib
import threading
import time
from pathlib import Path
from typing import Callable, Sequence

from packer._protocol.files import write_trial_file
from packer._protocol.live import LiveJob
from packer._runner.attempt import Attempt
from packer._runner.metrics.live_values import LiveReader
from packer._runner.monitor.throttle import pause_after

_SHORTEST_PAUSE = 2.0
_LONGEST_PAUSE = 8.0
_SHARE = 0.001
"""Of one core, as far as the longest pause allows."""
_MLFLOW_PAUSE = 4.0
"""Each reader spaces its own questions. A longer pause here would add to their delay."""
_LEAST_AGE = 1.0
"""Seconds. A shorter trial costs nothing here."""


class LiveFile:
    """Reads the running trials in threads of its own, so that no slow server delays the logs."""

    def __init__(self, path: Path, job: LiveJob, running: Callable[[], Sequence[Attempt]]) -> None:
        self._path = path
        self._job = job
        self._running = running
        self._readers: dict[Attempt, LiveReader] = {}
        self._written: LiveJob | None = None
        self._closing = threading.Event()
        self._writing = threading.Lock()
        threading.Thread(target=self._update_until_closed, daemon=True).start()
        threading.Thread(target=self._ask_mlflow_until_closed, daemon=True).start()

    def close(self) -> None:
        """Stop, and delete the file."""
        with self._writing, contextlib.suppress(OSError):
            self._closing.set()
            self._path.unlink()

    def _update_until_closed(self) -> None:
        pause = 0.0
        while not self._closing.wait(pause):
            began = time.thread_time()
            self._update()
            pause = pause_after(began, _SHARE, _SHORTEST_PAUSE, _LONGEST_PAUSE)

    def _update(self) -> None:
        """Read what is new, and write the file if anything was."""
        self._readers = readers = {
            attempt: self._readers.get(attempt) or LiveReader(attempt)
            for attempt in self._running()
            if attempt.age > _LEAST_AGE
        }
        for attempt, reader in readers.items():
            with contextlib.suppress(OSError):  # Its files move as it ends.
                if not attempt.is_over:
                    reader.read()
        values = {a.trial.id: reader.values for a, reader in readers.items() if not a.is_over}
        job = LiveJob(self._job.hosts, self._job.gpus, values)
        with self._writing, contextlib.suppress(OSError):
            if job != self._written and not self._closing.is_set():
                write_trial_file(self._path, job)
                self._written = job

    def _ask_mlflow_until_closed(self) -> None:
        while not self._closing.wait(_MLFLOW_PAUSE):
            for attempt, reader in self._readers.items():
                with contextlib.suppress(OSError):
                    if not attempt.is_over:
                        reader.ask_mlflow()
