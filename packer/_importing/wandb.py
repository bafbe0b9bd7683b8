"""A Weights & Biases sweep."""

import json
import re
import shlex
from collections.abc import Callable, Iterator
from typing import Any

from packer._importing.draft import (
    DEFAULT_COUNT,
    ManifestDraft,
    Verbatim,
    escape_braces,
    parameter_name,
    plain_value,
    read_log_bound,
    read_number,
)
from packer._manifest.text import refuse
from packer._manifest.tree import YamlNode

_KNOWN = (
    *("program", "command", "method", "metric", "parameters", "early_terminate", "run_cap"),
    *("name", "description", "project", "entity"),
)
_DEFAULT_COMMAND = ("${env}", "${interpreter}", "${program}", "${args}")
_PREFIXES = {
    "args": "--",
    "args_no_hyphens": "",
    "args_append_hydra": "+",
    "args_override_hydra": "++",
}


def convert(root: YamlNode, draft: ManifestDraft) -> None:
    draft.set_name(root.get("name").text)
    if description := root.get("description").text:
        draft.comment("name", description)
    method = {"bayes": "tpe"}.get(name := root.get("method").text, name)
    if method not in ("grid", "random", "tpe"):
        raise refuse(
            root.get("method").where, f"the method is '{name}'", "use grid, random or bayes"
        )
    if (command := root.get("command")).text and command.data is not None:
        raise refuse(command.where, "W&B takes a command as a list", "give each word as an item")
    if method == "tpe" and not root.get("metric").get("name").text:
        raise refuse(root.get("method").where, "bayes needs a metric", "add `metric: {name: ...}`")
    if not root.get("program").text and not command.items:
        cause = "the sweep names no program or command"
        cause += f", only the W&B Launch job {root.get('job').text}" * ("job" in root.entries)
        raise refuse(root.where, cause, "add `program: train.py` with the script that it runs")
    draft.warn_other_keys(root, _KNOWN)
    leaves = dict(_leaves(root.get("parameters"), ()))
    as_json = any(item.text.startswith("${args_json") for item in command.items)
    # Inside a mapping, a value is a literal. Texts of one kind get their quotes from the command.
    spelt = {
        path: json.dumps if as_json else repr
        for path, node in leaves.items()
        if (as_json or len(path) > 1) and not _is_of_one_kind(node)
    }
    draft.keys["parameters"] = {
        _name(path): _axis(node, method, spelt.get(path)) for path, node in leaves.items()
    }
    draft.keys["command"] = _command(root, list(leaves), set(map(_name, spelt)), draft)
    draft.keys["env"] = {
        f"WANDB_{key.upper()}": root.get(key).text
        for key in ("project", "entity")
        if root.get(key).text
    }
    draft.warn_not_carried(
        "command",
        root,
        "no W&B agent fills in wandb.config, and wandb.log is not read",
        "the script has to take its arguments, and to print the metric",
    )
    draft.keys["sampling"] = {"method": method}
    if "run_cap" in root.entries or method != "grid":
        draft.keys["sampling"]["count"] = read_number(root, "run_cap", DEFAULT_COUNT)
    if "run_cap" not in root.entries and method != "grid":
        draft.comment("sampling", "A guess: with no run_cap, W&B goes on until it is stopped.")
    if method == "tpe":
        draft.comment("sampling", "TPE stands in for W&B's Bayesian search.")
    if metric := root.get("metric").get("name").text:
        goal = root.find(["metric", "goal"]).text or "minimize"
        draft.keys["objective"] = {"metric": metric, "goal": goal}
        draft.warn_other_keys(root.get("metric"), ("name", "goal"), "metric.")
    _early_stopping(root.get("early_terminate"), draft)
    draft.comment(
        "nodes", "With no `nodes`, trials run on this machine. Add a cluster's node types here."
    )


def _leaves(block: YamlNode, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], YamlNode]]:
    for name, node in block.entries.items():
        if "parameters" in node.entries:
            yield from _leaves(node.get("parameters"), (*path, name))
        else:
            yield (*path, name), node


def _name(path: tuple[str, ...]) -> str:
    return parameter_name(".".join(path))


def _is_of_one_kind(node: YamlNode) -> bool:
    """All numbers, all truth values, or all texts that need no escapes."""
    given = [node.get("value")] if "value" in node.entries else node.get("values").items
    values = [item.data for item in given]
    kinds = {type(value) for value in values}
    is_text = kinds == {str} and all(re.fullmatch(r"[\w ./:,+=-]*", value) for value in values)
    return is_text or kinds <= {int, float} or kinds == {bool}


def _as_python(node: YamlNode, spell: Callable[[Any], str] | None) -> Any:
    """W&B's agent passes ``str(value)``."""
    if spell:
        return spell(node.data)
    if isinstance(node.data, bool):
        return Verbatim(node.data)
    if node.data is None or isinstance(node.data, list | dict):
        return str(node.data)
    return plain_value(node)


