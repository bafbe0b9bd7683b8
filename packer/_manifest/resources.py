"""``resources`` blocks, and the matches that ``exclude`` and ``overrides`` use."""

from collections.abc import Mapping
from typing import Any

from packer._manifest.tree import YamlNode
from packer._model import Diagnostic, Value
from packer._model.units import parse_size, parse_time

AUTO = "auto"
MEASURABLE = ("gpu_memory", "cpus", "memory", "time")
_SIZES = ("gpu_memory", "memory", "max_size")
_TIMES = ("time", "timeout", "startup", "max_time", "deadline", "time_margin", "sync", "notice")
_MAY_BE_ZERO = ("startup", "time_margin")
_MOST_SECONDS = 10 * 365 * 86400
_MOST_BYTES = 1 << 50


def read_amounts(block: YamlNode, problems: list[Diagnostic]) -> dict[str, Any]:
    """A block that has passed the schema, with sizes in bytes and times in seconds."""
    amounts = {}
    for key, node in block.entries.items():
        amount = node.data
        if amount == AUTO:
            amounts[key] = AUTO
            continue
        try:
            if key in _SIZES:
                amount = parse_size(node.text) if node.data else 0
            elif key in _TIMES:
                amount = parse_time(node.text) if node.data else 0
        except ValueError:
            problems.append(node.problem(f"{key} has too many digits", "use a larger unit"))
            continue
        if key in _TIMES and key not in _MAY_BE_ZERO and amount < 0.001:
            problems.append(node.problem(f"{key} is {node.text}", "write a time above zero"))
        elif key in _TIMES and amount > _MOST_SECONDS:
            problems.append(node.problem(f"{key} is more than ten years", "check its unit"))
        elif key in _SIZES and amount > _MOST_BYTES:
            problems.append(node.problem(f"{key} is more than 1024TB", "check its unit"))
        else:
            amounts[key] = amount
    return amounts


class Match:
    """Parameter values to look for. A list matches any of its items, or the list itself."""

    def __init__(self, node: YamlNode) -> None:
        self.node = node
        self.wanted = {
            name: [child.value(), *(item.value() for item in child.items)]
            for name, child in node.entries.items()
        }
        self.used = False

    def __call__(self, setting: Mapping[str, Value]) -> bool:
        found = all(
            name in setting and any(_same(setting[name], value) for value in values)
            for name, values in self.wanted.items()
        )
        self.used |= found
        return found


def _same(one: Value, other: Value) -> bool:
    if isinstance(one.data, bool) != isinstance(other.data, bool):
        return False
    return bool(one.data == other.data or one.text == other.text)
