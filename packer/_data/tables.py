"""Reading and writing rows in bounded memory, alike for Parquet and for text."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from packer._data.formats import create_bytes, kind_of, reading
from packer._data.text import Block, Records

_BATCH_BYTES = 16 << 20


class ParquetTable:
    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path), pq.ParquetFile(path) as file:
            self._facts, self.schema = file.metadata, file.schema_arrow

    @property
    def layout(self) -> object:
        """Equal for files that can be joined."""
        return [f"{field.name}: {field.type}" for field in self.schema]

    def measure(self) -> tuple[int, int]:
        """Rows and bytes."""
        return self._facts.num_rows, self.path.stat().st_size

    def chunks(self) -> Iterator[tuple[int, Any]]:
        groups = map(self._facts.row_group, range(self._facts.num_row_groups))
        widest = max((g.total_byte_size / g.num_rows for g in groups if g.num_rows), default=1)
        rows = max(1, min(1 << 16, int(_BATCH_BYTES / max(widest, 1))))
        # With a buffer, a row group is read page by page, however large it is.
        options = {"buffer_size": 1 << 20, "pre_buffer": False}
        with reading(self.path), pq.ParquetFile(self.path, **options) as file:
            for batch in file.iter_batches(rows):
                yield batch.num_rows, batch

    @staticmethod
    def cut(chunk: Any, start: int, stop: int) -> Any:
        return chunk.slice(start, stop - start)

    @contextlib.contextmanager
    def writer(self, path: Path, schema: Any = None) -> Iterator[Any]:
        schema = schema or self.schema
        with pq.ParquetWriter(path, schema) as file:

            def write(batch: Any) -> None:
                same = batch.schema.equals(schema)
                file.write(batch if same else pa.Table.from_batches([batch]).cast(schema))

            yield write


class TextTable:
    def __init__(self, path: Path, has_header: bool) -> None:
        self.path, self._records = path, Records(path, has_header)

    @property
    def layout(self) -> object:
        return self._records.header.strip(b"\r\n").decode(errors="replace")

    def measure(self) -> tuple[int, int]:
        sizes = [(len(block.ends), int(block.ends[-1])) for block in self._records]
        return sum(rows for rows, _ in sizes), sum(size for _, size in sizes)

    def chunks(self) -> Iterator[tuple[int, Any]]:
        return ((len(block.ends), block) for block in self._records)

    @staticmethod
    def cut(chunk: Block, start: int, stop: int) -> Any:
        first = chunk.ends[start - 1] if start else 0
        return memoryview(chunk.content)[first : chunk.ends[stop - 1]]

    @contextlib.contextmanager
    def writer(self, path: Path, schema: Any = None) -> Iterator[Any]:
        records = self._records
        with create_bytes(path) as file:
            file.write(records.preamble)
            is_open = records.header[-1:] not in b"\r\n"

            def write(content: memoryview) -> None:
                nonlocal is_open
                # A file's last row may have no line end, and must not run into the next row.
                file.write(records.newline * is_open)
                file.write(content)
                is_open = content[-1] not in b"\r\n"

            yield write


Table = ParquetTable | TextTable


def open_table(path: Path, has_header: bool = True) -> Table:
    return ParquetTable(path) if kind_of(path.name) == "parquet" else TextTable(path, has_header)