def _axis(node: YamlNode, method: str, spell: Callable[[Any], str] | None) -> Any:
    kind, has = node.get("distribution").text, node.entries
    if "value" in has:
        return _as_python(has["value"], spell)
    if "values" in has:
        values = [_as_python(item, spell) for item in has["values"].items]
        if "probabilities" in has and method != "grid":
            return {"choice": values, "weights": plain_value(has["probabilities"])}
        return values
    if not kind and "min" in has and "max" in has:
        kind = (
            "int_uniform" if {type(has[key].data) for key in ("min", "max")} == {int} else "uniform"
        )
    base = kind.removeprefix("q_")
    step = {"q": read_number(node, "q", 1)} if base != kind else {}
    if base in ("normal", "log_normal"):
        return {
            base.replace("_", ""): [read_number(node, "mu", 0), read_number(node, "sigma", 1)],
            **step,
        }
    if base == "beta":
        return {"beta": [read_number(node, "a", 1), read_number(node, "b", 1)], **step}
    if base == "log_uniform":
        return {"loguniform": [read_log_bound(node, "min"), read_log_bound(node, "max")], **step}
    if base == "inv_log_uniform":
        return {
            "loguniform": [read_log_bound(node, "max", -1), read_log_bound(node, "min", -1)],
            **step,
        }
    names = {"uniform": "uniform", "int_uniform": "randint"}
    names |= dict.fromkeys(("log_uniform_values", "inv_log_uniform_values"), "loguniform")
    if base not in names:
        cause = f"the distribution '{kind}' is unknown" if kind else "the parameter has no values"
        raise refuse(node.where, cause, "give value, values, or min and max")
    low, high = read_number(node, "min"), read_number(node, "max")
    if step and method == "grid" and (count := int((high - low) / step["q"] + 1e-9) + 1) < 10**5:
        return [round(low + index * step["q"], 12) for index in range(count)]
    return {names[base]: [low, high], **step}


def _command(
    root: YamlNode, paths: list[tuple[str, ...]], literals: set[str], draft: ManifestDraft
) -> str:
    """The values of ``literals`` are spelt already."""
    tree: dict[str, Any] = {}
    for path in paths:
        branch = tree
        for name in path[:-1]:
            branch = branch.setdefault(name, {})
        branch[path[-1]] = _name(path)
    values = draft.keys["parameters"]

    def listed(name: str) -> list[Any]:
        axis = values[name].get("choice", [0]) if isinstance(values[name], dict) else values[name]
        return axis if isinstance(axis, list) else [axis]

    def spelt(branch: Any, as_json: bool) -> str:
        """A mapping as JSON or as Python prints it, for use inside double quotes."""
        quote = '\\"' if as_json else "'"
        if isinstance(branch, dict):
            pairs = (
                f"{quote}{key}{quote}: {spelt(child, as_json)}" for key, child in branch.items()
            )
            return "{{ " + ", ".join(pairs) + " }}"
        if branch in literals:
            return f"{{{branch}}}"
        if all(type(value) is str for value in listed(branch)):
            return f"{quote}{{{branch}}}{quote}"
        if as_json and any(value in ("True", "False") for value in listed(branch)):
            return f"$(echo {{{branch}}} | tr TF tf)"
        return f"{{{branch}}}"

    def value_of(name: str) -> str:
        return (
            f'"{spelt(tree[name], False)}"' if isinstance(tree[name], dict) else f"{{{tree[name]}}}"
        )

    def macro(name: str) -> list[str]:
        if name in _PREFIXES:
            return [f"{shlex.quote(_PREFIXES[name] + key)}={value_of(key)}" for key in tree]
        if name == "args_no_equals":
            return [f"--{key} {value_of(key)}" for key in tree]
        if name == "args_no_boolean_flags":
            flags = {
                k for k in tree if k in values and all(v in ("True", "False") for v in listed(k))
            }
            return [f"{{--{key}}}" if key in flags else f"--{key}={value_of(key)}" for key in tree]
        if name == "args_json":
            return [f'"{spelt(tree, True)}"']
        if name == "args_json_file":
            before.append(f'printf %s "{spelt(tree, True)}" > "$TMPDIR/args.json" &&')
            return ['"$TMPDIR/args.json"']
        if name.startswith("envvar:"):
            return [f'"${{{name.removeprefix("envvar:")}}}"']
        known = {"env": [], "interpreter": ["python"], "program": [_word(root.get("program").text)]}
        if name not in known:
            raise refuse(
                root.get("command").where, f"the macro ${{{name}}} is unknown", "write it out"
            )
        return known[name]

    before: list[str] = []
    words = []
    for text in [item.text for item in root.get("command").items] or _DEFAULT_COMMAND:
        if named := re.fullmatch(r"\$\{([^{}]+)\}", text):
            words += macro(named[1])
        else:
            parts = re.split(r"\$\{(envvar:\w+)\}", text)
            words.append(
                "".join(macro(p)[0] if n % 2 else _word(p) for n, p in enumerate(parts) if p)
            )
    return " ".join(before + words)


def _word(text: str) -> str:
    return escape_braces(shlex.quote(text))


def _early_stopping(node: YamlNode, draft: ManifestDraft) -> None:
    if not node.entries:
        return
    if node.get("type").text != "hyperband" or "objective" not in draft.keys:
        cause = f"early_terminate ({json.dumps(node.data)}) is not Hyperband on a named metric"
        draft.warn_not_carried("early_stopping", node, cause, "it is left out")
        return
    factor = read_number(node, "eta", 3)
    first = read_number(node, "min_iter", 0) or read_number(
        node, "max_iter"
    ) / factor ** read_number(node, "s", 1)
    draft.keys["early_stopping"] = {
        "policy": "halving",
        "delay": max(1, int(first)),
        "factor": factor,
    }
    draft.warn_other_keys(node, ("type", "eta", "min_iter", "max_iter", "s"), "early_terminate.")
