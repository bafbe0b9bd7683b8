"""A parsed document that remembers where each value stands and how it was typed."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from packer._model import Diagnostic, Location, Value

_INTEGER = re.compile(r"[-+]?[0-9]{1,300}")
_OTHER_BASE = re.compile(r"0o[0-7]{1,100}|0x[0-9a-fA-F]{1,100}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}


def parse_scalar(text: str) -> Any:
    """Parse an unquoted scalar by YAML 1.2's core schema. What JSON cannot hold stays text."""
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _OTHER_BASE.fullmatch(text):
        return int(text, 0)
    if _FLOAT.fullmatch(text) and math.isfinite(float(text)):
        return float(text)
    return text


@dataclass(slots=True)
class YamlNode:
    """A scalar, list or mapping, and where it stands. ``data`` is its plain form."""

    data: Any
    where: Location
    text: str = ""
    """A scalar as it was typed, without its quotes."""
    items: list["YamlNode"] = field(default_factory=list)
    entries: dict[str, "YamlNode"] = field(default_factory=dict)
    keys: dict[str, Location] = field(default_factory=dict)
    """Where each key of a mapping stands."""

    def put(self, key: str, where: Location, child: "YamlNode") -> None:
        """Add an entry to a mapping. ``where`` is the place of its key."""
        self.data[key] = child.data
        self.entries[key] = child
        self.keys[key] = where

    def append(self, child: "YamlNode") -> None:
        """Add an item to a list."""
        self.data.append(child.data)
        self.items.append(child)

    def get(self, key: str) -> "YamlNode":
        """Return the entry, or else an empty node that stands where this one does."""
        return self.entries.get(key) or YamlNode(None, self.where)

    def find(self, path: Iterable[str | int]) -> "YamlNode":
        """Follow a path of keys and list indexes, as ``get`` follows one key."""
        node = self
        for step in path:
            node = node.items[step] if isinstance(step, int) else node.get(step)
        return node

    def listed(self) -> list["YamlNode"]:
        """Return the items of a key that takes one thing or a list of them."""
        if isinstance(self.data, list):
            return self.items
        return [] if self.data is None else [self]

    def problem(self, cause: str, fix: str) -> Diagnostic:
        """Make a diagnostic that points at this node."""
        return Diagnostic(self.where, cause, fix)

    def value(self) -> Value:
        """Convert this node to a parameter's value, which keeps its spelling."""
        if isinstance(self.data, list):
            return Value.of_items(tuple(item.value() for item in self.items))
        if isinstance(self.data, dict):
            pairs = (
                f"{json.dumps(key, ensure_ascii=False)}:{child.value().literal}"
                for key, child in self.entries.items()
            )
            return Value(self.data, "{" + ",".join(pairs) + "}")
        return Value(self.data, self.text)
