"""Start, watch and cancel a node job."""

from packer._backends.base import Backend, JobState, TransientError
from packer._backends.local.client import LocalBackend
from packer._backends.slurm.client import SlurmBackend
from packer._model import Sweep
from packer._model.errors import needs_extra

__all__ = ["Backend", "JobState", "TransientError", "backend_for"]


def backend_for(name: str, sweep: Sweep) -> Backend:
    if name == "azureml":
        with needs_extra("azureml"):
            from packer._backends.azureml.client import AzureBackend
        return AzureBackend(sweep)
    return SlurmBackend(sweep.manifest.parent) if name == "slurm" else LocalBackend()
