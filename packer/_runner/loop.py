"""The job's loop: start what fits, wait, record."""

from __future__ import annotations

import contextlib
import math
import os
import queue
import signal
import threading
import time
import traceback
from collections import Counter
from typing import Callable

from packer._protocol.events import (
    Event,
    JobPaused,
    SlotFreed,
    TrialEnded,
    TrialInterrupted,
    TrialRetried,
    TrialsDeferred,
    TrialStarted,
)
from packer._protocol.pace import Pace
from packer._protocol.script_health import ScriptHealth
from packer._runner.attempt import RESTART, Attempt
from packer._runner.channel import ControlReader, FatalError
from packer._runner.dispatch import Dispatcher, Need, QueuedTrial
from packer._runner.gpu.compute_limits import ComputeLimits
from packer._runner.gpu.mps_guard import MpsGuard
from packer._runner.metrics.early_stopping import EarlyStopper
from packer._runner.monitor.gpu_health import GpuHealth
from packer._runner.monitor.watch import ResourceWatch
from packer._runner.node import Node
from packer._runner.trial_folder import TrialFolder

GRACE = 10.0
"""Seconds from TERM to KILL."""
_SLURM_GRACE = 25.0
"""Just under SLURM's usual ``KillWait``."""
_TICK, _TICK_PER_TRIAL, _LONGEST_TICK = 0.1, 0.01, 0.4
"""Seconds between two turns of the loop, each of which costs time for every running trial."""
_EVENTS: dict[str, Callable[[str], Event]] = {
    "freed": SlotFreed,
    "ended": TrialEnded,
    "retry": TrialRetried,
    "interrupted": TrialInterrupted,
}


