"""The sweep's node jobs: submitted in the plan's order, watched, and cancelled."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from packer._backends import Backend, JobState, TransientError
from packer._driver.budget import Budget
from packer._driver.job_spec import JobPackage
from packer._model import BackendError, Job
from packer._model.units import count
from packer._reports import Display
from packer._results import JobFolder
from packer._results.io import write_object

_CANCEL_WAIT = 120
PATIENCE = 12 * 3600
"""With a scheduler that does not answer, or takes no job while none of ours is left."""


@dataclass(eq=False)
class TrackedJob:
    """One job, from the plan to its receipt."""

    folder: JobFolder
    job: Job | None = None
    """None for a job that an earlier driver submitted."""
    running: dict[str, float] = field(default_factory=dict)
    """When each trial started, by the node's clock."""
    cut_off: dict[str, float] = field(default_factory=dict)
    """Trials that were interrupted, and how long they had run."""
    seen: Counter[str] = field(default_factory=Counter)
    state: JobState = field(default_factory=lambda: JobState(True))
    told_to_stop: bool = False


class JobTracker:
    def __init__(
        self,
        backend: Backend,
        display: Display,
        on_event: Callable[[TrackedJob, dict[str, Any]], None],
    ) -> None:
        self.backend, self.display, self.on_event = backend, display, on_event
        self.queued: dict[str, TrackedJob] = {}
        self.live: dict[str, TrackedJob] = {}
        self.trouble = ""
        self._troubled_since: float | None = None
        self._next_look = self._next_submit = self._changed = 0.0

    def submit(
        self, released: set[str], package: JobPackage, so_far: Mapping[str, Any], budget: Budget
    ) -> None:
        """Submit those of the released jobs that ``max_count`` has room for."""
        busy = Counter(voyage.folder.record["node"] for voyage in self.live.values())
        for name, voyage in list(self.queued.items()):
            job, folder = voyage.job, voyage.folder
            assert job is not None
            limit = job.node.max_count
            if name not in released or (limit is not None and busy[job.node.name] >= limit):
                continue
            if self.backend.name == "local" and set(busy) - {job.node.name}:
                continue  # Local types are all this one machine.
            if time.monotonic() < self._next_submit:
                return
            budget.admit("the next job", [job], name)
            write_object(folder.spec, package.spec(job, name, so_far))
            trials = [placed.trial.id for placed in job.placements]
            folder.remember(
                backend=self.backend.name,
                node=job.node.name,
                trials=trials,
                planned_s=job.duration_s,
                guessed=not all(p.trial.resources.time_known for p in job.placements),
                startup=job.node.startup,
                price=job.node.price,
            )
            try:
                where = self.backend.submit(job, folder, package.runner)
            except TransientError as error:
                self._troubled(error)
                self._next_submit = time.monotonic() + 5 * self.backend.interval[0]
                return
            folder.remember(where=where)
            self.display.say(f"{job.id} on {job.node.name}, {count(len(trials), 'trial')}: {where}")
            self.live[name] = self.queued.pop(name)
            self._changed, self._troubled_since = time.monotonic(), None
            busy[job.node.name] += 1

    def watch(self) -> Iterator[TrackedJob]:
        """Pass on what the runners report, and yield the jobs that have ended."""
        now = time.monotonic()
        for voyage in self.live.values():
            self._read(voyage)
        if not self.live or now < self._next_look:
            return
        soonest, latest = self.backend.interval
        self._next_look = now + min(latest, max(soonest, (now - self._changed) / 10))
        try:
            states = self.backend.states([voyage.folder for voyage in self.live.values()])
        except TransientError as error:
            self._troubled(error)
            return
        self.trouble, self._troubled_since = "", None
        for name, state in states.items():
            voyage = self.live[name]
            voyage.state = state
            if not state.alive:
                self._read(voyage)
                write_object(voyage.folder.receipt, {"detail": state.detail, "time": time.time()})
                yield self.live.pop(name)

    def _read(self, voyage: TrackedJob) -> None:
        for event in voyage.folder.new_events():
            kind = event["event"]
            voyage.seen[kind] += 1
            if kind == "started":
                voyage.running[event["trial"]] = event["at"]
                voyage.cut_off.pop(event["trial"], None)
            elif kind in ("ended", "retry", "interrupted"):
                began = voyage.running.pop(event["trial"], event["at"])
                if kind == "interrupted":
                    voyage.cut_off[event["trial"]] = event["at"] - began
            elif kind in ("began", "finished", "fatal"):
                voyage.running.clear()
                self._next_look, self._changed = 0, time.monotonic()
            self.on_event(voyage, event)

    @property
    def is_stranded(self) -> bool:
        since = self._troubled_since
        return since is not None and time.monotonic() > since + PATIENCE

    def _troubled(self, error: TransientError) -> None:
        self._troubled_since = self._troubled_since or time.monotonic()
        self.trouble = f"{self.backend.name} does not answer or says not now"
        self.display.say(f"{error} (trying again; running jobs are not affected)", "yellow")

    def wind_down(self) -> None:
        """Nothing new starts, in any job. What runs is left to end."""
        self.queued.clear()
        for voyage in self.live.values():
            if not voyage.told_to_stop:
                voyage.told_to_stop = True
                with contextlib.suppress(TransientError):
                    if voyage.seen["began"]:
                        self.backend.tell(voyage.folder, {"stop": True})
                    else:
                        self.backend.cancel([voyage.folder])

    def cancel(self) -> Iterator[TrackedJob]:
        """Cancel every job, and yield each as it ends."""
        # A submission that seemed to fail may have gone through.
        self.live |= {name: v for name, v in self.queued.items() if v.folder.record}
        self.queued.clear()
        deadline, again = time.monotonic() + _CANCEL_WAIT, 0.0
        while self.live:
            now = time.monotonic()
            if now > deadline:
                names = ", ".join(self.live)
                raise BackendError(
                    f"these jobs have not ended yet: {names}; run `sweeppack cancel`"
                )
            if now > again:
                again, self._next_look, self._changed = now + 5 * self.backend.interval[0], 0, now
                try:
                    self.backend.cancel([voyage.folder for voyage in self.live.values()])
                except TransientError as error:
                    self._troubled(error)
            yield from self.watch()
            time.sleep(0.05)
