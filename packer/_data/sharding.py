"""From files to shards: which rows each has, and the files that trials read."""

import bisect
import contextlib
import hashlib
import itertools
import json
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from packer._data.finding import FoundFiles
from packer._data.formats import DataError, ending, reading
from packer._data.pandas_index import with_index
from packer._data.tables import ParquetTable, TableFile, open_table, with_wide_timestamps
from packer._model.data import Data, Piece, Shard

_WORTH_CACHING = 16 << 20


class _Facts(NamedTuple):
    digest: str
    rows: int
    size: int


def plan_shards(data: Data, found: FoundFiles, cache: Path, most: int) -> list[Shard]:
    """Reads the files, and writes nothing but a note of what it found in large ones."""
    facts = {file: _facts(file, data.header, cache) for file in found.files}
    files = [file for file in facts if facts[file].rows] or list(facts)[:1]
    starts = [0, *itertools.accumulate(facts[file].rows for file in files)]
    if data.by != "files" or data.amount > 1:
        _check_alike(files, data.header)
    total = starts[-1]
    step = data.amount
    if data.by == "size":
        step = max(1, data.amount * total // max(1, sum(facts[file].size for file in files)))
    count = math.ceil((len(files) if data.by == "files" else total) / step)
    count = max(1, min(data.amount, total) if data.by == "shards" else count)
    if count > most:
        raise DataError(
            f"that makes {count:,} shards, and the limit is {most:,}", "make them larger"
        )
    edges = [
        starts[n * step]
        if data.by == "files"
        else n * total // count
        if data.by == "shards"
        else n * step
        for n in range(count)
    ]
    shards = []
    for number, (start, stop) in enumerate(itertools.pairwise([*edges, total])):
        pieces = []
        first = min(bisect.bisect_right(starts, start), len(files)) - 1
        for at in range(first, max(first + 1, bisect.bisect_left(starts, stop))):
            low, high = starts[at], starts[at + 1]
            rows = max(start, low) - low, min(stop, high) - low
            pieces.append(Piece(files[at], *rows, found.files[files[at]]))
        contents = [(facts[p.file].digest, p.start, p.stop, *p.partition) for p in pieces]
        name = hashlib.sha256(json.dumps([contents, data.header]).encode()).hexdigest()[:20]
        shards.append(Shard(number, name + ending(pieces[0].file.name), start, tuple(pieces)))
    return shards


def _check_alike(files: Sequence[Path], has_header: bool) -> None:
    first = open_table(files[0], has_header).layout
    for file in files[1:]:
        if (layout := open_table(file, has_header).layout) != first:
            cause = f"{file} has the columns {layout}, and {files[0]} has {first}"
            raise DataError(cause, "make them agree, or split with `files: 1`")


def _stamp(file: Path) -> list[int]:
    found = file.stat()
    return [found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino]


def _facts(file: Path, has_header: bool, cache: Path) -> _Facts:
    with reading(file):
        stamp = _stamp(file)
        note = cache / hashlib.sha256(os.fsencode(f"{file} {has_header}")).hexdigest()[:32]
        with contextlib.suppress(OSError, ValueError):
            noted, *facts = json.loads(note.read_bytes())
            if noted == stamp:
                return _Facts(*facts)
        with file.open("rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()
        found = _Facts(digest, *open_table(file, has_header).measure())
    if stamp[0] > _WORTH_CACHING:
        with contextlib.suppress(OSError):
            cache.mkdir(parents=True, exist_ok=True)
            note.write_text(json.dumps([stamp, *found]))
    return found


class _Cursor:
    """Goes through one file once, from start to end."""

    def __init__(self, table: TableFile) -> None:
        self.table, self._chunks = table, table.chunks()
        self._chunk: Any = None
        self._start = self._stop = 0

    def rows(self, piece: Piece) -> Iterator[Any]:
        at = piece.start
        while at < piece.stop:
            while self._stop <= at:
                size, self._chunk = next(self._chunks, (0, None))
                if self._chunk is None:
                    raise DataError(f"{piece.file} has changed meanwhile", "run the sweep again")
                self._start, self._stop = self._stop, self._stop + size
            stop = min(piece.stop, self._stop)
            yield self.table.cut(self._chunk, at - self._start, stop - self._start)
            at = stop


def _schema_of(shard: Shard, first: TableFile) -> Any:
    if not isinstance(first, ParquetTable):
        return None
    tables = [first, *(ParquetTable(piece.file) for piece in shard.pieces[1:])]
    spans = zip(tables, shard.pieces, strict=True)
    return with_index(
        with_wide_timestamps(first.schema, tables),
        [(t.schema, piece.start, piece.stop) for t, piece in spans],
    )


def write_shards(shards: Iterable[Shard], folder: Path, has_header: bool) -> None:
    """Those that are not in the folder yet, in one pass over the input."""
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