class JobLoop:
    def __init__(self, node: Node, control: ControlReader, supervisor_pid: int) -> None:
        self.control = control
        self.node, self.spec, self.events, self.supervisor_pid = (
            node,
            node.spec,
            node.events,
            supervisor_pid,
        )
        self.trials = {trial.id: trial for trial in self.spec.trials}
        trials = node.sweep.trials
        begun = set(os.listdir(trials)) if trials.is_dir() else set()
        queued_trials = [
            QueuedTrial(trial_id, Need.of(trial.resources, trial.compute), trial.time, trial.gpus)
            for trial_id, trial in self.trials.items()
            if trial_id not in begun or not self._is_done(trial_id)
        ]
        self.dispatcher = Dispatcher(node.capacity(), queued_trials)
        self.attempts: dict[str, Attempt] = {}
        self.inbox: queue.SimpleQueue[tuple[str, QueuedTrial]] = queue.SimpleQueue()
        self.watch = ResourceWatch(node, self._running)
        self.mps = MpsGuard(node, self._running)
        self.limits = ComputeLimits(node, self.dispatcher.free, self.watch.gpu_watch, self._running)
        self.early_stopper = (
            EarlyStopper(node, control, self._running) if self.spec.early_stopping else None
        )
        self.grace = GRACE
        self.stop_signal: int | None = None
        """For all trials, once the job is interrupted. It is 0 if they have had theirs."""
        self.gpu_health = GpuHealth(len(node.gpus))
        self.script = ScriptHealth(self.spec.failures.script_is_trusted)
        self.retried: Counter[str] = Counter()
        self.failed: set[str] = set()
        self.pace = Pace(recent=25)
        self.interrupted = False
        self.warned_at = -math.inf
        self.fatal_error: str | None = None
        self._is_held = False
        """Whether trials wait only until MPS takes clients again."""

    def _running(self) -> list[Attempt]:
        return list(self.attempts.values())

    def _is_done(self, trial_id: str) -> bool:
        """A requeued job starts again from the top, and must pass over what it has finished."""
        status = TrialFolder(self.node.sweep, trial_id).last_status()
        if status and (status.state != "failed" or status.job == self.spec.name):
            self.events.emit(TrialEnded(trial_id))
            return True
        return False

    def interrupt(self, *_: object) -> None:
        self.interrupted = True

    def warn(self, *_: object) -> None:
        """SLURM sends CONT just before TERM."""
        self.warned_at = time.monotonic()

    def run(self) -> None:
        # The first trials start whatever the time, so that every job makes progress.
        self._start(math.inf)
        while self.attempts or self._is_held:
            with contextlib.suppress(queue.Empty):
                tick = min(_LONGEST_TICK, max(_TICK, _TICK_PER_TRIAL * len(self.attempts)))
                self._settle(*self.inbox.get(timeout=tick))
                self._start(self._time_left())
            self._enforce_limits()
            self._follow_gpus()
        if self.fatal_error:
            raise FatalError(self.fatal_error)
        if self.dispatcher.late:
            self.events.emit(TrialsDeferred(len(self.dispatcher.late)))

    def _follow_gpus(self) -> None:
        """Look at MPS and the GPUs' readings, and start trials if that has made room."""
        before = list(self.dispatcher.free.compute_limit)
        self.mps.poll()
        self.limits.poll()
        if self._is_held or self.dispatcher.free.compute_limit != before:
            self._start(self._time_left())

    def _time_left(self) -> float:
        """In the estimates' terms, given how they have held so far."""
        if self.spec.checkpoint or self.node.ends_at == math.inf:
            return math.inf
        return (self.node.ends_at - time.monotonic()) / max(self.pace.factor, 1e-3)

    def _start(self, time_left: float) -> None:
        limit, self._is_held = self.spec.failures.max_failures, False
        if (
            self.interrupted
            or self.fatal_error
            or self.script.looks_broken
            or self.control.latest().stop
        ):
            return
        if limit is not None and len(self.failed) >= limit:
            return
        if self.mps.holds_starts:
            self._is_held = bool(self.dispatcher.queues)
            return
        self.dispatcher.free.closed = self.gpu_health.disabled
        self.dispatcher.free.per_gpu = [self.node.max_trials_on(gpu) for gpu in self.node.gpus]
        for queued in self.dispatcher.starts(time.monotonic(), time_left):
            trial = self.trials[queued.id]
            attempt = Attempt(self.node, trial, queued.gpus, self.mps.admits(queued))
            self.attempts[queued.id] = attempt
            self.events.emit(TrialStarted(queued.id, queued.gpus))
            threading.Thread(target=self._work, args=(attempt, queued)).start()
        if not self.attempts and self.dispatcher.queues and self.gpu_health.disabled:
            self.gpu_health.re_enable(
                set(self.gpu_health.disabled)
            )  # What is left cannot run without them.
            self._start(time_left)

    def _work(self, attempt: Attempt, queued: QueuedTrial) -> None:
        outcome = "interrupted"
        try:
            attempt.run()
            if self.early_stopper:
                self.early_stopper.close(attempt)
            attempt.gets_free_restart = (
                self.mps.grants_restart(attempt) or attempt.stopped == RESTART
            )
            if attempt.status.state != "failed" and not attempt.gets_free_restart:
                self.inbox.put(("freed", queued))
            self._await_signal()
            if not self.interrupted:
                retry = attempt.status.cause == "exit"
                if attempt.gets_free_restart:
                    attempt.prepare_restart()
                    outcome = "retry"
                elif retry and self.retried[queued.id] < self.spec.failures.retries:
                    attempt.folder.mark_failed()
                    outcome = "retry"
                else:
                    attempt.deliver()
                    outcome = "ended"
            if outcome != "ended":
                attempt.mlflow.close("failed" if outcome == "retry" else outcome, {})
        except OSError as error:
            self.fatal_error = (
                f"{self.node.host} cannot write a trial's files ({error}); "
                "make room or fix the permissions, and run the same command again"
            )
        except Exception as error:
            traceback.print_exc()
            outcome = self._end_after_own_error(attempt, error)
        finally:
            self.inbox.put((outcome, queued))

    def _end_after_own_error(self, attempt: Attempt, error: Exception) -> str:
        """Fail the trial, or else the job, for a bug of ours. Another attempt would meet it too."""
        try:
            attempt.gets_free_restart = False
            attempt.deliver_runner_error(error)
        except Exception:
            traceback.print_exc()
            self.fatal_error = (
                f"the runner has met a bug in sweeppack ({error!r}); please report it"
            )
            return "interrupted"
        return "ended"

    def _await_signal(self) -> None:
        """SLURM signals all of a job's processes, and a trial can exit before our turn comes."""
        if self.spec.scheduler.signals_trials:
            time.sleep(0.25)
            while not self.interrupted and time.monotonic() < self.warned_at + GRACE / 2:
                time.sleep(_TICK)

    def _settle(self, outcome: str, queued: QueuedTrial) -> None:
        attempt = self.attempts[queued.id]
        if queued.id in self.dispatcher.running:
            self.dispatcher.finish(queued, time.monotonic())
            attempt.holds_resources = False
            state = None if attempt.gets_free_restart else attempt.status.state
            if state == "succeeded":
                self.pace.add(attempt.status.duration_s, queued.time)
                self.limits.add_result(attempt)
                if attempt.gpus:
                    self.watch.gpu_watch.durations.append(attempt.status.duration_s)
            if state in ("succeeded", "stopped"):
                self.gpu_health.succeeded(queued)
                self.script.add_success()
        self.events.emit(_EVENTS[outcome](queued.id))
        if outcome == "freed":
            return
        del self.attempts[queued.id]
        cause = attempt.status.cause
        if outcome == "retry":
            if not attempt.gets_free_restart:
                self.retried[queued.id] += 1
            elif self.mps.needs_whole_gpu(attempt):
                queued.need = queued.need._replace(whole=len(queued.gpus))
            self.dispatcher.requeue(queued)
        elif outcome == "ended" and cause in ("exit", "timeout", "runner-error"):
            self.failed.add(queued.id)
            if cause == "exit":
                self._record_failure(attempt, queued)

    def _record_failure(self, attempt: Attempt, queued: QueuedTrial) -> None:
        self.script.add_failure(queued.id, attempt.status.duration_s, queued.time)
        if queued.id in self.mps.faulting_trials:
            return
        for moved in self.gpu_health.failed(queued, attempt.log_error == "device"):
            self.events.note(
                f"Every trial fails on GPU {attempt.gpus[0].device} of {self.node.host}. "
                "It gets no more, and those trials run again on other cards."
            )
            self.failed.discard(moved.id)
            self.script.forget_failure(moved.id)
            self.dispatcher.requeue(moved)

    def _enforce_limits(self) -> None:
        now = time.monotonic()
        self.interrupted |= os.getppid() != self.supervisor_pid
        pause = self.spec.checkpoint
        notice = min(pause.notice, self.node.limit / 2) if pause else -math.inf
        if pause and not self.interrupted and now > self.node.ends_at - notice:
            self.interrupted, self.grace = True, 0.6 * notice
            self.stop_signal = signal.Signals[f"SIG{pause.signal}"]
            self.events.emit(JobPaused())
        if self.interrupted and self.stop_signal is None:
            # A second TERM could cut short the checkpoint that the first one set off.
            is_told = self.node.signal_probe and self.node.signal_probe.was_terminated(0.5)
            self.stop_signal, self.grace = (0, _SLURM_GRACE) if is_told else (signal.SIGTERM, GRACE)
        self.watch.poll()
        suspect = self.script.looks_broken
        for attempt in self.attempts.values():
            age = now - attempt.started if attempt.process else 0
            if self.stop_signal is not None:
                attempt.stop("interrupted", self.stop_signal)
            elif age > (attempt.trial.timeout or math.inf):
                attempt.stop("timeout")
            if attempt.stopped and now > attempt.stopped_at + self.grace:
                attempt.signal(signal.SIGKILL)
            self.script.add_running(age)
        if suspect and not self.script.looks_broken:
            self._start(self._time_left())
