"""A parent for the runner. If either of the two is killed, the other ends the trials."""

from __future__ import annotations

import os
import signal
import sys

from .processes import adopt_orphans, exit_code, kill_children, send

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_PASSED_ON = (*STOP_SIGNALS, signal.SIGCONT)


def split_off() -> int:
    """Returns in the child only, with the keeper's process id."""
    keeper = os.getpid()
    adopt_orphans()
    signal.pthread_sigmask(signal.SIG_BLOCK, _PASSED_ON)
    runner = os.fork()
    if runner:
        for number in _PASSED_ON:
            signal.signal(number, lambda got, _: send([runner], got))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _PASSED_ON)
    if not runner:
        return keeper
    while True:
        pid, status = os.wait()
        if pid == runner:
            kill_children(lambda _: False)
            sys.exit(exit_code(status))
