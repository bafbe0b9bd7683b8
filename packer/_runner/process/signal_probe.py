"""Finds out whether the scheduler has signalled the trials itself."""

from __future__ import annotations

import contextlib
import signal
import subprocess


class SignalProbe:
    """An idle process in a session of its own, as a trial is. It shows whom a signal reached.

    Whether SLURM's TERM goes to all of a job's processes depends on the site's ``ProctrackType``.
    """

    def __init__(self) -> None:
        self._process = None
        with contextlib.suppress(OSError):
            self._process = subprocess.Popen(["sleep", "2000000000"], start_new_session=True)

    def was_terminated(self, timeout: float) -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return bool(self._process and self._process.wait(timeout) == -signal.SIGTERM)
        return False
