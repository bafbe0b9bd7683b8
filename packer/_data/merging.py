"""Joins the shards' outputs into one file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from packer._data.formats import DataError, ending
from packer._data.pandas_index import with_index
from packer._data.parquet import ParquetTable, with_wide_timestamps
from packer._data.tables import TableFile, open_table

_SAME_COLUMNS = "make the script write the same columns and types for every shard"
_NO_HEADER = "set `output_header: false` if the outputs have no row of names"


def merge(
    parts: Mapping[str, Path], target: Path, has_header: bool, rows_in: int | None = None
) -> None:
    """Join the files in order into ``target``, which appears whole. Raises DataError.

    ``parts`` are by the name that an error is to give them. If the header is only assumed, give
    ``rows_in``, the number of rows from which they were made.
    """
    tables = _open_parts(parts, has_header)
    target.parent.mkdir(parents=True, exist_ok=True)
    if not tables:
        target.write_bytes(b"")
        return
    first = next(iter(tables.values()))
    parquet = {name: table for name, table in tables.items() if isinstance(table, ParquetTable)}
    if parquet:
        schema = _joint_schema(parquet)
    else:
        schema = None
        _check_headers(tables, rows_in)
    partial = target.with_name(f".merging{ending(target.name)}")
    try:
        with first.writer(partial, schema) as write:
            for table in tables.values():
                for rows, chunk in table.chunks():
                    write(table.cut(chunk, 0, rows))
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def _open_parts(parts: Mapping[str, Path], has_header: bool) -> dict[str, TableFile]:
    """Open the parts that have rows. If none has, open one for its columns.

    A script that got no rows may not have known the columns' types.
    """
    tables = {
        name: open_table(path, has_header) for name, path in parts.items() if path.stat().st_size
    }
    with_rows = {name: table for name, table in tables.items() if next(table.chunks(), None)}
    return with_rows or dict(list(tables.items())[:1])


def _joint_schema(tables: Mapping[str, ParquetTable]) -> Any:
    """Find the schema that holds the rows of all the tables, or raise DataError."""
    files = list(tables.values())
    schema = files[0].stored_schema
    for name, table in tables.items():
        if table.schema.names != schema.names:
            raise DataError(_describe_mismatch(tables, name), _SAME_COLUMNS)
        try:  # A column that is all null in one shard has no type there.
            schema = pa.unify_schemas([schema, table.stored_schema])
        except pa.ArrowException:
            raise DataError(_describe_mismatch(tables, name), _SAME_COLUMNS) from None
    spans = [(file.schema, 0, file.measure().rows) for file in files]
    return with_index(with_wide_timestamps(schema, files), spans)


def _check_headers(tables: Mapping[str, TableFile], rows_in: int | None) -> None:
    """Raise DataError if the text files' first lines differ, or seem to be rows and no header."""
    header = next(iter(tables.values())).layout
    for name, table in tables.items():
        if table.layout != header:
            raise DataError(_describe_mismatch(tables, name), f"{_SAME_COLUMNS}, or {_NO_HEADER}")
    if rows_in and header and len(tables) > 1:
        rows_with_headers = sum(table.measure().rows + 1 for table in tables.values())
        if rows_with_headers == rows_in:
            cause = f"each output is a row short, so its first line ({header}) may be data"
            raise DataError(cause, f"{_NO_HEADER}, or `true` if they do")


def _describe_mismatch(tables: Mapping[str, TableFile], name: str) -> str:
    """Say how the named table's columns differ from those of the first."""
    first_name, first = next(iter(tables.items()))
    return f"{name} has the columns {tables[name].layout}, and {first_name} has {first.layout}"
