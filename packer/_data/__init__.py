"""Splits tables into shards, and merges what trials make of them. It needs pyarrow."""

from packer._model.errors import needs_extra

with needs_extra("data"):
    from packer._data.finding import NoTable, find_files
    from packer._data.formats import DataError
    from packer._data.merging import merge
    from packer._data.shard_files import write_shards
    from packer._data.sharding import plan_shards

__all__ = ["DataError", "NoTable", "find_files", "merge", "plan_shards", "write_shards"]
