from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from packer._model import Job
from packer._results import JobFolder


class TransientError(Exception):
    """The scheduler cannot be reached, or says not now. It says nothing about any job."""


@dataclass(frozen=True, slots=True)
class JobState:
    alive: bool
    detail: str = ""
    """Why it waits, or how it ended."""
    hopeless: bool = False
    """It failed before the runner started, as another job like it would."""


class Backend(Protocol):
    """Methods raise TransientError for what passes, and BackendError for what the user must fix."""

    name: str
    interval: tuple[float, float]
    """Seconds between two ``states`` calls: just after a change, and at most."""

    def check(self, jobs: Sequence[Job]) -> list[str]:
        """Find what would be refused before anything is paid for. Returns warnings."""

    def submit(self, job: Job, folder: JobFolder, runner: Path) -> str:
        """Start the job, unless one of its name exists. Returns how the user can find it."""

    def states(self, folders: Sequence[JobFolder]) -> Mapping[str, JobState]:
        """By name. Once a job is reported ended, all that it left is in the result folder."""

    def tell(self, folder: JobFolder, news: Mapping[str, Any]) -> None:
        """Add to what a running job's runner reads as ``news``, as far as it can be reached."""

    def cancel(self, folders: Sequence[JobFolder]) -> None:
        """Ask the jobs to end."""
