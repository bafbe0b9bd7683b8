"""Reading and writing rows in bounded memory, alike for Parquet and for text."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from packer._data.formats import DataError, create_bytes, kind_of, reading
from packer._data.records import RecordBlock, Records
from packer._model.data import Partition

_BATCH_BYTES = 16 << 20
_SAMPLE_ROWS = 16


class ParquetTable:
    def __init__(self, path: Path, partition: Partition = ()) -> None:
        self.path = path
        with reading(path), pq.ParquetFile(path) as file:
            self._facts, self.plain = file.metadata, file.schema_arrow
            old = [column.path for column in file.schema if column.physical_type == "INT96"]
        # Spark's timestamps reach the year 9999, which wraps around when read as nanoseconds.
        self.is_wide = bool(old) and _reaches_far(path, path.stat().st_mtime_ns, tuple(old))
        self.schema = self.plain
        if self.is_wide:
            with reading(path), _open(path, True) as file:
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

    @property
    def layout(self) -> object:
        """Equal for files that can be joined."""
        return [f"{field.name}: {field.type}" for field in self.plain]

    def measure(self) -> tuple[int, int]:
        """Rows and bytes."""
        return self._facts.num_rows, self.path.stat().st_size

    def chunks(self) -> Iterator[tuple[int, Any]]:
        groups = map(self._facts.row_group, range(self._facts.num_row_groups))
        widest = max((g.total_byte_size / g.num_rows for g in groups if g.num_rows), default=1)
        with reading(self.path), _open(self.path, self.is_wide) as file:
            # A dictionary makes long texts look short, until they are read.
            if sample := next(file.iter_batches(_SAMPLE_ROWS), None):
                widest = max(widest, sample.nbytes / sample.num_rows)
            rows = max(1, min(1 << 16, int(_BATCH_BYTES / max(widest, 1))))
            for batch in file.iter_batches(rows):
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
                try:
                    file.write(batch if same else pa.Table.from_batches([batch]).cast(schema))
                except pa.ArrowInvalid as error:
                    cause = f"the rows do not fit one type ({error})"
                    raise DataError(cause, "give the column one type in all files") from None

            yield write


def _open(path: Path, is_wide: bool) -> Any:
    # With a buffer, a row group is read page by page, however large it is.
    options = {"buffer_size": 1 << 20, "pre_buffer": False}
    return pq.ParquetFile(path, coerce_int96_timestamp_unit="us" if is_wide else "ns", **options)


@functools.lru_cache(maxsize=4096)
def _reaches_far(path: Path, modified: int, columns: tuple[str, ...]) -> bool:
    """Whether a timestamp is outside the years 1677 to 2262."""
    with reading(path), _open(path, True) as file:
        for batch in file.iter_batches(columns=list(columns)):
            arrays = list(batch.columns)
            for array in arrays:
                if not pa.types.is_timestamp(array.type):
                    inner = array.flatten() if hasattr(array, "flatten") else []
                    arrays += inner if isinstance(inner, list) else [inner]
                elif (abs(array.drop_null().cast("int64").to_numpy()) > 2**63 // 1000).any():
                    return True
    return False


def with_wide_timestamps(schema: Any, tables: Sequence[ParquetTable]) -> Any:
    """With timestamps in microseconds, if one of the tables needs their range."""
    for table in (table for table in tables if table.is_wide):
        for at, (field, plain) in enumerate(zip(table.schema, table.plain, strict=False)):
            schema = schema if field == plain else schema.set(at, field)
    return schema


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
    def cut(chunk: RecordBlock, start: int, stop: int) -> Any:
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


TableFile = ParquetTable | TextTable


def open_table(path: Path, has_header: bool = True, partition: Partition = ()) -> TableFile:
    is_parquet = kind_of(path.name) == "parquet"
    return ParquetTable(path, partition) if is_parquet else TextTable(path, has_header)
