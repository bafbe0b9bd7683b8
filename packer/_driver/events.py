"""What the jobs report, entered in the ledger and told to the user."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packer._driver.jobs import TrackedJob
from packer._driver.peer_scores import PeerScores
from packer._driver.trial_states import TrialStates
from packer._model import Sweep
from packer._model.units import count
from packer._reports import Display, shown
from packer._reports.closing import missing_objective
from packer._results import Outcome, score_of
from packer._results.io import last_lines

FAILED_AT_ONCE = (
    "the first {} trials all failed at once; fix the error below, "
    "or set `max_failures` to go on regardless"
)


@dataclass
class EventHandler:
    sweep: Sweep
    ledger: TrialStates
    marks: PeerScores
    display: Display
    base: Path
    halt: Callable[[str], None]
    """Stops the sweep, for that reason."""
    _has_result: bool = False

    def hear(self, voyage: TrackedJob, event: dict[str, Any]) -> None:
        self.marks.hear(event)
        kind, name = event["event"], voyage.folder.name
        if kind == "ended":
            self.ledger.collect(event["trial"], name)
            self._check_objective(self.ledger.outcomes.get(event["trial"]))
        elif kind == "started":
            self.ledger.started(event["trial"])
        elif kind == "hopeless" and voyage.job:
            self.halt(FAILED_AT_ONCE.format(event["count"]))
        elif kind == "late":
            late = count(event["count"], "trial")
            self._warn(f"{name} had no time left for {late}; another round follows")
        elif kind == "began" and voyage.seen["began"] > 1:
            self.display.say(f"{name} was interrupted, and has started again")
        elif kind == "note":
            self._warn(event["text"])
        elif kind == "fatal" and voyage.job:
            self.halt(event["text"] + self._log_of(voyage))

    def collect(self, voyage: TrackedJob) -> None:
        """The results of a job that has ended."""
        name = voyage.folder.name
        for key in voyage.folder.record["trials"]:
            self.ledger.collect(key, name)
        if voyage.state.hopeless and voyage.job:
            self.halt(f"{name} failed before its first trial: {_reason(voyage)}")

    def account_for_cut_off(self, voyage: TrackedJob) -> None:
        name, keys, why = voyage.folder.name, voyage.folder.record["trials"], _reason(voyage)
        cut_off = voyage.cut_off | {k: time.time() - at for k, at in voyage.running.items()}
        speed = voyage.job.node.speed if voyage.job else 0
        for key, lasted in cut_off.items():
            self.ledger.cut_off(key, name, lasted * speed, why)
        if voyage.seen["paused"]:
            self.display.say(f"{name} is at its time limit; its trials go on in another job")
        elif (cut_off or not voyage.seen["finished"]) and not self.ledger.settled.issuperset(keys):
            self._warn(f"{name} ended early ({why}){self._log_of(voyage)}")

    def _check_objective(self, outcome: Outcome | None) -> None:
        """With the first result, while it is cheap to fix."""
        if outcome and not outcome.failed and not self._has_result:
            self._has_result = True
            if score_of(outcome, self.sweep.objective) is None:
                for line in missing_objective(self.sweep, [outcome]):
                    self._warn(f"Warning: {line}")

    def _warn(self, text: str) -> None:
        self.display.say(text, "yellow")

    def _log_of(self, voyage: TrackedJob) -> str:
        lines = "".join(f"\n  | {line}" for line in last_lines(voyage.folder.log, 8))
        return f"\n  {shown(voyage.folder.log, self.base)}{lines}" if lines else ""


def _reason(voyage: TrackedJob) -> str:
    return voyage.state.detail or "no reason is known"
