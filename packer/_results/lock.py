"""The lock that lets only one driver at a time run a sweep."""

import contextlib
import fcntl
import os
import socket
from collections.abc import Iterator
from typing import IO

from packer._protocol.paths import SweepPaths


def describe_driver(pid: int) -> str:
    """Return the words by which a driver on this machine names itself as the lock's holder."""
    return f"process {pid} on {socket.gethostname()}"


class DriverLock:
    """A file lock, which the system releases however its holder ends."""

    def __init__(self, paths: SweepPaths) -> None:
        self._paths = paths
        self._file: IO[str] | None = None

    def acquire(self) -> str | None:
        """Take the lock and return None, or else return who holds it."""
        with self._turn():
            if holder := self._holder():
                return holder
            file = self._file = self._paths.driver_lock.open("a+")
            with contextlib.suppress(OSError):  # Some cluster file systems have no locks.
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            file.truncate(0)
            file.write(describe_driver(os.getpid()))
            file.flush()
        return None

    def release(self) -> None:
        """Give the lock up, if this object holds it."""
        if self._file:
            self._file.close()

    def holder(self) -> str | None:
        """Return who holds the lock, or None if no driver is running."""
        with self._turn():
            return self._holder()

    @contextlib.contextmanager
    def if_no_driver(self) -> Iterator[bool]:
        """Yield True if no driver is running, and keep one from starting until the block ends."""
        with self._turn():
            yield not self._holder()

    def _holder(self) -> str | None:
        with contextlib.suppress(OSError), self._paths.driver_lock.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return file.read().strip() or "another process"
        return None

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """Wait until no other process is looking at the lock.

        A look takes the lock for a moment, which must not turn a driver away.
        """
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):
                fcntl.flock(stack.enter_context(self._paths.lock_turn.open("a")), fcntl.LOCK_EX)
            yield
