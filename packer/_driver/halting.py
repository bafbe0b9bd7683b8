"""Why a sweep stops before every trial has a result, and how far."""

from dataclasses import dataclass
from enum import IntEnum


class HaltAction(IntEnum):
    """What a halt does. Each includes those before it."""

    STOP_SUBMITTING = 1
    """Jobs that were submitted may finish."""
    STOP_STARTING_TRIALS = 2
    """Trials that are running may finish."""
    CANCEL = 3
    ABANDON = 4
    """The driver gives up its jobs, which a later one takes over."""


@dataclass(frozen=True)
class Halt:
    """An order to stop, with the reason that the user is told."""

    reason: str
    action: HaltAction = HaltAction.STOP_STARTING_TRIALS


def stronger(present: Halt | None, new: Halt) -> Halt:
    """Return the halt that does more, and of two equal ones the earlier."""
    if present is None or new.action > present.action:
        return new
    return present
