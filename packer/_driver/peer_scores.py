"""Carries trials' progress between jobs, for early stopping."""

import contextlib
import itertools
import time
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from packer._backends import Backend, TransientError
from packer._results import JobFolder

_MOST_TRIALS = 300
_SECONDS = 1


class PeerScores:
    def __init__(self, earlier: Iterable[JobFolder], trials: Collection[str]) -> None:
        """Starts from what earlier jobs recorded of these trials."""
        self._marks: dict[str, dict[str, Any]] = {}
        self._is_news, self._due = False, 0.0
        for job in sorted(earlier, key=lambda job: job.path.stat().st_mtime):
            for event in job.new_events():
                if event.get("of", event.get("trial")) in trials:
                    self.hear(event)

    def hear(self, event: Mapping[str, Any]) -> None:
        if event["event"] == "started":
            self._marks.pop(event["trial"], None)
        elif event["event"] == "marks":
            self._marks.setdefault(event["of"], {}).update(event["marks"])
            self._is_news = True

    @property
    def latest(self) -> dict[str, Any]:
        return dict(itertools.islice(reversed(self._marks.items()), _MOST_TRIALS))

    def spread(self, backend: Backend, jobs: Collection[JobFolder]) -> None:
        if self._is_news and time.monotonic() > self._due:
            began = time.monotonic()
            for job in jobs:
                with contextlib.suppress(TransientError):
                    backend.tell(job, {"marks": self.latest})
            self._is_news = False
            self._due = time.monotonic() + max(_SECONDS, 20 * (time.monotonic() - began))
