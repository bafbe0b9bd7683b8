"""A manifest's trials, with those that depend on its data or on the results so far."""

from packer._model import Sweep
from packer._trials.shards import with_shards
from packer._trials.tpe import with_suggested


def with_all_trials(sweep: Sweep) -> Sweep:
    return with_shards(with_suggested(sweep))
