"""Converts the command of a W&B sweep, so that the script gets what W&B's agent would pass."""

import re
import shlex
from collections.abc import Collection, Mapping
from typing import Any

from packer._importing.values import escape_braces
from packer._manifest.text import input_error
from packer._manifest.tree import YamlNode

_DEFAULT_COMMAND = ("${env}", "${interpreter}", "${program}", "${args}")
_PREFIXES = {
    "args": "--",
    "args_no_hyphens": "",
    "args_append_hydra": "+",
    "args_override_hydra": "++",
}
_TRUTH_VALUES = ("True", "False")


class WandbCommand:
    """Expands the macros in a sweep's ``command``, such as ``${args}``, into placeholders.

    ``names`` maps each parameter's path in the source to its name in the manifest, and ``axes``
    that name to its values. The values of ``literals`` are already spelt as JSON or Python.
    """

    def __init__(
        self,
        root: YamlNode,
        names: Mapping[tuple[str, ...], str],
        axes: Mapping[str, Any],
        literals: Collection[str],
    ) -> None:
        self._root = root
        self._axes = axes
        self._literals = literals
        self._tree: dict[str, Any] = {}
        """The parameters as the source nests them, with their names in the manifest as leaves."""
        for path, name in names.items():
            branch = self._tree
            for key in path[:-1]:
                branch = branch.setdefault(key, {})
            branch[path[-1]] = name

    def convert(self) -> str:
        """Return the command as a shell line. Raises InputError for an unknown macro."""
        items = [item.text for item in self._root.get("command").items] or _DEFAULT_COMMAND
        words = []
        if "${args_json_file}" in items:
            as_json = self._spell(self._tree, as_json=True)
            words.append(f'printf %s "{as_json}" > "$TMPDIR/args.json" &&')
        for item in items:
            if macro := re.fullmatch(r"\$\{([^{}]+)\}", item):
                words += self._expand_macro(macro[1])
            else:
                words.append(_word_with_variables(item))
        return " ".join(words)

    def _expand_macro(self, macro: str) -> list[str]:
        """Return the shell words that a macro stands for."""
        if macro in _PREFIXES:
            prefix = _PREFIXES[macro]
            return [f"{shlex.quote(prefix + key)}={self._argument(key)}" for key in self._tree]
        if macro.startswith("envvar:"):
            return [_variable(macro.removeprefix("envvar:"))]
        match macro:
            case "args_no_equals":
                return [f"--{key} {self._argument(key)}" for key in self._tree]
            case "args_no_boolean_flags":
                return [self._flag_or_option(key) for key in self._tree]
            case "args_json":
                return [f'"{self._spell(self._tree, as_json=True)}"']
            case "args_json_file":
                return ['"$TMPDIR/args.json"']
            case "env":
                return []
            case "interpreter":
                return ["python"]
            case "program":
                return [_quote(self._root.get("program").text)]
        cause = f"the macro ${{{macro}}} is unknown"
        raise input_error(self._root.get("command").where, cause, "write it out")

    def _flag_or_option(self, key: str) -> str:
        """Write a parameter of truth values as a flag, and any other as ``--key=value``."""
        if key in self._axes and all(value in _TRUTH_VALUES for value in self._values(key)):
            return f"{{--{key}}}"
        return f"--{key}={self._argument(key)}"

    def _argument(self, key: str) -> str:
        """Write a top-level parameter's placeholder, or its nested ones as a Python dictionary."""
        branch = self._tree[key]
        if isinstance(branch, dict):
            return f'"{self._spell(branch, as_json=False)}"'
        return f"{{{branch}}}"

    def _spell(self, branch: dict[str, Any] | str, *, as_json: bool) -> str:
        """Write a part of the tree as JSON or as Python prints it, for use in double quotes."""
        quote = '\\"' if as_json else "'"
        if isinstance(branch, dict):
            pairs = (
                f"{quote}{key}{quote}: {self._spell(child, as_json=as_json)}"
                for key, child in branch.items()
            )
            return "{{ " + ", ".join(pairs) + " }}"
        placeholder = f"{{{branch}}}"
        if branch in self._literals:
            return placeholder
        values = self._values(branch)
        if all(type(value) is str for value in values):
            return f"{quote}{placeholder}{quote}"
        if as_json and any(value in _TRUTH_VALUES for value in values):
            return f"$(echo {placeholder} | tr TF tf)"
        return placeholder

    def _values(self, name: str) -> list[Any]:
        """List a parameter's values. A distribution of numbers is represented by 0."""
        axis = self._axes[name]
        if isinstance(axis, dict):
            axis = axis.get("choice", [0])
        return axis if isinstance(axis, list) else [axis]


def _word_with_variables(text: str) -> str:
    """Quote a word for the shell, except for each ``${envvar:NAME}`` in it."""
    parts = re.split(r"\$\{envvar:(\w+)\}", text)
    parts[0::2] = [_quote(part) if part else "" for part in parts[0::2]]
    parts[1::2] = map(_variable, parts[1::2])
    return "".join(parts)


def _variable(name: str) -> str:
    return f'"${{{name}}}"'


def _quote(text: str) -> str:
    return escape_braces(shlex.quote(text))
