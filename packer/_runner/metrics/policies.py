"""Early stopping: the policies, which compare trials at the same report of the objective."""

from __future__ import annotations

import math
import statistics
from typing import Any, Dict, List, Mapping, Sequence

Marks = Dict[str, List[float]]
"""By the report's number: the value, the best so far and the mean so far. Higher is better."""

_WORST = -1e300
_MOST_MARKS = 500
_FEWEST_PEERS = 2


class Policy:
    def __init__(self, settings: Mapping[str, Any], maximize: bool) -> None:
        self.settings, self.name = settings, settings["policy"]
        self.sign = 1 if maximize else -1

    def is_due(self, report: int) -> bool:
        interval, delay = self.settings.get("interval") or 1, self.settings.get("delay") or 0
        if self.name != "halving":
            return report >= delay and report % interval == 0
        rung = delay or 1
        while rung < report:
            rung = math.ceil(rung * self.settings.get("factor", 3))
        return bool(rung == report)

    def should_stop(self, own: Sequence[float], peers: Sequence[Sequence[float]]) -> bool:
        """``peers`` are the other trials' marks at the same report."""
        value, best, _ = own
        everyone = len(peers) + 1
        if self.name == "bandit":
            return bool(peers) and best < self._allowed(max(peer[1] for peer in peers))
        if self.name == "median":
            means = [own[2], *(peer[2] for peer in peers)]
            return len(peers) >= _FEWEST_PEERS and best < statistics.median(means)
        if self.name == "truncation":
            no_better = 1 + sum(peer[0] <= value for peer in peers)
            return bool(no_better <= everyone * self.settings["percent"] / 100)
        better = sum(peer[0] > value for peer in peers)
        return bool(better >= math.ceil(everyone / self.settings.get("factor", 3)))

    def _allowed(self, leader: float) -> float:
        if "slack_amount" in self.settings:
            return float(leader - self.settings["slack_amount"])
        factor = 1 + self.settings["slack_factor"]
        return float(leader / factor if leader > 0 else leader * factor)


class Reports:
    """One trial's reports."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._count, self._best, self._sum = 0, _WORST, 0.0
        self._marked = 0
        self.latest: str | None = None
        self.marks: Marks = {}

    def add(self, number: float) -> None:
        value = self._policy.sign * number if math.isfinite(number) else _WORST
        self._count, self._best, self._sum = (
            self._count + 1,
            max(self._best, value),
            self._sum + value,
        )
        if self._policy.is_due(self._count):
            self._marked += 1
            # A script that reports every step is judged ever less often, at reports that all share.
            if self._marked % (1 << (self._marked // _MOST_MARKS).bit_length()) == 0:
                self.latest = str(self._count)
                self.marks[self.latest] = [value, self._best, max(_WORST, self._sum / self._count)]
