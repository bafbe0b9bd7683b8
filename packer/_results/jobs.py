"""One job's folder: what it was asked to do, where it was sent, and what it reports."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packer._protocol.codec import from_json, to_json
from packer._protocol.events import Event, parse_events
from packer._protocol.files import read_as, read_object, write_object
from packer._protocol.paths import JobPaths
from packer._protocol.progress import JobProgress
from packer._protocol.spec import JobTimeline, PlannedTrial


@dataclass(frozen=True)
class JobRecord:
    """What the driver writes before it submits a job, so that none is ever unaccounted for."""

    backend: str
    node: str
    """The name of its node type."""
    trials: list[str]
    planned_s: float = 0
    guessed: bool = False
    """Some trial's time was not known, so ``planned_s`` says nothing."""
    startup: float = 0
    price: float | None = None
    where: str | None = None
    """How the user can find it, once it is submitted."""


@dataclass(frozen=True)
class Receipt:
    """What a driver writes when it sees that a job has ended."""

    detail: str
    time: float
    was_cancelled: bool = True
    """A receipt that does not say so gets the benefit of the doubt: its trials lose nothing."""


class JobFolder(JobPaths):
    """Reads and writes one job's files on the driver's side."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._bytes_read = 0
        self._facts: dict[str, Any] = {}
        self._record: JobRecord | None = None

    @property
    def facts(self) -> dict[str, Any]:
        """All of ``record.json``, where the job's backend keeps facts of its own too."""
        if not self._facts:
            self._facts = read_object(self.record_file)
        return self._facts

    @property
    def is_recorded(self) -> bool:
        if self._record is None:
            self._record = from_json(JobRecord, self.facts)
        return self._record is not None

    @property
    def record(self) -> JobRecord:
        if not self.is_recorded:
            raise FileNotFoundError(self.record_file)
        assert self._record
        return self._record

    def write_record(self, record: JobRecord) -> None:
        """Store the record, and keep the backend's own facts."""
        self.add_facts(**to_json(record))

    def add_facts(self, **facts: Any) -> None:
        """Add keys to ``record.json``."""
        self._facts, self._record = self.facts | facts, None
        write_object(self.record_file, self._facts)

    def planned_trials(self) -> list[PlannedTrial]:
        """Return where and when the plan ran each of its trials."""
        timeline = read_as(JobTimeline, self.spec)
        return timeline.trials if timeline else []

    def new_events(self) -> list[Event]:
        """Return the events that this object has not returned before."""
        try:
            with self.events.open("rb") as file:
                file.seek(self._bytes_read)
                text = file.read()
        except OSError:
            return []
        whole_lines = text[: text.rfind(b"\n") + 1]
        self._bytes_read += len(whole_lines)
        return parse_events(whole_lines)

    def read_progress(self) -> JobProgress:
        """Return what all of its events add up to."""
        return JobProgress(JobFolder(self.path).new_events())


def by_backend(jobs: Iterable[JobFolder]) -> dict[str, list[JobFolder]]:
    """Group jobs by the name of their backend."""
    groups: dict[str, list[JobFolder]] = {}
    for job in jobs:
        groups.setdefault(job.record.backend, []).append(job)
    return groups
