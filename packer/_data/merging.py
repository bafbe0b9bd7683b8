"""Joins the shards' outputs into one file."""

import os
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from packer._data.formats import DataError, ending
from packer._data.pandas_index import with_index
from packer._data.tables import ParquetTable, open_table, with_wide_timestamps

_NO_HEADER = "set `output_header: false` if the outputs have no row of names"


def merge(
    parts: Mapping[str, Path], target: Path, has_header: bool, rows_in: int | None = None
) -> None:
    """``parts`` are in order, by the name that an error is to give them. It appears whole.

    Give ``rows_in``, the rows that they were made from, if the header is only assumed.
    """
    tables = {
        name: open_table(path, has_header) for name, path in parts.items() if path.stat().st_size
    }
    # A script that got no rows may not have known the columns' types.
    filled = {name: t for name, t in tables.items() if next(t.chunks(), None)}
    tables = filled or dict(list(tables.items())[:1])
    target.parent.mkdir(parents=True, exist_ok=True)
    if not tables:
        target.write_bytes(b"")
        return
    first_name, first = next(iter(tables.items()))
    schema = first.plain if isinstance(first, ParquetTable) else None
    for name, table in tables.items():
        agrees = table.layout == first.layout
        if isinstance(table, ParquetTable) and schema and table.schema.names == schema.names:
            try:  # A column that is all null in one shard has no type there.
                schema, agrees = pa.unify_schemas([schema, table.plain]), True
            except pa.ArrowException:
                agrees = False
        if not agrees:
            cause = f"{name} has the columns {table.layout}, and {first_name} has {first.layout}"
            fix = "make the script write the same columns and types for every shard"
            raise DataError(cause, fix if schema else f"{fix}, or {_NO_HEADER}")
    if schema:
        files = [table for table in tables.values() if isinstance(table, ParquetTable)]
        schema = with_index(
            with_wide_timestamps(schema, files), [(f.schema, 0, f.measure()[0]) for f in files]
        )
    has_names = rows_in and not schema and first.layout and len(tables) > 1
    if has_names and sum(table.measure()[0] + 1 for table in tables.values()) == rows_in:
        cause = f"each output is a row short, so its first line ({first.layout}) may be data"
        raise DataError(cause, f"{_NO_HEADER}, or `true` if they do")
    partial = target.with_name(f".merging{ending(target.name)}")
    try:
        with first.writer(partial, schema) as write:
            for table in tables.values():
                for rows, chunk in table.chunks():
                    write(table.cut(chunk, 0, rows))
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)
