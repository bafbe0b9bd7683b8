"""Keeps MPS from costing a trial its result, through a refusal or a neighbour's fault."""

from __future__ import annotations

import threading
import time
from collections import Counter
from typing import Callable, Sequence

from packer._runner.attempt import RESTART, Attempt
from packer._runner.dispatch import QueuedTrial
from packer._runner.gpu.device import Gpu
from packer._runner.gpu.mps import MpsDaemon
from packer._runner.gpu.sharing import MOST_CLIENTS
from packer._runner.monitor.failure_cause import was_refused
from packer._runner.node import Node
from packer._runner.process.procfs import ancestors

_LOOK_EVERY = 0.5
_PAUSE_AFTER_REFUSAL = 1.0
_MOST_RESTARTS = 3
"""Under MPS. After that, a trial runs apart."""
_PATIENCE_AFTER_FAULT = 10.0
"""Seconds for which the clients of a fatal fault may take to exit."""


class MpsGuard:
    """Decides which trials run under MPS, and which failures there are not the trial's own.

    A trial *runs apart* in a CUDA context of its own, where its faults reach no other. Where it
    cannot leave MPS, it gets the GPU to itself.
    """

    def __init__(self, node: Node, running: Callable[[], Sequence[Attempt]]) -> None:
        self._sharing, self._events, self._gpus = node.sharing, node.events, node.gpus
        self._running = running
        self._lock = threading.Lock()
        self._isolated: set[str] = set()
        self.faulting_trials: set[str] = set()
        """Trials that the server has blamed for a fatal fault."""
        self._faults: list[tuple[float, Attempt]] = []
        self._restarts: Counter[str] = Counter()
        self._refused_at: dict[str, float] = {}
        self._last_admitted: float | None = None
        """When the latest attempt that is known to be a client started."""
        self._faulty_gpus: set[Gpu] = set()
        self._faulty_since = self._paused_until = self._look_due = self._ask_due = 0.0

    @property
    def holds_starts(self) -> bool:
        """Whether a trial that started now would be refused."""
        sharing = self._sharing
        if not sharing.is_on:  # A server that is yet to be stopped fills an exclusive GPU.
            return bool(sharing.daemon) and any(gpu.exclusive for gpu in self._gpus)
        return bool(self._faulty_gpus) or time.monotonic() < self._paused_until

    def admits(self, queued: QueuedTrial) -> bool:
        """Return whether the trial, which is about to start, is to run under MPS."""
        gpus = [self._gpus[index] for index in queued.gpus]
        if not self._sharing.suits(queued.need, gpus):
            return False
        if not self._sharing.can_bypass_mps(gpus):
            return True
        others = [a for a in self._running() if a.uses_mps and gpus[0] in a.gpus]
        clients = sum(max(1, len(a.client_pids)) for a in others if not a.is_over)
        return queued.id not in self._isolated and clients < MOST_CLIENTS

    def needs_whole_gpu(self, attempt: Attempt) -> bool:
        """Return whether the trial's next attempt can run apart only with the GPU to itself."""
        return attempt.trial.id in self._isolated and not self._sharing.can_bypass_mps(attempt.gpus)

    def poll(self) -> None:
        """Follow the daemon. The job's loop calls this at each tick."""
        daemon, now = self._sharing.daemon, time.monotonic()
        if daemon is None or now < self._look_due:
            return
        self._look_due = now + _LOOK_EVERY
        attempts = [a for a in self._running() if a.uses_mps and not a.is_over]
        if daemon.is_stuck and self._sharing.is_on:
            self._sharing.give_up("its daemon has stopped answering")
        if not self._sharing.is_on and not attempts:
            self._sharing.stop()
            return
        self._find_clients(daemon, [attempt for attempt in attempts if attempt.process])
        with self._lock:
            self._read_faults(daemon)
            self._follow_recovery(daemon, attempts)

    def _find_clients(self, daemon: MpsDaemon, attempts: Sequence[Attempt]) -> None:
        """Ask the daemon about trials that NVML has not named as clients, ever less often."""
        now = time.monotonic()
        unknown = [attempt for attempt in attempts if not attempt.client_pids]
        if not unknown or now < self._ask_due + min(now - a.started for a in unknown) / 4:
            return
        self._ask_due = now
        tops = {process.pid: a for a in unknown for process in [a.process] if process}
        for client in daemon.clients():
            for pid in ancestors(client):
                if pid in tops:
                    tops[pid].client_pids.add(client)
        for attempt in unknown:
            # Many scripts turn to the CPU when CUDA does not start.
            may_restart = not attempt.client_pids and attempt.trial.id not in self._isolated
            if may_restart and was_refused(attempt.folder.logs):
                attempt.stop(RESTART)

    def _read_faults(self, daemon: MpsDaemon) -> None:
        for pid in daemon.new_faulting_clients():
            faulting = next((a for a in self._running() if a.has_had_process(pid)), None)
            self._suspect(faulting.gpus if faulting else self._gpus)
            if faulting:
                self._faults.append((time.monotonic(), faulting))
                self.faulting_trials.add(faulting.trial.id)

    def _suspect(self, gpus: Sequence[Gpu]) -> None:
        if not self._faulty_gpus:
            self._faulty_since = time.monotonic()
        self._faulty_gpus.update(gpus)

    def _follow_recovery(self, daemon: MpsDaemon, attempts: Sequence[Attempt]) -> None:
        """After a fault the server admits no one until its clients exit, and some hang instead."""
        if not self._faulty_gpus:
            return
        if not daemon.is_recovering():
            self._faulty_gpus.clear()
        elif time.monotonic() > self._faulty_since + _PATIENCE_AFTER_FAULT:
            hanging = [a for a in attempts if self._faulty_gpus.intersection(a.gpus)]
            for attempt in hanging:
                attempt.detail = "it hung after a GPU fault under MPS"
                attempt.stop(RESTART)
            if not hanging:
                self._faulty_gpus.clear()
                self._sharing.give_up("its server did not recover from a fault")

    def grants_restart(self, attempt: Attempt) -> bool:
        """Return whether the attempt, which has ended, runs again at no cost to its retries."""
        trial_id = attempt.trial.id
        with self._lock:
            if attempt.client_pids:
                self._last_admitted = max(attempt.started, self._last_admitted or 0)
            if not attempt.uses_mps or trial_id in self._isolated:
                self._check_isolated_attempt(attempt)
                return False
            if attempt.stopped not in (None, RESTART):
                return False
            if daemon := self._sharing.daemon:
                self._read_faults(daemon)
            gets_free_restart = self._was_refused(attempt) or self._was_in_fault(attempt)
            if gets_free_restart:
                self._restarts[trial_id] += 1
                if self._restarts[trial_id] >= _MOST_RESTARTS:
                    self._isolated.add(trial_id)
            elif attempt.meter.gpu.peak_memory and not attempt.client_pids:
                self._note_if_unused()
            return gets_free_restart

    def _was_refused(self, attempt: Attempt) -> bool:
        went_on_without = not attempt.client_pids and was_refused(attempt.folder.logs)
        if attempt.log_error != "mps" and not went_on_without:
            return False
        now, trial_id = time.monotonic(), attempt.trial.id
        attempt.detail = "MPS refused it"
        self._paused_until = now + _PAUSE_AFTER_REFUSAL
        if trial_id in self._refused_at and not self._has_admitted(self._refused_at[trial_id]):
            if any(other.client_pids and not other.is_over for other in self._running()):
                self._isolated.add(trial_id)  # The server works, but is full.
            elif not self._sharing.is_inherited:
                self._sharing.give_up("its server refuses clients")
        self._refused_at[trial_id] = now
        return True

    def _was_in_fault(self, attempt: Attempt) -> bool:
        faulting_trials = [
            faulting
            for at, faulting in self._faults
            if at > attempt.started and set(faulting.gpus).intersection(attempt.gpus)
        ]
        has_failed = attempt.status.state == "failed"
        if faulting_trials and attempt not in faulting_trials:
            # A script may catch the error, and report a half-trained model as its result.
            if not has_failed and not attempt.logs_show_gpu_error():
                return False
            attempt.detail = "a neighbour's GPU fault ended it"
            return True
        if not has_failed or not (faulting_trials or attempt.log_error == "device"):
            return False
        attempt.detail = "a GPU fault under MPS ended it"
        self._suspect(attempt.gpus)
        self._isolated.add(attempt.trial.id)
        self._events.note(
            "A trial met a GPU fault under MPS, where one fault can end all trials on the card. "
            "They run again at no cost to `retries`, and any that may have caused it runs apart."
        )
        return True

    def _check_isolated_attempt(self, attempt: Attempt) -> None:
        """Give MPS up if it has never had a client, and a trial works only without it."""
        trial_id = attempt.trial.id
        works_isolated = trial_id in self._isolated and attempt.status.state == "succeeded"
        if (
            works_isolated
            and not attempt.uses_mps
            and not self.faulting_trials
            and not self._has_admitted(0)
        ):
            self._sharing.give_up("CUDA fails under it, and works without")

    def _note_if_unused(self) -> None:
        if self._ask_due and not self._has_admitted(0):
            self._sharing.note_time_sliced("trials do not reach its daemon, as from a container")

    def _has_admitted(self, since: float) -> bool:
        """Return whether an attempt that started after that time has become a client."""
        starts = [attempt.started for attempt in self._running() if attempt.client_pids]
        return max([self._last_admitted or -1, *starts]) >= since
