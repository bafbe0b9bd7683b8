"""Start, watch and cancel a node job."""

from packer._backends.base import Backend, JobState, Later
from packer._backends.local import LocalBackend
from packer._backends.slurm import SlurmBackend
from packer._model import BackendError, Sweep

__all__ = ["Backend", "JobState", "Later", "backend_for"]


def backend_for(name: str, sweep: Sweep) -> Backend:
    if name == "azureml":
        try:
            from packer._backends.azureml import AzureBackend
        except ModuleNotFoundError as error:
            fix = "install sweeppack with its extra: pip install '<path or git URL>[azureml]'"
            raise BackendError(f"the azureml profile needs {error.name}; {fix}") from None
        return AzureBackend(sweep)
    return SlurmBackend(sweep.manifest.parent) if name == "slurm" else LocalBackend()
