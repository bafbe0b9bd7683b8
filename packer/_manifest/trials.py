"""Crosses parameters with explicit trials, drops what is excluded, and sizes what is left."""

import hashlib
import itertools
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from packer._manifest import sampling
from packer._manifest.resources import AUTO, MEASURABLE, Match, read_amounts
from packer._manifest.tree import YamlNode
from packer._model import Diagnostic, Resources, Trial, suggest
from packer._model.axis import Grid, Search, Setting

MAX_TRIALS = 250_000
_RESERVED = ("args", "output_dir")
_SAMPLE = 50
_PATIENCE = 20_000
"""Draws in a row that may bring nothing new before the space counts as used up."""


@dataclass
class Expansion:
    trials: list[Trial] = field(default_factory=list)
    blocks: dict[Resources, list[YamlNode]] = field(default_factory=dict)
    """The ``resources`` blocks behind each size, the one that wins last."""
    search: Search | None = None
    """With one, ``trials`` are only a sample to check."""


class Expander:
    def __init__(
        self, root: YamlNode, rows: YamlNode, problems: list[Diagnostic], warnings: list[Diagnostic]
    ) -> None:
        self.root, self.problems, self.warnings = root, problems, warnings
        self.grids = sampling.read_grids(root.get("parameters"), problems)
        self.rows = [
            (
                {name: n.value() for name, n in row.entries.items() if name != "resources"},
                row.get("resources"),
            )
            for row in rows.items
        ] or [({}, YamlNode(None, root.where))]
        self.repeats = sampling.read_grids(root.get("repeat"), problems)
        self.excludes = [Match(node) for node in root.get("exclude").items]
        self.overrides = [
            (Match(node.get("when")), node.get("resources")) for node in root.get("overrides").items
        ]
        self.matches = [*self.excludes, *(match for match, _ in self.overrides)]
        self.names = self._names(rows)
        self.amounts: dict[int, dict[str, Any]] = {}

    def _names(self, rows: YamlNode) -> list[str]:
        swept = {
            k: at for grid in self.root.get("parameters").listed() for k, at in grid.keys.items()
        }
        listed = {k: at for row in reversed(rows.items) for k, at in row.keys.items()}
        listed.pop("resources", None)
        for name, where in self.root.get("repeat").keys.items():
            if name in swept or name in listed:
                self.problems.append(
                    Diagnostic(where, f"'{name}' is repeated and swept", "keep one")
                )
            swept[name] = where
        for name, where in (swept | listed).items():
            if name in swept and name in listed:
                cause = f"'{name}' is in both parameters and trials"
                self.problems.append(Diagnostic(swept[name], cause, "keep it in one of them"))
            if not name or name in _RESERVED or name.startswith(("inputs.", "resources.", "-")):
                cause = f"'{name}' cannot name a parameter, as placeholders use it"
                self.problems.append(Diagnostic(where, cause, "rename it"))
        names = list(listed | swept)
        for match in self.matches:
            for name, where in match.node.keys.items():
                if name not in names:
                    cause = f"no parameter is named '{name}'"
                    self.problems.append(Diagnostic(where, cause, suggest(name, names)))
                    match.used = True
        return names

    def expand(self) -> Expansion:
        options = self.root.get("sampling")
        wanted = options.get("count").data
        method = options.get("method").data or "grid"
        found = Expansion()
        if not self._feasible(method, wanted):
            return found
        self._prefix, self._found = self._id_prefix(), found
        self._repeated = list(sampling.every_setting(self.repeats))
        if method == "tpe":
            seed, batch = (options.get(key).data for key in ("seed", "batch"))
            count = int(min(wanted, sampling.size_of(self.grids)))
            excluded = repr(self.root.get("exclude").data)
            found.search = Search(self.grids, count, seed or 0, batch, self.trials_of, excluded)
            wanted = min(count, _SAMPLE)
        seen: dict[str, Trial] = {}
        settings = misses = 0
        for setting in self._settings(method, wanted):
            before = len(seen)
            for trial, own in self._crossed(setting):
                if seen.setdefault(trial.id, trial) is not trial and method == "grid":
                    self._twice(trial, own)
            settings += len(seen) > before
            misses = 0 if len(seen) > before else misses + 1
            if settings == wanted or (method != "grid" and misses > _PATIENCE):
                break
        found.trials = list(seen.values())
        if not seen:
            self.problems.append(
                self.root.get("exclude").problem("no trial is left", "exclude less")
            )
        elif wanted and settings < wanted and not found.search:
            cause = f"there are only {settings} different settings"
            self.warnings.append(options.get("count").problem(cause, "all of them run"))
        for match in self.matches:
            if not match.used and not found.search:
                self.warnings.append(
                    match.node.problem("this matches no trial", "check its values")
                )
        return found

    def trials_of(self, setting: Setting) -> list[Trial]:
        return [trial for trial, _ in self._crossed(setting)]

    def _crossed(self, setting: Setting) -> Iterator[tuple[Trial, YamlNode]]:
        """Each with its row's own ``resources``."""
        for (row, own), repeat in itertools.product(self.rows, self._repeated):
            params = row | setting | repeat
            if not any([exclude(params) for exclude in self.excludes]):  # noqa: C419
                need = self._resources(params, own, self._found)
                yield Trial(_trial_id(self._prefix, params), params, need), own

    def _twice(self, trial: Trial, own: YamlNode) -> None:
        if len(self.rows) > 1 and len(self.warnings) < 10:
            cause = f"the trial {trial.describe()} is listed twice"
            self.warnings.append(own.problem(cause, "it runs once; add a seed to run it again"))

    def _feasible(self, method: str, wanted: int | None) -> bool:
        """Everything that must hold before a single setting is made."""
        faults = []
        if method == "grid":
            faults += [
                Diagnostic(
                    axis.where,
                    f"'{name}' is a distribution, and a grid cannot list its values",
                    "add `sampling: {method: random, count: 20}`, or give a list",
                )
                for grid in self.grids
                for name, axis in grid.items()
                if axis.size == math.inf
            ]
        elif wanted is None:
            options = self.root.get("sampling")
            faults.append(options.problem(f"{method} sampling needs a count", "add `count: 20`"))
        each = len(self.rows) * sampling.size_of(self.repeats)
        total = min(sampling.size_of(self.grids), wanted or math.inf) * each
        if method == "grid" and self.excludes and not faults:
            total = sampling.size_of(self.grids) * each
        if not faults and total > MAX_TRIALS:
            key = next(
                k for k in ("sampling", "parameters", "trials", "repeat") if k in self.root.entries
            )
            shown = f"{int(total):,}" if total < 10**18 else "over 10^18"
            cause = f"the sweep has {shown} trials, and the limit is {MAX_TRIALS:,}"
            fix = "draw fewer with `sampling: {method: sobol, count: 1000}`"
            faults.append(self.root.get(key).problem(cause, fix))
        self.problems += faults
        return not faults

    def _settings(self, method: str, wanted: int | None) -> Iterator[Setting]:
        grids: list[Grid] = self.grids
        size = sampling.size_of(grids)
        if method == "grid" or (wanted and size <= wanted):
            return sampling.every_setting(grids)
        drawn = sampling.draws(grids, method, int(self.root.find(["sampling", "seed"]).data or 0))
        return itertools.islice(drawn, 100 * (int(wanted or 0) + _PATIENCE))

    def _id_prefix(self) -> str:
        command = self.root.get("command")
        env = self.root.get("env").entries
        inputs = self.root.get("inputs").entries
        return json.dumps(
            [
                [item.text for item in command.items] or command.text.strip(),
                {name: node.text for name, node in env.items() if node.data is not None},
                {name: node.text or node.get("path").text for name, node in inputs.items()},
            ],
            sort_keys=True,
        )

    def _resources(self, params: Setting, own: YamlNode, found: Expansion) -> Resources:
        blocks = [block for match, block in self.overrides if match(params)]
        blocks = [self.root.get("resources"), *blocks, own]
        blocks = [block for block in blocks if block.entries or block.data == AUTO]
        merged: dict[str, Any] = {}
        for block in blocks:
            if id(block) not in self.amounts:
                self.amounts[id(block)] = read_amounts(block, self.problems)
                if block.data == AUTO:
                    self.amounts[id(block)] = dict.fromkeys(MEASURABLE, AUTO)
            merged |= self.amounts[id(block)]
        auto = frozenset(key for key, amount in merged.items() if amount == AUTO)
        given = {key: amount for key, amount in merged.items() if key not in auto}
        # Until it is measured, a time must keep the trial off no node type.
        unknown: dict[str, Any] = {"time": 0.001} if "time" in auto else {}
        resources = Resources(**given, **unknown, time_known="time" in given, auto=auto)
        found.blocks.setdefault(resources, blocks)
        return resources


def _trial_id(prefix: str, params: Setting) -> str:
    """Stored results are found by this hash: it must never change."""
    values = json.dumps({name: value.identity for name, value in params.items()}, sort_keys=True)
    return hashlib.sha256((prefix + values).encode()).hexdigest()[:12]
