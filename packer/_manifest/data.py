"""The ``data`` block."""

import glob
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from packer._manifest.tree import YamlNode
from packer._model import Diagnostic, Trial
from packer._model.data import Data
from packer._model.units import parse_size

_SPLITS = ("rows", "size", "shards", "files")


def read_data(
    root: YamlNode,
    beside: Callable[[str], Path],
    trials: Sequence[Trial],
    problems: list[Diagnostic],
) -> Data | None:
    block = root.get("data")
    if block.data is None:
        return None
    splits = [key for key in _SPLITS if key in block.entries]
    if len(splits) != 1:
        cause = f"data is split by {' and '.join(splits) or 'nothing'}"
        problems.append(block.problem(cause, "give one of rows, size, shards or files"))
        return None
    command = root.get("command")
    texts = (node.text for node in (command, *command.items, *root.get("env").entries.values()))
    if not any("{shard}" in text for text in texts):
        cause = "the command never uses {shard}, so every trial would do the same"
        problems.append(command.problem(cause, "pass {shard} as the script's input"))
    if any("shard" in trial.params for trial in trials[:1]):
        problems.append(block.problem("a parameter is named 'shard' too", "rename it"))
    for other in ("early_stopping", "repeat") + ("sampling",) * (
        root.find(["sampling", "method"]).data == "tpe"
    ):
        if other in root.entries:
            cause = f"data cannot be combined with this {other}, which ranks whole settings"
            problems.append(root.get(other).problem(cause, "remove one of them"))
    path, amount = block.get("path").text, block.get(splits[0])
    if not path.startswith("azureml:"):
        whole = os.path.abspath(beside(path))
        folder = glob.escape(os.path.abspath(beside("")))
        path = (
            whole
            if os.path.exists(whole)
            else os.path.join(folder, os.path.expanduser(os.path.expandvars(path)))
        )
    size = max(
        1, parse_size(amount.text) if splits == ["size"] and amount.data else int(amount.data)
    )
    merge = block.get("merge").data
    header, output_header = block.get("header").data is not False, block.get("output_header").data
    return Data(path, splits[0], size, merge and os.path.normpath(merge), header, output_header)
