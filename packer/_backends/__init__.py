"""All that is particular to this machine, SLURM or AzureML, behind one interface."""

from packer._backends.base import Backend, JobClient, JobState, TransientError
from packer._backends.registry import BACKENDS, DEFAULT_BACKEND, backend_named, node_types_for

__all__ = [
    "BACKENDS",
    "DEFAULT_BACKEND",
    "Backend",
    "JobClient",
    "JobState",
    "TransientError",
    "backend_named",
    "node_types_for",
]
