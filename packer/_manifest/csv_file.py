"""A CSV file of trials, as spreadsheets and people write them."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from packer._manifest.csv_checks import check_cells
from packer._manifest.text import read_text, refuse
from packer._manifest.tree import YamlNode, meaning
from packer._manifest.yaml_file import parse_yaml
from packer._model import Diagnostic, InputError, Location
from packer._text import sniff_delimiter

Row = tuple[int, list[str]]
_DECIMAL_COMMA = re.compile(r"([-+]?[0-9]+),([0-9]+(?:[eE][-+]?[0-9]+)?)")
_FRACTION = re.compile(r"[-+]?(0?\.[0-9]+|[0-9]+\.[0-9]{1,2})")
_WORD = re.compile(r"[^\W\d][\w.-]*")
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}")


def read_trials(
    path: Path,
    named_at: Location,
    most: int,
    problems: list[Diagnostic],
    warnings: list[Diagnostic],
) -> YamlNode:
    """The rows, in the shape that an inline ``trials`` list has."""
    file = str(path)
    text = re.sub(r"\A```\w*(?=\n)|(?<=\n)```\s*\Z", "", read_text(path, named_at))
    if hint := re.match(r'"?sep=(.)"?\n', text):
        delimiter, text = hint[1], text[hint.end() - 1 :]
    else:
        delimiter = sniff_delimiter(text)
    rows: list[Row] = []
    for row in _rows(text, delimiter, file):
        rows.append(row)
        if len(rows) > most + 20:
            raise refuse(Location(file, row[0]), f"more than {most:,} trials", "split the sweep")
    start = _header_index(rows)
    warnings += _header_doubts(rows, start, file)
    if len(rows) < start + 2:
        raise refuse(Location(file), "the file lists no trials", "write a header, then a row each")
    header = _header(rows[start], file)
    # pandas and R write a first column of row numbers, with no name.
    is_numbered = not header[0] and all(re.fullmatch("[0-9]*", row[1][0]) for row in rows[start:])
    trials = YamlNode([], Location(file, rows[start][0]))
    for line, cells in rows[start + 1 :]:
        if cells == rows[start][1]:
            continue
        where = Location(file, line)
        nameless = (c for i, c in enumerate(cells) if i >= len(header) or not header[i])
        stray = list(filter(None, nameless))[is_numbered and bool(cells[0]) :]
        if stray:
            fix = f"name its column, or put quotes around a value that holds '{delimiter}'"
            problems.append(Diagnostic(where, f"the cell '{stray[0]}' has no header", fix))
        else:
            trials.append(_trial(header, cells, where, delimiter, problems))
    typed = {cell for _, cells in rows for cell in cells} if delimiter != "," else set()
    has_commas = any(map(_DECIMAL_COMMA.fullmatch, typed))
    pointed = {cell for cell in typed if has_commas and "." in cell}
    if any(map(_FRACTION.fullmatch, pointed)):
        line, cell = next((n, c) for n, row in rows for c in row if _DECIMAL_COMMA.fullmatch(c))
        cause = f"'{cell}' could be a number or a list, as other numbers have a decimal point"
        problems.append(
            Diagnostic(Location(file, line), cause, f"write it with a point, or as [{cell}]")
        )
    check_cells(trials.items, pointed, problems, warnings)
    return trials


def _rows(text: str, delimiter: str, file: str) -> Iterator[Row]:
    """Rows that hold something, with the line on which each starts."""
    if delimiter != "\t":
        text = re.sub(
            rf'(?<=[^\n{re.escape(delimiter)}]") +(?={re.escape(delimiter)}|\n)', "", text
        )
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            cells = [cell.strip().strip("\u200b\ufeff") for cell in cells]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        fix = 'close the quote, and write a quote inside a cell as ""'
        raise refuse(Location(file, line), f"not valid CSV ({error})", fix) from None


def _header_index(rows: list[Row]) -> int:
    """Titles and comments above a table fill one cell, and its header fills more."""
    top = [[cell for cell in cells if cell] for _, cells in rows[:10]]
    if len(top) > 2 and all(len(cells) == 1 and _WORD.fullmatch(cells[0]) for cells in top[:2]):
        return 0  # One column, perhaps with remarks beside some rows.
    for index, filled in enumerate(top):
        if len(filled) > 1 and (not filled[0].startswith("# ") or _is_commented_header(filled)):
            return index if all(isinstance(meaning(cell), str) for cell in filled) else 0
    has_title = len(top) > 2 and " " in top[0][0] and rows[1][0] > rows[0][0] + 1
    return int(has_title)


def _is_commented_header(names: list[str]) -> bool:
    """As NumPy writes it."""
    return all(_WORD.fullmatch(name.removeprefix("# ")) for name in names)


def _header_doubts(rows: list[Row], start: int, file: str) -> Iterator[Diagnostic]:
    for line, cells in rows[start : start + 1]:
        if spaced := next((cell for cell in cells if " " in cell.removeprefix("# ")), None):
            cause = f"'{spaced[:40]}' is read as a parameter's name"
            yield Diagnostic(Location(file, line), cause, "remove the line if it is a title")
        elif start and (word := rows[start - 1][1][0]).islower() and _WORD.fullmatch(word):
            cause = f"'{word}' is read as a title, and line {line} as the header"
            fix = "if it is the header, put the cells below it in quotes"
            yield Diagnostic(Location(file, rows[start - 1][0]), cause, fix)


def _header(row: Row, file: str) -> list[str]:
    line, names = row[0], [row[1][0].removeprefix("# "), *row[1][1:]]
    for column, name in enumerate(names, 1):
        where = Location(file, line, column)
        if name and name in names[: column - 1]:
            raise refuse(where, f"the column '{name}' stands twice", "rename or remove one")
        if name and not isinstance(meaning(name), str):
            raise refuse(where, f"'{name}' is a value, not a name", "start with a header row")
    return [name.lower() if name.lower().startswith("resources.") else name for name in names]


def _trial(
    header: list[str], cells: list[str], where: Location, delimiter: str, problems: list[Diagnostic]
) -> YamlNode:
    trial, resources = YamlNode({}, where), YamlNode({}, where)
    for column, name in enumerate(header):
        text = cells[column] if column < len(cells) else ""
        at = Location(where.file, where.line, column + 1)
        if name.startswith("resources."):
            if text:
                text = re.sub(r"(?<=\d),(?=\d{1,2}(\D|$))|(?<=^0),", ".", text)
                resources.put(
                    name.removeprefix("resources."), at, YamlNode(meaning(text), at, text)
                )
        elif name:
            trial.put(name, at, _cell(text, at, delimiter, problems))
    if resources.entries:
        trial.put("resources", where, resources)
    return trial


def _cell(text: str, where: Location, delimiter: str, problems: list[Diagnostic]) -> YamlNode:
    if delimiter != "," and (number := _DECIMAL_COMMA.fullmatch(text)):
        if _GROUPED.fullmatch(text):
            fix = f"write {number[1]}{number[2]} or {number[1]}.{number[2]}"
            problems.append(Diagnostic(where, f"'{text}' could be read as two numbers", fix))
        text = f"{number[1]}.{number[2]}"
    # A single word in brackets, such as [MASK], is text.
    if text.startswith("[") and text.endswith("]") and not _WORD.fullmatch(text[1:-1]):
        try:
            listed = parse_yaml(text, where.file, [])
        except InputError:
            pass
        else:
            listed.where = where
            return listed
    return YamlNode(meaning(text), where, text)
