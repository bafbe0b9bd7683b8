"""One node job's folder: what it was asked to do, where it was sent, and what it reports."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packer._results.io import read_object, write_object


@dataclass(eq=False)
class JobFolder:
    path: Path
    _read: int = field(default=0, repr=False)
    _record: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def name(self) -> str:
        """Also the job's name at the scheduler, by which a later driver finds it."""
        return self.path.name

    @property
    def root(self) -> Path:
        return self.path.parents[2]

    @property
    def spec(self) -> Path:
        return self.path / "job.json"

    @property
    def log(self) -> Path:
        return self.path / "job.log"

    @property
    def events(self) -> Path:
        return self.path / "events.jsonl"

    @property
    def live(self) -> Path:
        """The logs so far of trials that run where this disk cannot be seen."""
        return self.path / "live"

    @property
    def receipt(self) -> Path:
        return self.path / "receipt.json"

    @property
    def record(self) -> dict[str, Any]:
        """Written before the job is submitted, so that no job is ever unaccounted for."""
        self._record = self._record or read_object(self.path / "record.json")
        return self._record

    def remember(self, **facts: Any) -> None:
        self._record = self.record | facts
        write_object(self.path / "record.json", self._record)

    def post(self, news: Mapping[str, Any]) -> dict[str, Any]:
        """Adds to the file that the runner looks at now and then, and returns all that it holds."""
        whole = read_object(self.path / "news.json") | dict(news)
        write_object(self.path / "news.json", whole)
        return whole

    def new_events(self) -> list[dict[str, Any]]:
        try:
            with self.events.open("rb") as file:
                file.seek(self._read)
                text = file.read()
        except OSError:
            return []
        whole = text[: text.rfind(b"\n") + 1]
        self._read += len(whole)
        events = []
        for line in whole.splitlines():
            try:
                events.append(json.loads(line))
            except ValueError:
                continue  # Cut short by a kill or a full disk.
        return events
