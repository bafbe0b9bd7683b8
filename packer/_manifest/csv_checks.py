"""Cells of a trials file that probably do not mean what they would be read as."""

import re
from collections.abc import Collection, Sequence

from packer._manifest.tree import YamlNode
from packer._model import Diagnostic

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|summe|gesamt", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}([,' \u00a0\u202f][0-9]{3})+(\.[0-9]+)?")
_POINT_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}(\.[0-9]{3})+")
_SHEET_ERROR = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)")


def check_cells(
    rows: Sequence[YamlNode],
    pointed: Collection[str],
    problems: list[Diagnostic],
    warnings: list[Diagnostic],
) -> None:
    """A word among numbers may be meant, as in ``gamma: scale``, so it only gets a warning.

    ``pointed`` are the cells that were typed with a point in a file that has decimal commas.
    """
    last = list(rows[-1].entries.values()) if len(rows) > 1 else []
    if last and _TOTAL.fullmatch(last[0].text) and any(cell.data is None for cell in last):
        problems.append(last[0].problem("the last row is a total, not a trial", "remove it"))
        return
    for size in (size for row in rows if pointed for size in row.get("resources").entries.values()):
        if size.text in pointed and _POINT_THOUSANDS.fullmatch(size.text.rstrip(" kKMGTiB")):
            problems.append(_grouped(size))
    for name in rows[0].entries if rows else ():
        cells = [row.get(name) for row in rows if row.get(name).text]
        words = [cell for cell in cells if isinstance(cell.data, str)]
        is_numeric = 2 * sum(type(cell.data) in (int, float) for cell in cells) >= len(cells)
        for cell in cells if pointed else words:
            grouped = cell.text in pointed and _POINT_THOUSANDS.fullmatch(cell.text)
            if grouped or (is_numeric and _THOUSANDS.fullmatch(cell.text)):
                problems.append(_grouped(cell))
            elif _SHEET_ERROR.fullmatch(cell.text):
                problems.append(cell.problem(f"{cell.text} is a spreadsheet's error", "mend it"))
        others = [cell for cell in cells if type(cell.data) is not int]
        if 0 < len(others) < len(cells) and all(_POINT_THOUSANDS.fullmatch(c.text) for c in others):
            cause = f"'{others[0].text}' is read as a fraction, among whole numbers"
            warnings.append(others[0].problem(cause, "remove the point if it marks thousands"))
        elif comma := next((c for c in words if re.fullmatch(r"-?[0-9]+,[0-9]+", c.text)), None):
            cause = f"'{comma.text}' is passed on as text"
            warnings.append(comma.problem(cause, "write it with a point if it is a number"))
        elif is_numeric and words:
            cause = f"'{words[0].text[:40]}' is text, among numbers in the column '{name}'"
            warnings.append(words[0].problem(cause, "it is passed on as it is"))


def _grouped(cell: YamlNode) -> Diagnostic:
    cause = f"'{cell.text}' seems to have a thousands separator"
    return cell.problem(cause, "write the number without it")
