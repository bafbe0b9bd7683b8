"""The backends that there are, by name."""

from packer._backends.azureml.backend import AzureBackend
from packer._backends.base import Backend
from packer._backends.local.backend import LocalBackend
from packer._backends.slurm.backend import SlurmBackend
from packer._model import InputError, NodeType, Sweep, suggest

DEFAULT_BACKEND: Backend = LocalBackend()
BACKENDS = {backend.name: backend for backend in (DEFAULT_BACKEND, SlurmBackend(), AzureBackend())}


def backend_named(name: str) -> Backend:
    """Return the backend. Raises InputError for an unknown name."""
    if name not in BACKENDS:
        raise InputError(f"unknown backend '{name}'; {suggest(name, BACKENDS)}")
    return BACKENDS[name]


def node_types_for(sweep: Sweep, backend: Backend | None) -> list[NodeType]:
    """Return the node types as the backend provides them, or with None those of all backends."""
    if backend:
        return backend.node_types(sweep)
    if not sweep.nodes:
        return DEFAULT_BACKEND.node_types(sweep)
    return [_as_provided(node) for node in sweep.nodes]


def _as_provided(node: NodeType) -> NodeType:
    """Complete a type that only one backend provides. Any other stays as it is written."""
    if len(node.backends) != 1:
        return node
    (name,) = node.backends
    return BACKENDS[name].complete(node)
