"""What the user has asked a driver to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packer._driver.state import SweepState
from packer._model import InputError, Sweep, Trial


@dataclass(frozen=True)
class RunRequest:
    """One call of a sweep."""

    sweep: Sweep
    base: Path
    """The user's working folder, from which paths are shown."""
    only: Sequence[Trial] | None = None
    stream_output: bool = False
    """Show a single trial's output as it comes."""
    rerun: bool = False
    """Set the results of ``only`` aside, once it is clear that they can run again."""

    def read_state(self) -> SweepState:
        """Read the results as they are now."""
        to_rerun = {trial.id for trial in self.only or ()} if self.rerun else set()
        return SweepState(self.sweep, self.only, to_rerun)


class AlreadyRunning(InputError):
    """Another driver holds the sweep's lock."""
