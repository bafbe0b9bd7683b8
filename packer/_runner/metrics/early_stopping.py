"""Follows the running trials' objective, and stops those that the policy gives up."""

from __future__ import annotations

import threading
import time
from typing import Callable, Sequence

from packer._protocol.events import ScoresReported
from packer._protocol.spec import Score, Scores
from packer._runner.attempt import Attempt, StopReason
from packer._runner.channel import ControlReader
from packer._runner.metrics import json_file, parse
from packer._runner.metrics.stopping_policies import Policy, Reports
from packer._runner.node import Node

_PAUSE = 0.05
"""The least seconds between two passes over the trials."""
_SHARE = 0.02
"""Of one core."""


class _ObjectiveFollower:
    """Reads one attempt's values of the objective, from the first source that has any."""

    def __init__(self, attempt: Attempt, policy: Policy, objective: parse.ObjectiveReader) -> None:
        self.reports = Reports(policy)
        self._attempt = attempt
        self._metric = objective.metric
        streams = attempt.folder.streams[::-1]  # Standard output comes first.
        # Only a script that is known to continue goes on with its count of reports.
        if not attempt.node.spec.checkpoint:
            streams = [logs[-1:] for logs in streams]
        self._log_followers = [parse.LogFollower(logs, objective) for logs in streams]
        self._is_printed = False
        self._stored_count = 0
        """How many values have come from MLflow or the script's file."""
        self._stored_due = 0.0

    def read(self, is_over: bool) -> None:
        """Add the values that are new to ``reports``."""
        if not self._stored_count:
            self._read_printed(is_over)
        if not self._is_printed and (is_over or time.monotonic() > self._stored_due):
            self._read_stored()

    def _read_printed(self, is_over: bool) -> None:
        """Read the logs, and keep to the first in which a value appears."""
        for follower in self._log_followers:
            for value in follower.new_values(is_over):
                self._is_printed = True
                self.reports.add(value)
            if self._is_printed:
                self._log_followers = [follower]
                return

    def _read_stored(self) -> None:
        """Read MLflow and the script's file. The longer that takes, the later it is done again."""
        began = time.monotonic()
        folder = self._attempt.folder
        logged = self._attempt.mlflow.logged(folder.cwd, self._attempt.node.code.folder)
        for pairs in (logged, json_file.written([folder.cwd, folder.output])):
            values = [value for name, value in pairs if name == self._metric]
            for value in values[self._stored_count :]:
                self._stored_count += 1
                self.reports.add(value)
        now = time.monotonic()
        self._stored_due = now + min(30, max(0.5, 50 * (now - began)))


class EarlyStopper:
    """Judges the running trials in a thread of its own."""

    def __init__(
        self, node: Node, control: ControlReader, running: Callable[[], Sequence[Attempt]]
    ) -> None:
        assert node.objective and node.spec.early_stopping
        self._node = node
        self._control = control
        self._running = running
        self._objective = node.objective
        self._policy = Policy(node.spec.early_stopping, node.objective.maximize)
        self._followers: dict[str, _ObjectiveFollower] = {}
        self._scores: dict[str, Scores] = {}
        self._lock = threading.Lock()
        threading.Thread(target=self._judge_forever, daemon=True).start()

    def close(self, attempt: Attempt) -> None:
        """Take the last reports of an attempt that has ended, to compare later trials with."""
        with self._lock:
            self._update(attempt, is_over=True)
            del self._followers[attempt.trial.id]

    def _judge_forever(self) -> None:
        """Read and judge every running trial, as often as the cost of that allows."""
        while True:
            began = time.thread_time()
            for attempt in self._running():
                with self._lock:
                    if attempt.process and not attempt.stop_reason:
                        self._judge(attempt, self._update(attempt, is_over=False))
            time.sleep(max(_PAUSE, (time.thread_time() - began) / _SHARE))

    def _update(self, attempt: Attempt, is_over: bool) -> Reports:
        """Read the attempt's new reports, send their scores to the driver, and return all."""
        trial_id = attempt.trial.id
        if trial_id not in self._followers:
            self._followers[trial_id] = _ObjectiveFollower(attempt, self._policy, self._objective)
        follower = self._followers[trial_id]
        scores = follower.reports.scores
        known = len(scores)
        follower.read(is_over)
        self._scores[trial_id] = scores
        if len(scores) > known:
            new_scores = dict(list(scores.items())[known:])
            self._node.events.emit(ScoresReported(trial_id, new_scores))
        return follower.reports

    def _judge(self, attempt: Attempt, reports: Reports) -> None:
        """Stop the attempt if the policy says so at its latest score.

        The same score is judged again and again, since the trials to compare with may come later.
        """
        report = reports.latest
        # A pilot has to run to its end to be measured.
        if report is None or self._node.spec.runs_pilots:
            return
        peers = self._peer_scores(attempt.trial.id, report)
        if self._policy.should_stop(reports.scores[report], peers):
            attempt.detail = (
                f"{self._policy.name} policy at report {report}, among {len(peers) + 1}"
            )
            attempt.stop(StopReason.EARLY)

    def _peer_scores(self, trial_id: str, report: str) -> list[Score]:
        """Return the scores at that report of all other trials, in this job and in others."""
        from_driver = self._control.latest().peer_scores or self._node.spec.peer_scores
        by_trial = {**from_driver, **self._scores}
        del by_trial[trial_id]
        return [scores[report] for scores in by_trial.values() if report in scores]
