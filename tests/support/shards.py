"""Splitting the tables in a folder."""

from hypothesis import strategies as st

from packer import _data
from packer._model.data import Data

splits = st.tuples(st.sampled_from(["rows", "size", "shards", "files"]), st.integers(1, 30))


def split(folder, how):
    shards = _data.plan_shards(Data("", *how), _data.find_files(str(folder / "in")), folder, 999)
    _data.write_shards(shards, folder / "shards", True)
    return shards, [folder / "shards" / shard.name for shard in shards]
