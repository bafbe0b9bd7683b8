"""Which kind of table a file is, and how its bytes are opened."""

import contextlib
import gzip
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

import pyarrow as pa

KINDS = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "lines",
    ".ndjson": "lines",
    ".txt": "lines",
}


class DataError(Exception):
    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause}; {fix}")
        self.cause, self.fix = cause, fix


def is_gzip(name: str) -> bool:
    return name.lower().endswith(".gz")


def ending(name: str) -> str:
    """Such as ``.csv`` or ``.csv.gz``."""
    plain = name[:-3] if is_gzip(name) else name
    return Path(plain).suffix + name[len(plain) :]


def kind_of(name: str) -> str | None:
    kind = KINDS.get(ending(name).lower().removesuffix(".gz"))
    return None if kind == "parquet" and is_gzip(name) else kind


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, pa.ArrowException) as error:
        raise DataError(f"cannot read {path}: {error}", "check that the file is whole") from None


def open_bytes(path: Path) -> IO[bytes]:
    return cast("IO[bytes]", pa.input_stream(str(path), "gzip" if is_gzip(path.name) else None))


def create_bytes(path: Path) -> IO[bytes]:
    if is_gzip(path.name):
        return cast("IO[bytes]", gzip.GzipFile(path, "wb", compresslevel=1, mtime=0))
    return path.open("wb")
