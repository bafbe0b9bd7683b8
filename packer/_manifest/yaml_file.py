"""YAML with 1.2 meaning, built from PyYAML's events so that limits hold before expansion."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from packer._manifest.text import read_text, refuse
from packer._manifest.tree import YamlNode, meaning
from packer._model import Diagnostic, Location

MAX_DEPTH = 32
MAX_VALUES = 2_000_000
MAX_ALIAS_GROWTH = 8_000_000
"""Characters that aliases may add to a document; each value counts for at least ten."""

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"


def read_yaml(path: Path, problems: list[Diagnostic], named_at: Location | None = None) -> YamlNode:
    """Parse a file. Duplicate keys go to ``problems``; other faults raise InputError."""
    return parse_yaml(read_text(path, named_at), str(path), problems)


def parse_yaml(text: str, file: str, problems: list[Diagnostic]) -> YamlNode:
    try:
        return _Builder(file, yaml.parse(text, _LOADER), problems).document()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        where = Location(file, mark.line + 1, mark.column + 1) if mark else Location(file)
        if "nesting depth" in str(error.problem):
            raise refuse(where, f"nested more than {MAX_DEPTH} levels deep", "flatten it") from None
        cause = f"not valid YAML: {error.problem or error.context}"
        raise refuse(where, cause, _syntax_fix(text, error)) from None
    except yaml.YAMLError:
        odd = yaml.reader.Reader.NON_PRINTABLE.search(text)
        where = Location(file, text.count("\n", 0, odd.start() if odd else 0) + 1)
        raise refuse(where, "the line holds a control character", "remove it") from None


def _syntax_fix(text: str, error: yaml.MarkedYAMLError) -> str:
    lines = text.split("\n")
    marks = [mark for mark in (error.context_mark, error.problem_mark) if mark]
    near = "\n".join(lines[mark.line] for mark in marks if mark.line < len(lines))
    if re.search(r"^ *\t", near, re.MULTILINE):
        return "indent with spaces, not tabs"
    if "\u00a0" in near:
        return "replace the no-break spaces with plain ones"
    if re.search("escape|hex", error.problem or ""):
        return "put text with backslashes in single quotes"
    if error.context_mark and re.search("flow|quoted", error.context or ""):
        return f"close the bracket or quote that opens on line {error.context_mark.line + 1}"
    return "check the indentation, and quote a value that holds ': ' or starts with { [ * or &"


class _Builder:
    def __init__(self, file: str, events: Iterator[Any], problems: list[Diagnostic]) -> None:
        self.file, self.events, self.problems = file, events, problems
        self.anchors: dict[str, tuple[YamlNode, int, int]] = {}
        self.values = self.size = self.growth = self.deepest = 0

    def document(self) -> YamlNode:
        root = YamlNode(None, Location(self.file))
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self.node(next(self.events), 0)
                if root.data is None:
                    root = node
                elif node.data is not None:
                    raise refuse(node.where, "a second YAML document", "keep one in a file")
        return root

    def node(self, event: Any, depth: int) -> YamlNode:
        where = Location(self.file, event.start_mark.line + 1, event.start_mark.column + 1)
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event.anchor or "", where, depth)
        self.values += 1
        if self.values > MAX_VALUES:
            raise refuse(where, f"more than {MAX_VALUES:,} values", "put trials in a CSV file")
        size, deepest, self.deepest = self.size, self.deepest, 0
        self.reach(depth, where)
        self.size += 10
        tag = (event.tag or "").removeprefix(_TAG)
        if tag not in ("", "!", "str", "int", "float", "bool", "null", "seq", "map"):
            raise refuse(where, f"the YAML tag {tag} is not supported", "remove it")
        if isinstance(event, yaml.ScalarEvent):
            self.size += len(event.value)
            is_text = tag in ("str", "!") or (event.style and not tag)
            node = YamlNode(event.value if is_text else meaning(event.value), where, event.value)
            if re.search("[\0\ud800-\udfff]", event.value):
                raise refuse(where, "a NUL or a lone surrogate cannot reach a script", "remove it")
        elif isinstance(event, yaml.SequenceStartEvent):
            node = YamlNode([], where)
            while not isinstance(item := next(self.events), yaml.SequenceEndEvent):
                node.append(self.node(item, depth + 1))
        else:
            node = self.mapping(where, depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = node, self.size - size, self.deepest - depth
        self.deepest = max(self.deepest, deepest)
        return node

    def reach(self, depth: int, where: Location) -> None:
        if depth > MAX_DEPTH:
            raise refuse(where, f"nested more than {MAX_DEPTH} levels deep", "flatten it")
        self.deepest = max(self.deepest, depth)

    def alias(self, anchor: str, where: Location, depth: int) -> YamlNode:
        if anchor not in self.anchors:
            fix = f"define &{anchor} above, or quote the value"
            raise refuse(where, f"the alias *{anchor} names no finished anchor", fix)
        node, size, height = self.anchors[anchor]
        self.reach(depth + height, where)
        self.size += size
        self.growth += size
        if self.growth > MAX_ALIAS_GROWTH:
            cause = f"aliases expand past the limit of {MAX_ALIAS_GROWTH:,} characters"
            raise refuse(where, cause, "use fewer aliases inside aliases")
        return node

    def mapping(self, where: Location, depth: int) -> YamlNode:
        node = YamlNode({}, where)
        merged: list[YamlNode] = []
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            key = self.node(event, depth)
            child = self.node(next(self.events), depth)
            if isinstance(key.data, list | dict):
                fix = "quote the value if it starts with a placeholder such as {name}"
                raise refuse(key.where, "a key must be plain text", fix)
            if key.text.startswith("\u00a0"):
                raise refuse(
                    key.where, "the line is indented with no-break spaces", "use plain ones"
                )
            if key.text == "<<" and all(isinstance(n.data, dict) for n in child.listed()):
                merged += child.listed()
            elif key.text in node.entries:
                cause = f"duplicate key '{key.text}' (also on line {node.keys[key.text].line})"
                self.problems.append(key.problem(cause, "keep one of them"))
            else:
                node.put(key.text, key.where, child)
        for source in merged:
            for name, child in source.entries.items():
                if name not in node.entries:
                    node.put(name, source.keys[name], child)
        return node
