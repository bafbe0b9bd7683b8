"""Reads how trials are ranked and stopped: ``objective`` and ``early_stopping``."""

import re

from packer._manifest.tree import YamlNode
from packer._model import Diagnostic, Objective
from packer._protocol.spec import EarlyStopping

_POLICY_KEYS = {
    "median": {"interval"},
    "bandit": {"interval", "slack_factor", "slack_amount"},
    "truncation": {"interval", "percent"},
    "halving": {"factor"},
}


def read_objective(root: YamlNode, problems: list[Diagnostic]) -> Objective | None:
    """Read ``objective``, or report the keys that need one if there is none."""
    block = root.get("objective")
    if not block.data:
        fix = "add `objective: {metric: accuracy, goal: maximize}`"
        if root.find(["sampling", "method"]).data == "tpe":
            problems.append(root.get("sampling").problem("this sampling needs an objective", fix))
        if "early_stopping" in root.entries:
            cause = "this early_stopping needs an objective"
            problems.append(root.get("early_stopping").problem(cause, fix))
        return None
    pattern = block.get("pattern")
    if pattern.data:
        _check_pattern(pattern, problems)
    return Objective(
        metric=block.get("metric").data,
        maximize=block.get("goal").data == "maximize",
        pattern=pattern.data,
        best=block.get("take").data == "best",
    )


def _check_pattern(pattern: YamlNode, problems: list[Diagnostic]) -> None:
    """Report a pattern that is not a regular expression with one group."""
    fix = r"put one pair of brackets around the number, as in 'acc is ([0-9.]+)'"
    try:
        groups = re.compile(pattern.text).groups
    except (re.error, OverflowError) as error:
        problems.append(pattern.problem(f"the pattern is no regular expression: {error}", fix))
        return
    if groups != 1:
        problems.append(pattern.problem(f"the pattern has {groups} groups", fix))


def read_early_stopping(block: YamlNode, problems: list[Diagnostic]) -> EarlyStopping | None:
    """Read the block, and report the keys that its policy lacks or does not take."""
    if not block.data:
        return None
    policy = block.data["policy"]
    for key in block.entries.keys() - {"policy", "delay"} - _POLICY_KEYS[policy]:
        problems.append(block.get(key).problem(f"the {policy} policy has no {key}", "remove it"))
    if policy == "bandit" and len(block.entries.keys() & {"slack_factor", "slack_amount"}) != 1:
        problems.append(
            block.problem("bandit needs one slack", "give slack_factor or slack_amount")
        )
    if policy == "truncation" and "percent" not in block.entries:
        problems.append(block.problem("truncation needs a percent", "add `percent: 25`"))
    return EarlyStopping(**block.data)
