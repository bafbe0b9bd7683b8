"""``objective`` and ``early_stopping``."""

import re

from packer._manifest.tree import YamlNode
from packer._model import Diagnostic, Objective
from packer._protocol.spec import EarlyStopping

_KEYS = {
    "median": {"interval"},
    "bandit": {"interval", "slack_factor", "slack_amount"},
    "truncation": {"interval", "percent"},
    "halving": {"factor"},
}


def read_objective(root: YamlNode, problems: list[Diagnostic], is_broken: bool) -> Objective | None:
    block = root.get("objective")
    if not block.data:
        needy = {
            "sampling": root.find(["sampling", "method"]).data == "tpe",
            "early_stopping": True,
        }
        for key in (key for key, needs in needy.items() if needs and key in root.entries):
            fix = "add `objective: {metric: accuracy, goal: maximize}`"
            problems += [root.get(key).problem(f"this {key} needs an objective", fix)] * (
                not is_broken
            )
        return None
    pattern = block.get("pattern")
    if pattern.data:
        fix = r"put one pair of brackets around the number, as in 'acc is ([0-9.]+)'"
        try:
            if (groups := re.compile(pattern.text).groups) != 1:
                problems.append(pattern.problem(f"the pattern has {groups} groups", fix))
        except (re.error, OverflowError) as error:
            problems.append(pattern.problem(f"the pattern is no regular expression: {error}", fix))
    maximize, best = block.data["goal"] == "maximize", block.get("take").data == "best"
    return Objective(block.data["metric"], maximize, pattern.data, best)


def read_early_stopping(block: YamlNode, problems: list[Diagnostic]) -> EarlyStopping | None:
    if not block.data:
        return None
    policy = block.data["policy"]
    for key in block.entries.keys() - {"policy", "delay"} - _KEYS[policy]:
        problems.append(block.get(key).problem(f"the {policy} policy has no {key}", "remove it"))
    if policy == "bandit" and len(block.entries.keys() & {"slack_factor", "slack_amount"}) != 1:
        problems.append(
            block.problem("bandit needs one slack", "give slack_factor or slack_amount")
        )
    if policy == "truncation" and "percent" not in block.entries:
        problems.append(block.problem("truncation needs a percent", "add `percent: 25`"))
    return EarlyStopping(**block.data)
