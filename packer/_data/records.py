"""CSV, TSV and JSON Lines as records of bytes. No value is parsed, so none can change."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from packer._data.formats import DataError, kind_of, open_bytes, reading
from packer._text import detect_encoding, sniff_delimiter

CHUNK = 2 << 20
_LONGEST_RECORD = 256 << 20
_QUOTE, _CR, _LF = b'"\r\n'


class RecordBlock(NamedTuple):
    content: bytes
    ends: NDArray[np.int64]
    """Just past each record. Blank lines are no records, and go with the next one."""


class Records:
    def __init__(self, path: Path, has_header: bool) -> None:
        self.path, self._kind = path, kind_of(path.name)
        with reading(path), open_bytes(path) as file:
            start = file.read(1 << 16)
        encoding = detect_encoding(start)
        if not encoding.startswith("utf-8"):
            raise DataError(f"{path} is UTF-16, not UTF-8", "save it as UTF-8")
        self.mark = codecs.BOM_UTF8 if encoding == "utf-8-sig" else b""
        start = start[len(self.mark) :]
        hint = re.match(rb"sep=(.)\r?\n", start) if self._kind == "csv" else None
        self._skip = len(self.mark) + (hint.end() if hint else 0)
        bare = re.sub(rb'"[^"]*"', b"", start[hint.end() if hint else 0 :]).lstrip(b"\r\n")
        first_break = re.search(rb"\r?\n|\r", bare)
        self.newline = first_break[0] if first_break else b"\n"
        names = bare[: first_break.start()] if first_break else bare
        if hint:
            self._delimiter = hint[1][0]
        elif self._kind == "tsv":
            self._delimiter = ord("\t")
        else:
            self._delimiter = ord(sniff_delimiter(names.decode(errors="replace")))
        self.header = b""
        if has_header and self._kind != "lines" and (block := next(self._blocks(self._skip), None)):
            self.header = block.content[: block.ends[0]]
            self._skip += len(self.header)
        self.preamble = self.mark + (hint[0] if hint else b"") + self.header
        """All that stands above the first row."""

    def __iter__(self) -> Iterator[RecordBlock]:
        return self._blocks(self._skip)

    def _blocks(self, skip: int) -> Iterator[RecordBlock]:
        rest, rows = b"", 0
        with reading(self.path), open_bytes(self.path) as file:
            file.read(skip)
            while more := file.read(max(CHUNK, len(rest))):
                content = rest + more
                if len(ends := self._ends(content)):
                    yield RecordBlock(content, ends)
                    rows += len(ends)
                rest = content[ends[-1] :] if len(ends) else content
                if len(rest) > _LONGEST_RECORD:
                    break
        if rest.strip(b"\r\n"):
            if not len(self._ends(rest + self.newline)):
                cause = f"a quote in row {rows + 1:,} of {self.path} is never closed"
                raise DataError(cause, 'close it, and write a quote inside a cell as ""')
            yield RecordBlock(rest, np.array([len(rest)]))

    def _ends(self, content: bytes) -> NDArray[np.int64]:
        codes = np.frombuffer(content, np.uint8)
        breaks = np.flatnonzero(codes == self.newline[-1])
        if self._kind != "lines" and _QUOTE in content:
            breaks = breaks[np.searchsorted(self._quotes(content), breaks) % 2 == 0]
        lengths = np.diff(breaks, prepend=-1)
        blank = (lengths == 1) | ((lengths == 2) & (codes[breaks - 1] == _CR))
        return np.asarray(breaks[~blank] + 1)

    def _quotes(self, content: bytes) -> NDArray[np.int64]:
        """Those that open and close cells. One in the middle of a bare cell is just a character."""
        codes = np.frombuffer(content, np.uint8)
        quotes = np.flatnonzero(codes == _QUOTE)
        openers = quotes[::2]
        before = codes[openers[openers > 0] - 1]
        if np.isin(before, (self._delimiter, _QUOTE, _CR, _LF)).all():
            return quotes
        delimiter = re.escape(bytes([self._delimiter]))
        cells = re.finditer(rb"(?:^|(?<=[\r\n" + delimiter + rb']))"(?:[^"]++|"")*+("|\Z)', content)
        marks = [at for cell in cells for at in (cell.start(), cell.start(1))]
        return np.array(marks, dtype=np.int64)
