"""Reading and writing rows in bounded memory, alike for Parquet and for text."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from packer._data.formats import create_bytes, kind_of, reading
from packer._data.text import Block, Records
from packer._model.data import Partition

_BATCH_BYTES = 16 << 20
_SAMPLE_ROWS = 16


class ParquetTable:
    def __init__(self, path: Path, partition: Partition = ()) -> None:
        self.path, self._unit = path, None
        with reading(path), pq.ParquetFile(path) as file:
            self._facts = file.metadata
            old = [column.path for column in file.schema if column.physical_type == "INT96"]
        # Spark's timestamps reach the year 9999, which wraps around when read as nanoseconds.
        self._unit = "us" if old and not self._has_nanoseconds(old) else None
        with reading(path), self._open() as file:
            self.schema = file.schema_arrow
        stamps = [field.name for field in self.schema if pa.types.is_timestamp(field.type)]
        self._is_int96 = bool(old) and stamps == old
        self._added = {
            name: pa.scalar(value, kind)
            for name, kind, value in partition
            if name not in self.schema.names
        }
        for name, value in self._added.items():
            self.schema = self.schema.append(pa.field(name, value.type))

    def _open(self, unit: str | None = None) -> Any:
        # With a buffer, a row group is read page by page, however large it is.
        options = {"buffer_size": 1 << 20, "pre_buffer": False}
        return pq.ParquetFile(self.path, coerce_int96_timestamp_unit=unit or self._unit, **options)

    def _has_nanoseconds(self, columns: list[str]) -> bool:
        """Judged by the first rows: a writer keeps them in all its timestamps or in none."""
        read = []
        for unit in ("ns", "us"):
            with reading(self.path), self._open(unit) as file:
                batch = next(file.iter_batches(columns=columns), None)
            flat = [c for c in batch.columns if pa.types.is_timestamp(c.type)] if batch else []
            read.append([column.drop_null().cast("int64").to_numpy() for column in flat])
        return any((fine != coarse * 1000).any() for fine, coarse in zip(*read, strict=True))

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
        with reading(self.path), self._open() as file:
            # A dictionary makes long texts look short, until they are read.
            if sample := next(file.iter_batches(_SAMPLE_ROWS), None):
                widest = max(widest, sample.nbytes / sample.num_rows)
            for batch in file.iter_batches(
                max(1, min(1 << 16, int(_BATCH_BYTES / max(widest, 1))))
            ):
                for name, value in self._added.items():
                    batch = batch.append_column(name, pa.repeat(value, batch.num_rows))
                yield batch.num_rows, batch

    @staticmethod
    def cut(chunk: Any, start: int, stop: int) -> Any:
        return chunk.slice(start, stop - start)

    @contextlib.contextmanager
    def writer(self, path: Path, schema: Any = None) -> Iterator[Any]:
        schema = schema or self.schema
        with pq.ParquetWriter(path, schema, use_deprecated_int96_timestamps=self._is_int96) as file:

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


def open_table(path: Path, has_header: bool = True, partition: Partition = ()) -> Table:
    is_parquet = kind_of(path.name) == "parquet"
    return ParquetTable(path, partition) if is_parquet else TextTable(path, has_header)
