"""Finds the header and the rows in a CSV file, as spreadsheets and people write them."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from packer._manifest.text import input_error
from packer._manifest.tree import parse_scalar
from packer._model import Diagnostic, Location
from packer._text import sniff_delimiter

WORD = re.compile(r"[^\W\d][\w.-]*")
_CODE_FENCE = re.compile(r"\A```\w*(?=\n)|(?<=\n)```\s*\Z")
_SEP_LINE = re.compile(r'"?sep=(.)"?(?=\n)')
_INVISIBLE = "\u200b\ufeff"
_SPARE_ROWS = 20
"""Rows beyond the limit on trials that are let through, for a title and the header."""


class CsvRow(NamedTuple):
    """A row's cells without surrounding spaces, and the line on which it starts."""

    line: int
    cells: list[str]


@dataclass(frozen=True)
class CsvTable:
    """A CSV file's rows that are not blank, by their part in the table."""

    delimiter: str
    titles: list[CsvRow]
    header: CsvRow
    names: list[str]
    """The name of each column, which is empty if the header gives none."""
    body: list[CsvRow]


def parse_table(text: str, file: str, max_trials: int, warnings: list[Diagnostic]) -> CsvTable:
    """Split the text into titles, a header and at least one more row. Raises InputError."""
    text = _CODE_FENCE.sub("", text)
    if sep_line := _SEP_LINE.match(text):
        delimiter = sep_line[1]
        text = text[sep_line.end() :]
    else:
        delimiter = sniff_delimiter(text)
    rows: list[CsvRow] = []
    for row in _split_rows(text, delimiter, file):
        rows.append(row)
        if len(rows) > max_trials + _SPARE_ROWS:
            cause = f"more than {max_trials:,} trials"
            raise input_error(Location(file, row.line), cause, "split the sweep")
    start = _header_index(rows)
    if rows:
        warnings += _header_warnings(rows[:start], rows[start], file)
    if len(rows) < start + 2:
        raise input_error(
            Location(file), "the file lists no trials", "write a header, then a row each"
        )
    names = _column_names(rows[start], file)
    return CsvTable(delimiter, rows[:start], rows[start], names, rows[start + 1 :])


def _split_rows(text: str, delimiter: str, file: str) -> Iterator[CsvRow]:
    """Yield the rows that are not blank."""
    if delimiter != "\t":
        escaped = re.escape(delimiter)
        spaces_after_closing_quote = rf'(?<=[^\n{escaped}]") +(?={escaped}|\n)'
        text = re.sub(spaces_after_closing_quote, "", text)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            cells = [cell.strip().strip(_INVISIBLE) for cell in cells]
            if any(cells):
                yield CsvRow(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        fix = 'close the quote, and write a quote inside a cell as ""'
        raise input_error(Location(file, line), f"not valid CSV ({error})", fix) from None


def _header_index(rows: list[CsvRow]) -> int:
    """Find the header: titles and comments above a table fill one cell, and it fills more."""
    top = [[cell for cell in row.cells if cell] for row in rows[:10]]
    if len(top) > 2 and all(len(filled) == 1 and WORD.fullmatch(filled[0]) for filled in top[:2]):
        return 0  # One column, perhaps with remarks beside some rows.
    for index, filled in enumerate(top):
        if len(filled) > 1 and not _is_comment(filled):
            are_names = all(isinstance(parse_scalar(cell), str) for cell in filled)
            return index if are_names else 0
    # In one column, a title has several words and a blank line below it.
    has_title = len(top) > 2 and " " in top[0][0] and rows[1].line > rows[0].line + 1
    return 1 if has_title else 0


def _is_comment(cells: list[str]) -> bool:
    """Tell a comment from a header that starts with ``# ``, as NumPy writes it."""
    are_names = all(WORD.fullmatch(cell.removeprefix("# ")) for cell in cells)
    return cells[0].startswith("# ") and not are_names


def _header_warnings(titles: list[CsvRow], header: CsvRow, file: str) -> Iterator[Diagnostic]:
    """Warn if the header may be a title, or else if the last title may be the header."""
    spaced = [cell for cell in header.cells if " " in cell.removeprefix("# ")]
    if spaced:
        cause = f"'{spaced[0][:40]}' is read as a parameter's name"
        yield Diagnostic(Location(file, header.line), cause, "remove the line if it is a title")
    elif titles:
        title = titles[-1].cells[0]
        if title.islower() and WORD.fullmatch(title):
            cause = f"'{title}' is read as a title, and line {header.line} as the header"
            fix = "if it is the header, put the cells below it in quotes"
            yield Diagnostic(Location(file, titles[-1].line), cause, fix)


def _column_names(header: CsvRow, file: str) -> list[str]:
    """Check the header's names, and return them with those of resources in lower case."""
    names = [header.cells[0].removeprefix("# "), *header.cells[1:]]
    for index, name in enumerate(names):
        where = Location(file, header.line, index + 1)
        if name and name in names[:index]:
            raise input_error(where, f"the column '{name}' stands twice", "rename or remove one")
        if name and not isinstance(parse_scalar(name), str):
            raise input_error(where, f"'{name}' is a value, not a name", "start with a header row")
    return [name.lower() if name.lower().startswith("resources.") else name for name in names]
