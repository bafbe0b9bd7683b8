"""What each job was meant to do and what it did, from its folder."""

import time
from dataclasses import dataclass, field
from typing import Any

from packer._results.io import read_object
from packer._results.jobs import JobFolder


@dataclass(slots=True)
class Span:
    trial: str
    gpus: tuple[int, ...]
    start: float
    end: float | None = None


@dataclass
class JobActivity:
    name: str
    record: dict[str, Any]
    is_open: bool
    is_running: bool = False
    """And not waiting in a queue, for the first time or after a pre-emption."""
    lives: list[list[float]] = field(default_factory=list)
    """The start and end of each time that it ran, by the node's clock."""
    spans: list[Span] = field(default_factory=list)
    samples: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def of(cls, folder: JobFolder, *, alive: bool = True) -> "JobActivity":
        found = cls(folder.name, folder.record, alive and not folder.receipt.exists())
        running: dict[str, Span] = {}
        for event in JobFolder(folder.path).new_events():
            kind, at = event["event"], event["at"]
            if kind == "began":
                found._close(running)
                found.lives.append([at, at])
            elif kind == "started":
                running[event["trial"]] = Span(event["trial"], tuple(event["gpus"]), at)
                found.spans.append(running[event["trial"]])
            elif kind == "sample":
                found.samples.append(event)
            elif event.get("trial") in running:
                running.pop(event["trial"]).end = at
            if found.lives:
                found.lives[-1][1] = at
            found.is_running = kind == "began" or (found.is_running and kind != "finished")
            found.is_open &= kind not in ("finished", "fatal") or bool(event.get("interrupted"))
        found.is_running &= found.is_open
        if not found.is_running:
            found._close(running)
        else:
            found.lives[-1][1] = max(found.lives[-1][1], time.time())
        return found

    def _close(self, running: dict[str, Span]) -> None:
        for span in running.values():
            span.end = self.lives[-1][1]
        running.clear()

    @property
    def hours(self) -> float:
        """With the declared startup, which the runner cannot see."""
        startup = self.record.get("startup", 0)
        return float(sum(startup + end - start for start, end in self.lives) / 3600)

    @property
    def cost(self) -> float:
        return float(self.hours * (self.record.get("price") or 0))


@dataclass(frozen=True, slots=True)
class Saving:
    """The node-hours that results cost, beside those of each way to get them unpacked."""

    hours: float
    unpacked: dict[str, float]

    def over(self, name: str) -> float | None:
        return round(self.unpacked[name] / self.hours, 2) if name in self.unpacked else None


def planned_spans(folder: JobFolder) -> list[Span]:
    """In seconds from the job's first trial."""
    return [
        Span(trial["id"], tuple(trial["gpus"]), trial["start"], trial["start"] + trial["time"])
        for trial in read_object(folder.spec).get("trials", ())
    ]
