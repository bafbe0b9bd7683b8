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
    def __init__(self, node: Node, news: ControlReader, keeper: int) -> None:
        self.news = news
        self.node, self.spec, self.events, self.keeper = node, node.spec, node.events, keeper
        self.trials = {trial.id: trial for trial in self.spec.trials}
        trials = node.sweep.trials
        begun = set(os.listdir(trials)) if trials.is_dir() else set()
        tickets = [
            QueuedTrial(key, Need.of(trial.resources, trial.compute), trial.time, trial.gpus)
            for key, trial in self.trials.items()
            if key not in begun or not self._is_done(key)
        ]
        self.dispatcher = Dispatcher(node.capacity(), tickets)
        self.attempts: dict[str, Attempt] = {}
        self.inbox: queue.SimpleQueue[tuple[str, QueuedTrial]] = queue.SimpleQueue()
        self.watch = ResourceWatch(node, self._running)
        self.mps = MpsGuard(node, self._running)
        self.limits = ComputeLimits(node, self.dispatcher.free, self.watch.gpus, self._running)
        self.referee = EarlyStopper(node, news, self._running) if self.spec.early_stopping else None
        self.grace = GRACE
        self.stop_signal: int | None = None
        """For all trials, once the job is interrupted. It is 0 if they have had theirs."""
        self.cards = GpuHealth(len(node.cards))
        self.script = ScriptHealth(self.spec.failures.script_is_trusted)
        self.retried: Counter[str] = Counter()
        self.failed: set[str] = set()
        self.pace = Pace(recent=25)
        self.interrupted = False
        self.warned_at = -math.inf
        self.trouble: str | None = None
        self._is_held = False
        """Whether trials wait only until MPS takes clients again."""

    def _running(self) -> list[Attempt]:
        return list(self.attempts.values())

    def _is_done(self, key: str) -> bool:
        """A requeued job starts again from the top, and must pass over what it has finished."""
        status = TrialFolder(self.node.sweep, key).last_status()
        if status and (status.state != "failed" or status.job == self.spec.name):
            self.events.emit(TrialEnded(key))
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
            self._follow_cards()
        if self.trouble:
            raise FatalError(self.trouble)
        if self.dispatcher.late:
            self.events.emit(TrialsDeferred(len(self.dispatcher.late)))

    def _follow_cards(self) -> None:
        """Look at MPS and the cards' readings, and start trials if that has made room."""
        before = list(self.dispatcher.free.compute_limit)
        self.mps.look()
        self.limits.look()
        if self._is_held or self.dispatcher.free.compute_limit != before:
            self._start(self._time_left())

    def _time_left(self) -> float:
        """In the estimates' terms, given how they have held so far."""
        if self.spec.checkpoint or self.node.ends_at == math.inf:
            return math.inf
        return (self.node.ends_at - time.monotonic()) / max(self.pace.factor, 1e-3)

    def _start(self, time_left: float) -> None:
        limit, self._is_held = self.spec.failures.max_failures, False
        if self.interrupted or self.trouble or self.script.looks_broken or self.news.latest().stop:
            return
        if limit is not None and len(self.failed) >= limit:
            return
        if self.mps.holds_starts:
            self._is_held = bool(self.dispatcher.lines)
            return
        self.dispatcher.free.closed = self.cards.sick
        self.dispatcher.free.per_gpu = [self.node.places_on(card) for card in self.node.cards]
        for ticket in self.dispatcher.starts(time.monotonic(), time_left):
            trial = self.trials[ticket.id]
            attempt = Attempt(self.node, trial, ticket.gpus, self.mps.admits(ticket))
            self.attempts[ticket.id] = attempt
            self.events.emit(TrialStarted(ticket.id, ticket.gpus))
            threading.Thread(target=self._work, args=(attempt, ticket)).start()
        if not self.attempts and self.dispatcher.lines and self.cards.sick:
            self.cards.pardon(set(self.cards.sick))  # What is left cannot run without them.
            self._start(time_left)

    def _work(self, attempt: Attempt, ticket: QueuedTrial) -> None:
        outcome = "interrupted"
        try:
            attempt.run()
            if self.referee:
                self.referee.close(attempt)
            attempt.is_excused = self.mps.excuses(attempt) or attempt.stopped == RESTART
            if attempt.status.state != "failed" and not attempt.is_excused:
                self.inbox.put(("freed", ticket))
            self._await_signal()
            if not self.interrupted:
                retry = attempt.status.cause == "exit"
                if attempt.is_excused:
                    attempt.prepare_restart()
                    outcome = "retry"
                elif retry and self.retried[ticket.id] < self.spec.failures.retries:
                    attempt.space.write_off()
                    outcome = "retry"
                else:
                    attempt.deliver()
                    outcome = "ended"
            if outcome != "ended":
                attempt.tracked.close("failed" if outcome == "retry" else outcome, {})
        except OSError as error:
            self.trouble = (
                f"{self.node.host} cannot write a trial's files ({error}); "
                "make room or fix the permissions, and run the same command again"
            )
        except Exception as error:
            traceback.print_exc()
            outcome = self._end_after_own_error(attempt, error)
        finally:
            self.inbox.put((outcome, ticket))

    def _end_after_own_error(self, attempt: Attempt, error: Exception) -> str:
        """Fail the trial, or else the job, for a bug of ours. Another attempt would meet it too."""
        try:
            attempt.is_excused = False
            attempt.deliver_runner_error(error)
        except Exception:
            traceback.print_exc()
            self.trouble = f"the runner has met a bug in sweeppack ({error!r}); please report it"
            return "interrupted"
        return "ended"

    def _await_signal(self) -> None:
        """SLURM signals all of a job's processes, and a trial can exit before our turn comes."""
        if self.spec.scheduler.signals_trials:
            time.sleep(0.25)
            while not self.interrupted and time.monotonic() < self.warned_at + GRACE / 2:
                time.sleep(_TICK)

    def _settle(self, outcome: str, ticket: QueuedTrial) -> None:
        attempt = self.attempts[ticket.id]
        if ticket.id in self.dispatcher.running:
            self.dispatcher.finish(ticket, time.monotonic())
            attempt.holds_place = False
            state = None if attempt.is_excused else attempt.status.state
            if state == "succeeded":
                self.pace.add(attempt.status.duration_s, ticket.time)
                self.limits.add_result(attempt)
                if attempt.cards:
                    self.watch.gpus.durations.append(attempt.status.duration_s)
            if state in ("succeeded", "stopped"):
                self.cards.succeeded(ticket)
                self.script.add_success()
        self.events.emit(_EVENTS[outcome](ticket.id))
        if outcome == "freed":
            return
        del self.attempts[ticket.id]
        cause = attempt.status.cause
        if outcome == "retry":
            if not attempt.is_excused:
                self.retried[ticket.id] += 1
            elif self.mps.needs_whole_card(attempt):
                ticket.need = ticket.need._replace(whole=len(ticket.gpus))
            self.dispatcher.again(ticket)
        elif outcome == "ended" and cause in ("exit", "timeout", "runner-error"):
            self.failed.add(ticket.id)
            if cause == "exit":
                self._record_failure(attempt, ticket)

    def _record_failure(self, attempt: Attempt, ticket: QueuedTrial) -> None:
        self.script.add_failure(ticket.id, attempt.status.duration_s, ticket.time)
        if ticket.id in self.mps.culprits:
            return
        for victim in self.cards.failed(ticket, attempt.sign == "device"):
            self.events.note(
                f"Every trial fails on GPU {attempt.cards[0].device} of {self.node.host}. "
                "It gets no more, and those trials run again on other cards."
            )
            self.failed.discard(victim.id)
            self.script.forget_failure(victim.id)
            self.dispatcher.again(victim)

    def _enforce_limits(self) -> None:
        now = time.monotonic()
        self.interrupted |= os.getppid() != self.keeper
        pause = self.spec.checkpoint
        notice = min(pause.notice, self.node.limit / 2) if pause else -math.inf
        if pause and not self.interrupted and now > self.node.ends_at - notice:
            self.interrupted, self.grace = True, 0.6 * notice
            self.stop_signal = signal.Signals[f"SIG{pause.signal}"]
            self.events.emit(JobPaused())
        if self.interrupted and self.stop_signal is None:
            # A second TERM could cut short the checkpoint that the first one set off.
            is_told = self.node.canary and self.node.canary.has_died(0.5)
            self.stop_signal, self.grace = (0, _SLURM_GRACE) if is_told else (signal.SIGTERM, GRACE)
        self.watch.look()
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
