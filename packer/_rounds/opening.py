"""A manifest's trials, with those that depend on its data or on the results so far."""

from packer._model import Sweep
from packer._rounds.search import with_suggested
from packer._rounds.shards import with_shards


def completed(sweep: Sweep) -> Sweep:
    return with_shards(with_suggested(sweep))
