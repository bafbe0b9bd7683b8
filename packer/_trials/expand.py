"""From a manifest to all of its trials."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from packer._backends import BACKENDS
from packer._manifest import load
from packer._model import Sweep, Trial
from packer._results import Outcome
from packer._trials.shards import with_shards
from packer._trials.tpe import with_suggested


def load_sweep(path: Path) -> Sweep:
    """Read a manifest, with the trials that it lists itself. Raises InputError."""
    return load(path, list(BACKENDS.values()))


def with_all_trials(sweep: Sweep) -> Sweep:
    """Add the trials that the manifest does not list: stored suggestions, and shards of data."""
    return with_shards(with_suggested(sweep))


def unfinished(trials: Sequence[Trial], outcomes: Mapping[str, Outcome]) -> list[Trial]:
    """Return the trials that have no outcome, or a failure."""
    return [trial for trial in trials if trial.id not in outcomes or outcomes[trial.id].failed]
