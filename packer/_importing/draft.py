"""A manifest being written, with comments."""

import json
import math
import os
import re
import tempfile
import textwrap
from collections.abc import Collection
from pathlib import Path
from typing import Any

from packer._manifest.text import refuse
from packer._manifest.tree import YamlNode, meaning
from packer._model import Diagnostic, InputError
from packer._trials.expand import load_sweep

DEFAULT_COUNT = 20
_ORDER = (
    *("version", "name", "code", "command", "inputs", "env", "parameters", "sampling"),
    *("objective", "early_stopping", "resources", "nodes"),
)


class Verbatim(str):
    """A number or a truth value, spelt as the source spelt it."""


def plain_value(node: YamlNode) -> Any:
    if isinstance(node.data, list):
        return [plain_value(item) for item in node.items]
    if isinstance(node.data, dict):
        return {key: plain_value(child) for key, child in node.entries.items()}
    return node.data if isinstance(node.data, str) else Verbatim(node.text or "null")


def read_number(node: YamlNode, key: str, default: float | None = None) -> float:
    child = node.get(key)
    found = default if child.data is None else meaning(child.text.strip())
    if type(found) not in (int, float):
        raise refuse(child.where, f"{key} is {child.text or 'missing'}", "give it a number")
    return found  # type: ignore[return-value]


def read_log_bound(node: YamlNode, key: str, sign: int = 1) -> float:
    """A bound that the source gives as a natural logarithm."""
    power = sign * read_number(node, key)
    if abs(power) > 700:
        cause = f"{key} is an exponent here, and e to the {power:g} is out of range"
        raise refuse(node.get(key).where, cause, "give the logarithm of the bound")
    return float(f"{math.exp(power):.12g}")


def parameter_name(name: str) -> str:
    """One that no built-in placeholder has."""
    return f"{name}_" if name in ("args", "output_dir") else name


def escape_braces(text: str) -> str:
    """For a command, where braces mark placeholders. ``${VAR}`` is the shell's."""
    return re.sub(r"(\$\{\w[^{}]*\})|[{}]", lambda m: m[1] or m[0] * 2, text)


class ManifestDraft:
    def __init__(self, source: Path) -> None:
        self._source = source
        self._home = source.absolute().parent
        self.keys: dict[str, Any] = {"version": 1, "resources": {"cpus": 1, "time": "10m"}}
        self.warnings: list[Diagnostic] = []
        self._comments: dict[str, list[str]] = {}
        self.set_name(source.stem)
        self.comment(
            "resources",
            "A guess: the source does not say what a trial needs. For a GPU, add its share, such "
            "as `gpu_memory: 2GB`; or write `resources: auto` to measure.",
        )

    def set_name(self, text: str) -> None:
        if text:
            self.keys["name"] = re.sub(r"[^A-Za-z0-9_.-]+", "-", text).strip("-._")[:60] or "sweep"

    def rebase_path(self, path: str) -> str:
        """A path in the source, for a manifest that is saved in the working folder."""
        return path if self._home == Path.cwd() else os.path.normpath(self._home / path)

    def comment(self, key: str, text: str) -> None:
        self._comments.setdefault(key, []).append(text)

    def warn_not_carried(self, key: str, node: YamlNode, cause: str, fix: str) -> None:
        """Something is not carried over as it is. The comment goes above ``key``."""
        self.warnings.append(node.problem(cause, fix))
        self.comment(key, f"Not carried over: {cause}; {fix}.")

    def warn_other_keys(self, node: YamlNode, known: Collection[str], prefix: str = "") -> None:
        for key, child in node.entries.items():
            if key not in known:
                shown = f": {child.text[:60]}" if child.text else ""
                cause = f"`{prefix}{key}{shown}` has no counterpart"
                self.warn_not_carried(
                    "version", YamlNode(None, node.keys[key]), cause, "it is left out"
                )

    def text(self) -> str:
        lines = []
        for key in _ORDER:
            for comment in self._comments.get(key, ()):
                clean = "".join(c if c.isprintable() else " " for c in comment)
                lines += textwrap.wrap(clean, 98, initial_indent="# ", subsequent_indent="# ")
            value = self.keys.get(key)
            if (
                isinstance(value, dict)
                and value
                and key in ("inputs", "env", "parameters", "nodes")
            ):
                lines += [f"{key}:", *(f"  {_flow(k)}: {_flow(v)}" for k, v in value.items())]
            elif value:
                lines.append(f"{key}: {_flow(value)}")
        return self._checked("\n".join(lines) + "\n")

    def _checked(self, text: str) -> str:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "sweep.yaml")).write_text(re.sub(r"(?m)^code: .*$", "", text))
            try:
                load_sweep(path)
            except InputError as error:
                causes = (
                    f"{p.cause}; {p.fix}" for p in error.problems if isinstance(p, Diagnostic)
                )
                raise InputError(
                    *(f"{self._source}: the sweep cannot be carried over: {c}" for c in causes)
                ) from None
        return text


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(k)}: {_flow(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    is_word = isinstance(value, str) and re.fullmatch(r"[A-Za-z_0-9][\w./-]*", value, re.ASCII)
    if isinstance(value, Verbatim) or (is_word and isinstance(meaning(value), str)):
        return str(value)
    return json.dumps(value, ensure_ascii=not str(value).isprintable())
