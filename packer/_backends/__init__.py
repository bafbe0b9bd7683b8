"""Start, watch and cancel a node job."""

from packer._backends.base import Backend, JobState, Later
from packer._backends.local import LocalBackend
from packer._backends.slurm import SlurmBackend
from packer._model import Sweep

__all__ = ["Backend", "JobState", "Later", "backend_for"]


def backend_for(name: str, sweep: Sweep) -> Backend:
    return SlurmBackend(sweep.manifest.parent) if name == "slurm" else LocalBackend()
