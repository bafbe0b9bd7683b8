"""The sweep's jobs: submitted in the plan's order, watched, stopped and cancelled."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from packer._backends import Backend, JobClient, JobState, TransientError
from packer._model import BackendError, Job
from packer._model.units import count
from packer._protocol import events
from packer._protocol.events import Event
from packer._protocol.files import read_as, write_object
from packer._protocol.progress import JobProgress
from packer._protocol.spec import Control, Scores
from packer._reports import Display
from packer._results import JobFolder
from packer._results.jobs import JobRecord, Receipt

_CANCEL_WAIT = 120
PATIENCE = 12 * 3600
"""Seconds with a scheduler that does not answer, or takes no job while none of ours is left."""


@dataclass(eq=False)
class TrackedJob:
    """A submitted job, until its receipt is written."""

    folder: JobFolder
    is_taken_over: bool = False
    """An earlier driver submitted it."""
    progress: JobProgress = field(default_factory=JobProgress)
    state: JobState = field(default_factory=lambda: JobState(True))
    control: Control = field(default_factory=Control)
    """What it has been told."""
    is_told_to_stop: bool = False
    seen_alive_at: float = 0
    """When its scheduler last said so to this driver."""

    @property
    def known_alive_until(self) -> float:
        """The latest time at which it is known to have been alive."""
        return max([self.seen_alive_at, *(period.end for period in self.progress.periods)])


class JobTracker:
    """Holds the jobs that are planned and those that are live, and talks to their scheduler."""

    def __init__(self, backend: Backend, client: JobClient, display: Display) -> None:
        self._backend, self._client, self._display = backend, client, display
        self.queued: dict[str, tuple[JobFolder, Job]] = {}
        """Planned, and not submitted yet."""
        self.live: dict[str, TrackedJob] = {}
        self.trouble = ""
        """Why the scheduler's last answer was no use, if it was not."""
        self._troubled_since: float | None = None
        self._is_cancelling = False
        self._changed_at = self._next_look = self._next_submit = self._next_stop = 0.0

    def take_over(self, folder: JobFolder) -> None:
        """Track a job that an earlier driver submitted."""
        control = read_as(Control, folder.control) or Control()
        self.live[folder.name] = TrackedJob(folder, is_taken_over=True, control=control)

    def submit(self, released: Collection[str], prepare: Callable[[Job, JobFolder], Path]) -> None:
        """Submit those of the released jobs that ``max_count`` has room for.

        ``prepare`` writes a job's spec, and returns the runner.
        """
        busy = Counter(job.folder.record.node for job in self.live.values())
        for name, (folder, job) in list(self.queued.items()):
            if name not in released or not _has_room(job, busy):
                continue
            if time.monotonic() < self._next_submit:
                return
            runner = prepare(job, folder)
            folder.write_record(_record_of(job, self._backend))
            try:
                where = self._client.submit(job, folder, runner)
            except TransientError as error:
                self._note_trouble(error)
                self._next_submit = self._time_to_retry()
                return
            folder.write_record(replace(folder.record, where=where))
            trials = count(len(job.placements), "trial")
            self._display.say(f"{job.id} on {job.node.name}, {trials}: {where}")
            del self.queued[name]
            self.live[name] = TrackedJob(folder)
            self._changed_at, self._troubled_since = time.monotonic(), None
            busy[job.node.name] += 1

    def watch(self, on_event: Callable[[TrackedJob, Event], None]) -> Iterator[TrackedJob]:
        """Pass on what the runners report, and yield the jobs that have ended."""
        now = time.monotonic()
        for job in self.live.values():
            self._read_events(job, on_event)
        if not self.live or now < self._next_look:
            return
        soonest, latest = self._client.interval
        self._next_look = now + min(latest, max(soonest, (now - self._changed_at) / 10))
        try:
            states = self._client.states([job.folder for job in self.live.values()])
        except TransientError as error:
            self._note_trouble(error)
            return
        self.trouble, self._troubled_since = "", None
        for name, state in states.items():
            job = self.live[name]
            job.state = state
            if state.alive:
                job.seen_alive_at = time.time()
            else:
                self._read_events(job, on_event)
                receipt = Receipt(state.detail, time.time(), self._is_cancelling)
                write_object(job.folder.receipt, receipt)
                yield self.live.pop(name)

    def _read_events(self, job: TrackedJob, on_event: Callable[[TrackedJob, Event], None]) -> None:
        for event in job.folder.new_events():
            job.progress.apply(event)
            if isinstance(event, events.JobBegan | events.JobFinished | events.JobFailed):
                self._next_look, self._changed_at = 0, time.monotonic()
            on_event(job, event)

    def send_scores(self, scores: dict[str, Scores]) -> None:
        """Tell every live job the others' scores. The next call makes up for a miss."""
        for job in self.live.values():
            with contextlib.suppress(TransientError):
                self._send(job, replace(job.control, peer_scores=scores))

    def _send(self, job: TrackedJob, control: Control) -> None:
        self._client.send_control(job.folder, control)
        job.control = control

    def stop_starting_trials(self) -> None:
        """Let no further trial start, and cancel jobs that have not begun.

        A job that cannot be reached is told at a later call.
        """
        self.queued.clear()
        if time.monotonic() < self._next_stop:
            return
        for job in self.live.values():
            if job.is_told_to_stop:
                continue
            try:
                self._send(job, replace(job.control, stop=True))
                if not job.progress.periods:
                    self._client.cancel([job.folder])
            except TransientError as error:
                self._note_trouble(error)
                self._next_stop = self._time_to_retry()
                continue
            except BackendError as error:
                self._display.say(f"{job.folder.name} cannot be stopped: {error}", "yellow")
            job.is_told_to_stop = True

    def cancel(self, on_event: Callable[[TrackedJob, Event], None]) -> Iterator[TrackedJob]:
        """Cancel every job, and yield each as it ends. Raises BackendError if some do not."""
        self._is_cancelling = True
        for name, (folder, _) in self.queued.items():
            if folder.is_recorded:  # A submission that seemed to fail may have gone through.
                self.live[name] = TrackedJob(folder)
        self.queued.clear()
        deadline, next_try = time.monotonic() + _CANCEL_WAIT, 0.0
        while self.live:
            now = time.monotonic()
            if now > deadline:
                cause = f"these jobs have not ended yet: {', '.join(self.live)}"
                raise BackendError(f"{cause}; run `sweeppack cancel`")
            if now > next_try:
                next_try = self._time_to_retry()
                self._next_look, self._changed_at = 0, now
                try:
                    self._client.cancel([job.folder for job in self.live.values()])
                except TransientError as error:
                    self._note_trouble(error)
            yield from self.watch(on_event)
            if self.live:
                time.sleep(0.05)

    def abandon(self) -> None:
        """Forget every job. Those that were submitted go on."""
        self.live.clear()
        self.queued.clear()

    @property
    def is_out_of_patience(self) -> bool:
        """Whether the scheduler has been of no use for too long."""
        since = self._troubled_since
        return since is not None and time.monotonic() > since + PATIENCE

    def _time_to_retry(self) -> float:
        return time.monotonic() + 5 * self._client.interval[0]

    def _note_trouble(self, error: Exception) -> None:
        self._troubled_since = self._troubled_since or time.monotonic()
        self.trouble = f"{self._backend.name} does not answer or says not now"
        self._display.say(f"{error} (trying again; running jobs are not affected)", "yellow")


def _has_room(job: Job, busy: Counter[str]) -> bool:
    """Return whether the job may start beside so many live jobs of each node type."""
    node = job.node
    if node.max_count is not None and busy[node.name] >= node.max_count:
        return False
    # Several node types may each describe the whole of this machine.
    return not node.is_this_machine or busy.keys() <= {node.name}


def _record_of(job: Job, backend: Backend) -> JobRecord:
    trials = [placed.trial for placed in job.placements]
    return JobRecord(
        backend=backend.name,
        node=job.node.name,
        trials=[trial.id for trial in trials],
        planned_s=job.duration_s,
        guessed=not all(trial.resources.time_known for trial in trials),
        startup=job.node.startup,
        price=job.node.price,
    )
