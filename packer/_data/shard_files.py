"""Writes the files that trials read as ``{shard}``."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from packer._data.formats import DataError, ending
from packer._data.pandas_index import with_index
from packer._data.parquet import ParquetTable, with_wide_timestamps
from packer._data.tables import TableFile, open_table
from packer._model.data import Piece, Shard


def write_shards(shards: Iterable[Shard], folder: Path, has_header: bool) -> None:
    """Write the shards that are not in the folder yet, in one pass over the input."""
    folder.mkdir(parents=True, exist_ok=True)
    cursor = None
    for shard in sorted(set(shards), key=lambda shard: shard.number):
        if (folder / shard.name).exists():
            continue
        partial = folder / f".partial{ending(shard.name)}"
        with contextlib.ExitStack() as stack:
            write = None
            for piece in shard.pieces:
                if not cursor or cursor.table.path != piece.file:
                    cursor = _Cursor(open_table(piece.file, has_header, piece.partition))
                if not write:
                    schema = _schema_of(shard, cursor.table)
                    write = stack.enter_context(cursor.table.writer(partial, schema))
                for rows in cursor.rows(piece):
                    write(rows)
        partial.chmod(0o444)  # Several trials may read one shard.
        partial.replace(folder / shard.name)


class _Cursor:
    """Reads pieces of one file in a single pass, so they must be asked for in order."""

    def __init__(self, table: TableFile) -> None:
        self.table = table
        self._chunks = table.chunks()
        self._chunk: Any = None
        self._chunk_start = 0
        self._chunk_stop = 0

    def rows(self, piece: Piece) -> Iterator[Any]:
        """Yield the piece's rows, as cuts of the chunks that hold them."""
        start = piece.start
        while start < piece.stop:
            while self._chunk_stop <= start:
                self._read_chunk()
            stop = min(piece.stop, self._chunk_stop)
            yield self.table.cut(self._chunk, start - self._chunk_start, stop - self._chunk_start)
            start = stop

    def _read_chunk(self) -> None:
        """Move on to the next chunk. There is one, unless the file has become shorter."""
        rows, self._chunk = next(self._chunks, (0, None))
        if self._chunk is None:
            raise DataError(f"{self.table.path} has changed meanwhile", "run the sweep again")
        self._chunk_start = self._chunk_stop
        self._chunk_stop += rows


def _schema_of(shard: Shard, first: TableFile) -> Any:
    """Make a Parquet shard's schema from those of its files. A text shard has none."""
    if not isinstance(first, ParquetTable):
        return None
    tables = [first, *(ParquetTable(piece.file) for piece in shard.pieces[1:])]
    spans = [
        (table.schema, piece.start, piece.stop)
        for table, piece in zip(tables, shard.pieces, strict=True)
    ]
    return with_index(with_wide_timestamps(first.schema, tables), spans)
