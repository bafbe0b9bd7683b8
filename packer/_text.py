"""Tells the encoding and the delimiter of a user's file, for the manifest and the data readers."""

import csv
import io
import json
import re
from collections import Counter

_DELIMITERS = ",;\t|"
_SAMPLE_CHARACTERS = 50_000
_SAMPLE_ROWS = 50
_LETTER_OTHER_THAN_E = re.compile(r"[^\W\deE]")


def detect_encoding(start: bytes) -> str:
    """Name the codec of a file that starts with these bytes: UTF-8, UTF-16 or UTF-32.

    A byte-order mark is optional, and four bytes are enough, so a file can be streamed. Legacy
    code pages are never guessed: they cannot be told apart, and a wrong guess would change values
    silently.
    """
    return json.detect_encoding(start)


def sniff_delimiter(text: str) -> str:
    """Find the delimiter that splits the most of the first rows alike, into the most cells.

    It is a comma if no delimiter makes a table of the text, which may be a single row.

    Neither ``csv.Sniffer`` nor CleverCSV can stand in: both misread files that spreadsheets write,
    such as those with a title, or with semicolons and decimal commas.
    """
    scores = {}
    for delimiter in _DELIMITERS:
        rows = _first_rows(text, delimiter)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            continue
        width, rows_alike = widths.most_common(1)[0]
        if len(rows) == 1 or (rows_alike > 1 and _is_table(rows)):
            # Below a header, commas that split every row alike may still be decimal commas.
            wins_ties = delimiter != "," and rows_alike > 1
            scores[delimiter] = (rows_alike, wins_ties, width)
    return max(scores, key=scores.__getitem__, default=",")


def _first_rows(text: str, delimiter: str) -> list[list[str]]:
    """Split the start of the text at this delimiter. Blank rows count only if all are blank."""
    sample = io.StringIO(text[:_SAMPLE_CHARACTERS])
    rows = list(csv.reader(sample, delimiter=delimiter, skipinitialspace=True))
    filled = [row for row in rows if any(cell.strip() for cell in row)]
    return (filled or rows)[:_SAMPLE_ROWS]


def _is_table(rows: list[list[str]]) -> bool:
    """Tell whether about half of the rows have several cells, and the first such row a name."""
    split_rows = [row for row in rows if len(row) > 1]
    return 2 * len(split_rows) >= len(rows) - 1 and any(map(_is_name, split_rows[0]))


def _is_name(cell: str) -> bool:
    """Tell whether a cell holds a letter, other than the ``e`` of a number such as 1e-3."""
    return bool(_LETTER_OTHER_THAN_E.search(cell)) or cell.strip().isalpha()
