"""Follows the running trials' objective, and stops those that the policy should_stop."""

from __future__ import annotations

import threading
import time
from typing import Callable, Iterator, Sequence

from packer._protocol.events import ScoresReported
from packer._protocol.spec import Scores
from packer._runner.attempt import Attempt
from packer._runner.channel import ControlReader
from packer._runner.metrics import json_file, parse
from packer._runner.metrics.policies import Policy, Reports
from packer._runner.node import Node

_PAUSE = 0.05
_SHARE = 0.02


class _Reader:
    """A trial's reports, from the first source that has any."""

    def __init__(self, attempt: Attempt, policy: Policy, objective: parse.ObjectiveReader) -> None:
        self.attempt, self.record, self._objective = attempt, Reports(policy), objective
        # Only a script that is known to continue goes on with its count of reports.
        first = 0 if attempt.node.spec.checkpoint else -1
        streams = attempt.folder.streams[::-1]
        self._followers = [parse.LogFollower(logs[first:], objective) for logs in streams]
        self._prints, self._taken, self._due = False, 0, 0.0

    def read(self, is_over: bool) -> None:
        for value in self._values(is_over):
            self.record.add(value)

    def _values(self, is_over: bool) -> Iterator[float]:
        for follower in self._followers if not self._taken else ():
            for value in follower.new_values(is_over):
                self._followers, self._prints = [follower], True
                yield value
            if self._prints:
                return
        began = time.monotonic()
        if is_over or began > self._due:
            folder, mlflow = self.attempt.folder, self.attempt.mlflow
            name = self._objective.metric
            logged = mlflow.logged(folder.cwd, self.attempt.node.code.folder)
            for pairs in (logged, json_file.written([folder.cwd, folder.output])):
                values = [value for key, value in pairs if key == name][self._taken :]
                self._taken += len(values)
                yield from values
            self._due = time.monotonic() + min(30, max(0.5, 50 * (time.monotonic() - began)))


class EarlyStopper:
    def __init__(
        self, node: Node, control: ControlReader, running: Callable[[], Sequence[Attempt]]
    ) -> None:
        assert node.objective and node.spec.early_stopping
        self._node, self._control, self._running = node, control, running
        self._objective = node.objective
        self._policy = Policy(node.spec.early_stopping, node.objective.maximize)
        self._readers: dict[str, _Reader] = {}
        self._scores: dict[str, Scores] = {}
        self._lock = threading.Lock()
        threading.Thread(target=self._repeat, daemon=True).start()

    def close(self, attempt: Attempt) -> None:
        """Takes its last reports, which later trials are compared with."""
        with self._lock:
            self._update(attempt, is_over=True)
            del self._readers[attempt.trial.id]

    def _repeat(self) -> None:
        while True:
            began = time.thread_time()
            for attempt in self._running():
                with self._lock:
                    if attempt.process and not attempt.stopped:
                        self._judge(attempt, self._update(attempt, is_over=False))
            time.sleep(max(_PAUSE, (time.thread_time() - began) / _SHARE))

    def _update(self, attempt: Attempt, is_over: bool) -> Reports:
        trial_id = attempt.trial.id
        if trial_id not in self._readers:
            self._readers[trial_id] = _Reader(attempt, self._policy, self._objective)
        record = self._readers[trial_id].record
        known = len(record.scores)
        self._readers[trial_id].read(is_over)
        self._scores[trial_id] = record.scores
        if len(record.scores) > known:
            self._node.events.emit(
                ScoresReported(trial_id, dict(list(record.scores.items())[known:]))
            )
        return record

    def _judge(self, attempt: Attempt, record: Reports) -> None:
        """At its latest mark, again and again: the trials to compare it with may come later."""
        # A pilot has to run to its end to be measured.
        if (report := record.latest) is None or self._node.spec.runs_pilots:
            return
        everyone = {
            **(self._control.latest().peer_scores or self._node.spec.peer_scores),
            **self._scores,
        }
        del everyone[attempt.trial.id]
        peers = [scores[report] for scores in everyone.values() if report in scores]
        if self._policy.should_stop(record.scores[report], peers):
            attempt.detail = (
                f"{self._policy.name} policy at report {report}, among {len(peers) + 1}"
            )
            attempt.stop("early")
