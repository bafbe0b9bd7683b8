"""Turns the rows of a CSV file into trials."""

import re
from pathlib import Path

from packer._manifest.csv_checks import DECIMAL_COMMA, check_cells
from packer._manifest.csv_table import WORD, CsvRow, CsvTable, parse_table
from packer._manifest.text import read_text
from packer._manifest.tree import YamlNode, parse_scalar
from packer._manifest.yaml_file import parse_yaml
from packer._model import Diagnostic, InputError, Location

_DECIMAL_COMMA_IN_AMOUNT = re.compile(r"(?<=\d),(?=\d{1,2}(\D|$))|(?<=^0),")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def read_trials(
    path: Path,
    named_at: Location,
    max_trials: int,
    problems: list[Diagnostic],
    warnings: list[Diagnostic],
) -> YamlNode:
    """Read a trials file into the form that an inline ``trials`` list has.

    Bad cells go to ``problems``. A file that is no table at all raises InputError.
    """
    file = str(path)
    table = parse_table(read_text(path, named_at), file, max_trials, warnings)
    is_numbered = _has_row_numbers(table)
    trials = YamlNode([], Location(file, table.header.line))
    for row in table.body:
        if row.cells == table.header.cells:
            continue  # Files that were joined repeat the header.
        where = Location(file, row.line)
        if stray := _cell_without_header(row, table.names, is_numbered):
            fix = f"name its column, or put quotes around a value that holds '{table.delimiter}'"
            problems.append(Diagnostic(where, f"the cell '{stray}' has no header", fix))
        else:
            trials.append(_read_trial(table, row, where, problems))
    check_cells(table, trials, problems, warnings)
    return trials


def _has_row_numbers(table: CsvTable) -> bool:
    """Tell whether the first column has no name and numbers the rows, as pandas and R write it."""
    first_cells = (row.cells[0] for row in (table.header, *table.body))
    return not table.names[0] and all(re.fullmatch("[0-9]*", cell) for cell in first_cells)


def _cell_without_header(row: CsvRow, names: list[str], is_numbered: bool) -> str | None:
    """Find the first filled cell in a column that has no name, other than a row number."""
    for index, cell in enumerate(row.cells):
        has_name = index < len(names) and names[index] != ""
        is_row_number = is_numbered and index == 0
        if cell and not has_name and not is_row_number:
            return cell
    return None


def _read_trial(
    table: CsvTable, row: CsvRow, where: Location, problems: list[Diagnostic]
) -> YamlNode:
    """Make a row's mapping of parameters, with the ``resources.*`` columns as one block."""
    trial = YamlNode({}, where)
    resources = YamlNode({}, where)
    for index, name in enumerate(table.names):
        text = row.cells[index] if index < len(row.cells) else ""
        at = Location(where.file, where.line, index + 1)
        if name.startswith("resources."):
            if text:
                text = _DECIMAL_COMMA_IN_AMOUNT.sub(".", text)
                amount = YamlNode(parse_scalar(text), at, text)
                resources.put(name.removeprefix("resources."), at, amount)
        elif name:
            trial.put(name, at, _read_cell(text, at, table.delimiter, problems))
    if resources.entries:
        trial.put("resources", where, resources)
    return trial


def _read_cell(text: str, where: Location, delimiter: str, problems: list[Diagnostic]) -> YamlNode:
    """Read a parameter's cell as a YAML scalar or list, allowing for a decimal comma."""
    number = DECIMAL_COMMA.fullmatch(text)
    if number and delimiter != ",":
        if _MAYBE_THOUSANDS.fullmatch(text):
            fix = f"write {number[1]}{number[2]} or {number[1]}.{number[2]}"
            problems.append(Diagnostic(where, f"'{text}' could be read as two numbers", fix))
        text = f"{number[1]}.{number[2]}"
    # A single word in brackets, such as [MASK], is text.
    if text.startswith("[") and text.endswith("]") and not WORD.fullmatch(text[1:-1]):
        try:
            listed = parse_yaml(text, where.file, [])
        except InputError:
            pass
        else:
            listed.where = where
            return listed
    return YamlNode(parse_scalar(text), where, text)
