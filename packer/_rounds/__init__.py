"""Which trials come next, how large they are, and seeing them through."""

from packer._rounds.cancelling import cancel
from packer._rounds.driver import Driver
from packer._rounds.opening import completed
from packer._rounds.planning import first_round, review
from packer._rounds.validating import validate, with_limits

__all__ = ["Driver", "cancel", "completed", "first_round", "review", "validate", "with_limits"]
