"""Outcomes for tests, from the keys of ``status.json`` that matter to them."""

from packer._protocol.codec import from_json
from packer._protocol.status import TrialStatus
from packer._results import Outcome


def outcome_of(status, metrics=None):
    return Outcome(from_json(TrialStatus, status), metrics or {})
