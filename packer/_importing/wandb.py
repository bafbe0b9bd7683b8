"""Converts a Weights & Biases sweep to a manifest."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from packer._importing.draft import DEFAULT_COUNT, ManifestDraft
from packer._importing.values import (
    Verbatim,
    parameter_name,
    plain_value,
    read_log_bound,
    read_number,
)
from packer._importing.wandb_command import WandbCommand
from packer._manifest.text import input_error
from packer._manifest.tree import YamlNode

_KNOWN = (
    *("program", "command", "method", "metric", "parameters", "early_terminate", "run_cap"),
    *("name", "description", "project", "entity"),
)
_BOUNDED_DISTRIBUTIONS = {
    "uniform": "uniform",
    "int_uniform": "randint",
    "log_uniform_values": "loguniform",
    "inv_log_uniform_values": "loguniform",
}


def convert(root: YamlNode, draft: ManifestDraft) -> None:
    """Fill in the draft from the sweep's configuration. Raises InputError."""
    draft.set_name(root.get("name").text)
    if description := root.get("description").text:
        draft.comment("name", description)
    method = root.get("method").text
    if method == "bayes":
        method = "tpe"
    _check_convertible(root, method)
    draft.warn_other_keys(root, _KNOWN)
    _convert_parameters_and_command(root, method, draft)
    draft.keys["env"] = {
        f"WANDB_{key.upper()}": root.get(key).text
        for key in ("project", "entity")
        if root.get(key).text
    }
    cause = "no W&B agent fills in wandb.config, and wandb.log is not read"
    fix = "the script has to take its arguments, and to print the metric"
    draft.warn_not_carried("command", root, cause, fix)
    _convert_sampling(root, method, draft)
    metric = root.get("metric")
    if name := metric.get("name").text:
        draft.keys["objective"] = {"metric": name, "goal": metric.get("goal").text or "minimize"}
        draft.warn_other_keys(metric, ("name", "goal"), "metric.")
    _convert_early_stopping(root.get("early_terminate"), draft)
    note = "With no `nodes`, trials run on this machine. Add a cluster's node types here."
    draft.comment("nodes", note)


def _check_convertible(root: YamlNode, method: str) -> None:
    """Raise InputError unless the sweep has a known method, and names what to run."""
    method_at = root.get("method").where
    command = root.get("command")
    if method not in ("grid", "random", "tpe"):
        raise input_error(method_at, f"the method is '{method}'", "use grid, random or bayes")
    if command.text and command.data is not None:
        raise input_error(
            command.where, "W&B takes a command as a list", "give each word as an item"
        )
    if method == "tpe" and not root.find(["metric", "name"]).text:
        raise input_error(method_at, "bayes needs a metric", "add `metric: {name: ...}`")
    if not root.get("program").text and not command.items:
        cause = "the sweep names no program or command"
        if "job" in root.entries:
            cause += f", only the W&B Launch job {root.get('job').text}"
        raise input_error(root.where, cause, "add `program: train.py` with the script that it runs")


def _convert_parameters_and_command(root: YamlNode, method: str, draft: ManifestDraft) -> None:
    """Set ``parameters``, with dotted names for nested ones, and the command that passes them."""
    as_json = any(item.text.startswith("${args_json") for item in root.get("command").items)
    names = {}
    axes = {}
    literals = set()
    for path, node in _leaves(root.get("parameters"), ()):
        name = parameter_name(".".join(path))
        names[path] = name
        spell: Callable[[Any], str] | None = None
        # Inside a mapping, a value is a literal. Plain texts get their quotes from the command.
        if (as_json or len(path) > 1) and not _is_of_one_kind(node):
            spell = json.dumps if as_json else repr
            literals.add(name)
        axes[name] = _convert_axis(node, method, spell)
    draft.keys["parameters"] = axes
    draft.keys["command"] = WandbCommand(root, names, axes, literals).convert()


def _convert_sampling(root: YamlNode, method: str, draft: ManifestDraft) -> None:
    """Set ``sampling``: its method and the number of trials."""
    sampling: dict[str, Any] = {"method": method}
    if "run_cap" in root.entries:
        sampling["count"] = read_number(root, "run_cap", DEFAULT_COUNT)
    elif method != "grid":
        sampling["count"] = DEFAULT_COUNT
        draft.comment("sampling", "A guess: with no run_cap, W&B goes on until it is stopped.")
    if method == "tpe":
        draft.comment("sampling", "TPE stands in for W&B's Bayesian search.")
    draft.keys["sampling"] = sampling


