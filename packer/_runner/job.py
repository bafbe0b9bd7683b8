"""The job's loop: start what fits, wait, record."""

from __future__ import annotations

import contextlib
import queue
import signal
import threading
import time
import traceback
from collections import Counter

from .attempt import Attempt
from .dispatch import Dispatcher, Need, Ticket
from .node import Node
from .workspace import Workspace

GRACE = 10.0
"""Seconds from TERM to KILL."""
_TICK = 0.25


class Job:
    def __init__(self, node: Node) -> None:
        self.node, self.spec, self.events = node, node.spec, node.events
        self.trials = {trial["id"]: trial for trial in self.spec["trials"]}
        tickets = [
            Ticket(key, Need(**trial["need"]), trial["time"], tuple(trial["gpus"]))
            for key, trial in self.trials.items()
            if not self._is_done(key)
        ]
        self.dispatcher = Dispatcher(node.capacity(), tickets)
        self.attempts: dict[str, Attempt] = {}
        self.inbox: queue.SimpleQueue[tuple[str, Ticket]] = queue.SimpleQueue()
        self.failures: Counter[str] = Counter()
        self.failed = 0
        self.interrupted = False

    def _is_done(self, key: str) -> bool:
        """A requeued job starts again from the top, and must pass over what it has finished."""
        status = Workspace(self.node.root, key).status()
        if status and (status["state"] != "failed" or status.get("job") == self.spec["name"]):
            self.events.emit("ended", trial=key)
            return True
        return False

    def interrupt(self, *_: object) -> None:
        self.interrupted = True

    def run(self) -> None:
        while True:
            limit = self.spec["max_failures"]
            if not self.interrupted and (limit is None or self.failed < limit):
                for ticket in self.dispatcher.starts(time.monotonic()):
                    attempt = Attempt(self.node, self.trials[ticket.id], ticket.gpus)
                    self.attempts[ticket.id] = attempt
                    self.events.emit("started", trial=ticket.id)
                    threading.Thread(target=self._work, args=(attempt, ticket)).start()
            if not self.attempts:
                return
            with contextlib.suppress(queue.Empty):
                self._settle(*self.inbox.get(timeout=_TICK))
            self._police()

    def _work(self, attempt: Attempt, ticket: Ticket) -> None:
        outcome = "interrupted"
        try:
            attempt.run()
            if not self.interrupted:
                retry = attempt.status.get("cause") == "exit"
                if retry and self.failures[ticket.id] < self.spec["retries"]:
                    outcome = "retry"
                else:
                    attempt.deliver()
                    outcome = "ended"
            if outcome != "ended":
                attempt.tracked.close("failed" if outcome == "retry" else outcome, {})
        except Exception:
            traceback.print_exc()
        finally:
            self.inbox.put((outcome, ticket))

    def _settle(self, outcome: str, ticket: Ticket) -> None:
        attempt = self.attempts.pop(ticket.id)
        self.dispatcher.finish(ticket, time.monotonic())
        self.events.emit(outcome, trial=ticket.id)
        if outcome == "retry":
            self.failures[ticket.id] += 1
            self.dispatcher.again(ticket)
        elif outcome == "ended":
            self.failed += attempt.status["state"] == "failed"

    def _police(self) -> None:
        now = time.monotonic()
        for attempt in self.attempts.values():
            timeout = attempt.trial["timeout"]
            if self.interrupted:
                attempt.stop("interrupted")
            elif timeout and attempt.process and now > attempt.started + timeout:
                attempt.stop("timeout")
            if attempt.stopped and now > attempt.stopped_at + GRACE:
                attempt.signal(signal.SIGKILL)
