"""Early stopping: the policies, which compare trials at the same report of the objective."""

from __future__ import annotations

import math
import statistics
from typing import Sequence

from packer._protocol.spec import EarlyStopping, Score, Scores

_WORST = -1e300
_MOST_SCORES = 500
_FEWEST_PEERS = 2


class Policy:
    """Decides at which reports trials are compared, and which of them are stopped."""

    def __init__(self, settings: EarlyStopping, maximize: bool) -> None:
        self.settings = settings
        self.name = settings.policy
        self.direction = 1 if maximize else -1
        """The factor that makes higher values of the objective better."""

    def is_due(self, report: int) -> bool:
        """Return whether trials are compared at the report of that number."""
        settings = self.settings
        if self.name != "halving":
            return report >= settings.delay and report % settings.interval == 0
        rung = settings.delay or 1
        while rung < report:
            rung = math.ceil(rung * settings.factor)
        return rung == report

    def should_stop(self, own: Score, peers: Sequence[Score]) -> bool:
        """Return whether to stop a trial, given the other trials' scores at the same report."""
        everyone = len(peers) + 1
        if self.name == "bandit":
            return bool(peers) and own.best < self._lowest_allowed(max(peer.best for peer in peers))
        if self.name == "median":
            means = [score.mean for score in (own, *peers)]
            return len(peers) >= _FEWEST_PEERS and own.best < statistics.median(means)
        if self.name == "truncation":
            no_better = 1 + sum(peer.value <= own.value for peer in peers)
            return no_better <= everyone * self.settings.percent / 100
        better = sum(peer.value > own.value for peer in peers)
        return better >= math.ceil(everyone / self.settings.factor)

    def _lowest_allowed(self, leader: float) -> float:
        """Return the lowest score that the bandit policy lets run, given the best one."""
        if self.settings.slack_amount is not None:
            return leader - self.settings.slack_amount
        factor = 1 + (self.settings.slack_factor or 0)
        return leader / factor if leader > 0 else leader * factor


class Reports:
    """Turns one trial's values of the objective into the scores that the policy compares."""

    def __init__(self, policy: Policy) -> None:
        self.scores: Scores = {}
        self.latest: str | None = None
        """The number of the last report that has a score."""
        self._policy = policy
        self._count = 0
        self._best = _WORST
        self._sum = 0.0
        self._comparisons = 0

    def add(self, number: float) -> None:
        """Take the next value, and score it if trials are compared at this report."""
        value = self._policy.direction * number if math.isfinite(number) else _WORST
        self._count += 1
        self._best = max(self._best, value)
        self._sum += value
        if not self._policy.is_due(self._count):
            return
        self._comparisons += 1
        # A script that reports every step is judged ever less often, at reports that all share.
        stride = 2 ** (self._comparisons // _MOST_SCORES).bit_length()
        if self._comparisons % stride == 0:
            mean = max(_WORST, self._sum / self._count)
            self.latest = str(self._count)
            self.scores[self.latest] = Score(value, self._best, mean)