def _leaves(block: YamlNode, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], YamlNode]]:
    """Yield each parameter that holds no further parameters, after its path of names."""
    for name, node in block.entries.items():
        if "parameters" in node.entries:
            yield from _leaves(node.get("parameters"), (*path, name))
        else:
            yield (*path, name), node


def _is_of_one_kind(node: YamlNode) -> bool:
    """Tell whether the values are all numbers, all truth values, or all texts without escapes."""
    given = [node.get("value")] if "value" in node.entries else node.get("values").items
    values = [item.data for item in given]
    kinds = {type(value) for value in values}
    is_text = kinds == {str} and all(re.fullmatch(r"[\w ./:,+=-]*", value) for value in values)
    return is_text or kinds <= {int, float} or kinds == {bool}


def _convert_value(node: YamlNode, spell: Callable[[Any], str] | None) -> Any:
    """Spell a value with ``spell``, or else as W&B's agent does, which passes ``str(value)``."""
    if spell:
        return spell(node.data)
    if isinstance(node.data, bool):
        return Verbatim(node.data)
    if node.data is None or isinstance(node.data, list | dict):
        return str(node.data)
    return plain_value(node)


def _convert_axis(node: YamlNode, method: str, spell: Callable[[Any], str] | None) -> Any:
    """Convert a parameter to one value, a list of values or a distribution."""
    if "value" in node.entries:
        return _convert_value(node.get("value"), spell)
    if "values" in node.entries:
        values = [_convert_value(item, spell) for item in node.get("values").items]
        if "probabilities" in node.entries and method != "grid":
            return {"choice": values, "weights": plain_value(node.get("probabilities"))}
        return values
    return _convert_distribution(node, method)


def _convert_distribution(node: YamlNode, method: str) -> Any:
    """Convert a distribution. In a grid, one with a step becomes the list of its values."""
    kind = node.get("distribution").text
    if not kind and "min" in node.entries and "max" in node.entries:
        are_whole = all(type(node.get(key).data) is int for key in ("min", "max"))
        kind = "int_uniform" if are_whole else "uniform"
    base = kind.removeprefix("q_")
    step = {"q": read_number(node, "q", 1)} if base != kind else {}
    if base in ("normal", "log_normal"):
        numbers = [read_number(node, "mu", 0), read_number(node, "sigma", 1)]
        return {base.replace("_", ""): numbers, **step}
    if base == "beta":
        return {"beta": [read_number(node, "a", 1), read_number(node, "b", 1)], **step}
    if base == "log_uniform":
        return {"loguniform": [read_log_bound(node, "min"), read_log_bound(node, "max")], **step}
    if base == "inv_log_uniform":
        bounds = [read_log_bound(node, "max", -1), read_log_bound(node, "min", -1)]
        return {"loguniform": bounds, **step}
    if base not in _BOUNDED_DISTRIBUTIONS:
        cause = f"the distribution '{kind}' is unknown" if kind else "the parameter has no values"
        raise input_error(node.where, cause, "give value, values, or min and max")
    low = read_number(node, "min")
    high = read_number(node, "max")
    if step and method == "grid":
        count = int((high - low) / step["q"] + 1e-9) + 1
        if count < 10**5:
            return [round(low + index * step["q"], 12) for index in range(count)]
    return {_BOUNDED_DISTRIBUTIONS[base]: [low, high], **step}


def _convert_early_stopping(node: YamlNode, draft: ManifestDraft) -> None:
    """Set ``early_stopping`` to successive halving, if the sweep uses Hyperband."""
    if not node.entries:
        return
    if node.get("type").text != "hyperband" or "objective" not in draft.keys:
        cause = f"early_terminate ({json.dumps(node.data)}) is not Hyperband on a named metric"
        draft.warn_not_carried("early_stopping", node, cause, "it is left out")
        return
    factor = read_number(node, "eta", 3)
    delay = read_number(node, "min_iter", 0)
    if not delay:
        delay = read_number(node, "max_iter") / factor ** read_number(node, "s", 1)
    draft.keys["early_stopping"] = {
        "policy": "halving",
        "delay": max(1, int(delay)),
        "factor": factor,
    }
    draft.warn_other_keys(node, ("type", "eta", "min_iter", "max_iter", "s"), "early_terminate.")
