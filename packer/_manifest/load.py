"""Reads a manifest, and reports everything that is wrong with it at once."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from packer._manifest import csv_file, schema
from packer._manifest.command import RESOURCE_PLACEHOLDERS, Command, CommandError
from packer._manifest.data import read_data
from packer._manifest.nodes import BackendSyntax, misfit_problems, node_types, read_nodes_file
from packer._manifest.objective import read_early_stopping, read_objective
from packer._manifest.resources import read_amounts
from packer._manifest.text import input_error
from packer._manifest.tree import YamlNode
from packer._manifest.trials import MAX_TRIALS, Expander, Expansion
from packer._manifest.yaml_file import read_yaml
from packer._manifest.yaml_warnings import parameter_warnings
from packer._model import (
    Diagnostic,
    Goal,
    Input,
    InputError,
    Location,
    NodeType,
    Resources,
    Sweep,
    Trial,
    suggest,
)
from packer._model.sweep import Resumable

_UNPLANNED = {
    *("command", "code", "env", "inputs", "link", "setup", "objective", "early_stopping"),
    *("retries", "max_failures", "discard"),
}
_URI = re.compile(r"[a-z][a-z0-9+]*://", re.IGNORECASE)


class FlawedManifest(InputError):
    """One that still says where its results are, and so can name a sweep that is running."""

    def __init__(self, problems: Sequence[Diagnostic], sweep: Sweep, can_plan: bool) -> None:
        super().__init__(*sorted(problems))
        self.sweep, self.can_plan = sweep, can_plan


def load(path: Path, backends: Sequence[BackendSyntax]) -> Sweep:
    """Read a manifest, with the blocks and paths of those backends. Raises InputError."""
    return _ManifestLoader(path, backends).load()


class _ManifestLoader:
    def __init__(self, path: Path, backends: Sequence[BackendSyntax]) -> None:
        self.path = path
        self.backends = backends
        self.uri_prefixes = tuple(backend.uri_prefix for backend in backends if backend.uri_prefix)
        self.sources = [path]
        self.problems: list[Diagnostic] = []
        self.warnings: list[Diagnostic] = []
        self.broken: set[str] = set()
        self.expansion = Expansion()
        self.root = read_yaml(path, self.problems)

    def load(self) -> Sweep:
        root = self.root
        if root.data is None:
            raise input_error(root.where, "the file is empty", "start with `sweeppack init`")
        for key, problem in schema.check(root):
            self.broken.add(key)
            self.problems.append(problem)
        if not isinstance(root.data, dict):
            raise InputError(*self.problems)
        self.has_data = "data" in root.entries
        self.set_aside_broken()
        self.warnings += parameter_warnings(root)
        results = self.beside(root.get("results").text or "results")
        if unset := re.search(r"\$\{?(\w+)", os.path.expandvars(root.get("results").text)):
            self.problems.append(root.get("results").problem(f"${unset[1]} is not set", "set it"))
        nodes = self.nodes()
        code = self.beside(root.get("code").text)
        if not code.is_dir():
            cause = f"the code folder {code} does not exist"
            self.problems.append(root.get("code").problem(cause, "check the path"))
        inputs = self.inputs()
        command = self.command()
        trials = self.trials(command, inputs)
        if not self.broken & {"resources", "overrides"}:
            self.check_fit(trials, nodes)
        goal = self.goal(nodes)
        links = self.links(code)
        data = read_data(root, self.beside, self.uri_prefixes, trials, self.problems)
        objective = read_objective(root, self.problems, "objective" in self.broken)
        early_stopping = read_early_stopping(root.get("early_stopping"), self.problems)
        resumable = self.resumable()
        if self.broken & {"name", "results"} or not root.get("name").text:
            raise InputError(*sorted(self.problems))
        max_failures = root.get("max_failures").data
        sweep = Sweep(
            name=root.get("name").text,
            manifest=_absolute(self.path),
            sources=tuple(_absolute(source) for source in self.sources),
            code=_absolute(code),
            results=_absolute(results) / root.get("name").text,
            command=command or "",
            trials=tuple(trials),
            nodes=tuple(nodes),
            goal=goal,
            objective=objective,
            env={k: None if n.data is None else n.text for k, n in root.get("env").entries.items()},
            inputs=inputs,
            links=links,
            setup="\n".join(line.text for line in root.get("setup").listed()) or None,
            retries=int(root.get("retries").data or 0),
            max_failures=None if max_failures is None else max(1, int(max_failures)),
            warnings=tuple(sorted(set(self.warnings))),
            locate=self.locate,
            data=data,
            search=self.expansion.search,
            early_stopping=early_stopping,
            repeat=tuple(root.get("repeat").entries),
            discard=tuple(node.text for node in root.get("discard").listed()),
            resumable=resumable,
        )
        if self.problems:
            raise FlawedManifest(self.problems, sweep, bool(trials) and not self.touches_plan())
        return sweep

    def touches_plan(self) -> bool:
        """Whether a problem may lie in anything that the planner reads."""
        keys = self.root.keys
        for where in (problem.where for problem in self.problems):
            above = [key for key in keys if keys[key].file == where.file and keys[key] <= where]
            if max(above, key=keys.__getitem__, default="") not in _UNPLANNED:
                return True
        return False

    def resumable(self) -> Resumable | None:
        block = self.root.get("resumable")
        is_on = block.data is True or isinstance(block.data, dict)
        return Resumable(**read_amounts(block, self.problems)) if is_on else None

    def set_aside_broken(self) -> None:
        """Go on without what failed the schema, and blame nothing else for its absence."""
        known = schema.manifest_schema()["properties"]
        for key in self.root.entries.keys() - known.keys():
            self.broken.update(name for name in known if f"'{name}'" in suggest(key, known))
        for key in self.broken:
            self.root.entries.pop(key, None)

    def locate(self, *path: str | Resources) -> Location:
        if path and isinstance(path[0], Resources):
            for block in reversed(self.expansion.blocks.get(path[0], [])):
                if path[1] in block.entries:
                    return block.entries[str(path[1])].where
            path = ("resources", *path[1:])
        return self.root.find(map(str, path)).where

    def beside(self, relative: str) -> Path:
        return self.path.parent / os.path.expanduser(os.path.expandvars(relative))

    def nodes(self) -> list[NodeType]:
        block: YamlNode | None = self.root.get("nodes")
        if block and isinstance(block.data, str):
            self.sources.append(self.beside(block.text))
            try:
                block = read_nodes_file(self.sources[-1], block.where, self.problems)
            except InputError as error:
                self.absorb(error)
                block = None
        if block is None or block.data is None:
            return []
        self.root.entries["nodes"] = block
        return node_types(block, self.backends, self.problems, self.warnings)

    def absorb(self, error: InputError) -> None:
        self.problems += [problem for problem in error.problems if isinstance(problem, Diagnostic)]

    def inputs(self) -> dict[str, Input]:
        found = {}
        for name, node in self.root.get("inputs").entries.items():
            written = node.text or node.get("path").text
            remote = bool(_URI.match(written)) or written.lower().startswith(self.uri_prefixes)
            path = written if remote else str(_absolute(self.beside(written)))
            found[name] = Input(path, remote, node.get("mode").data, node.get("type").data)
            if not remote and not os.path.exists(path):
                self.warnings.append(node.problem(f"{path} is not here", "a run will need it"))
        return found

    def links(self, code: Path) -> tuple[str, ...]:
        links = []
        for node in self.root.get("link").listed():
            link = PurePosixPath(node.text)
            if link.is_absolute() or ".." in link.parts or not link.parts:
                cause = f"the link '{node.text}' is not a path under the code folder"
                self.problems.append(node.problem(cause, "use `inputs` for data elsewhere"))
            elif not (code / link).exists():
                self.warnings.append(
                    node.problem(f"{code / link} is not here", "a run will need it")
                )
            links.append(link)
        return tuple(sorted({str(a) for a in links if not any(b in a.parents for b in links)}))

    def command(self) -> str | tuple[str, ...] | None:
        node = self.root.get("command")
        if node.data is not None and not (node.items or node.text.strip()):
            self.problems.append(node.problem("the command is empty", "write what a trial runs"))
        # YAML folds the lines, and the backslash that joined them would make the space a word.
        line = re.sub(r"(?<= )\\ +(?=--?[A-Za-z]|\{)", "", node.text.strip())
        return tuple(item.text for item in node.items) or line or None

    def rows(self) -> YamlNode:
        rows = self.root.get("trials")
        if not isinstance(rows.data, str):
            return rows
        self.sources.append(self.beside(rows.text))
        before = len(self.problems)
        try:
            rows = csv_file.read_trials(
                self.sources[-1], rows.where, MAX_TRIALS, self.problems, self.warnings
            )
        except InputError as error:
            self.absorb(error)
        blocks = {repr(row.get("resources").data): row.get("resources") for row in rows.items[::-1]}
        for block in blocks.values():
            if block.data is not None:
                self.problems += [problem for _, problem in schema.check(block, "resources")]
        if len(self.problems) > before:
            self.broken.add("trials")
        return rows

    def trials(self, command: str | Sequence[str] | None, inputs: Iterable[str]) -> list[Trial]:
        rows = self.rows()
        node = self.root.get("command")
        parsed = None
        try:
            parsed = Command(command) if command else None
        except CommandError as error:
            self.problems.append(node.problem(error.cause, error.fix))
        if self.broken & {"parameters", "trials", "repeat"}:
            return []
        expander = Expander(self.root, rows, self.problems, self.warnings)
        if "sampling" not in self.broken:
            self.expansion = expander.expand()
        if parsed:
            known = ["args", "output_dir", *RESOURCE_PLACEHOLDERS, *expander.names]
            known += ["shard"] * self.has_data
            known += [f"inputs.{name}" for name in inputs]
            self.problems += [node.problem(*fault) for fault in self.slot_faults(parsed, known)]
            self.warn_unused(parsed, expander.names)
        return self.expansion.trials

    def slot_faults(self, command: Command, known: list[str]) -> Iterator[tuple[str, str]]:
        trials = self.expansion.trials
        for placeholder in command.placeholders:
            name = placeholder.parameter
            builtin = (
                placeholder.is_path(self.has_data)
                or name == "args"
                or name in RESOURCE_PLACEHOLDERS
            )
            if name not in known:
                if not (name.startswith("inputs.") and "inputs" in self.broken):
                    fix = suggest(name, known, "add the parameter, or write {{ }} for braces")
                    yield f"unknown placeholder {{{placeholder.name}}} in the command", fix
            elif not builtin and not placeholder.is_options:
                if without := next((t for t in trials if name not in t.params), None):
                    cause = f"{{{name}}} has no value in the trial {without.describe()}"
                    yield cause, f"write {{--{name}}}, which is left out when there is none"
                elif placeholder.quoting == "arithmetic" and any(
                    type(t.params[name].data) is not int for t in trials
                ):
                    yield f"{{{name}}} stands in shell arithmetic", "give it whole numbers only"

    def warn_unused(self, command: Command, names: list[str]) -> None:
        used = {placeholder.parameter for placeholder in command.placeholders}
        env = " ".join(node.text for node in self.root.get("env").entries.values())
        unused = [name for name in names if name not in used and f"{{{name}}}" not in env]
        if unused and "args" not in used:
            cause = f"the command never uses {', '.join(unused[:5])}"
            fix = f"add {{--{unused[0]}}} or {{args}} if the script should get it"
            self.warnings.append(self.root.get("command").problem(cause, fix))

    def check_fit(self, trials: list[Trial], nodes: list[NodeType]) -> None:
        # What a `local:` type leaves out is detected on the machine that runs it.
        if not any(node.is_this_machine and node.cpus is None for node in nodes):
            strict = [trial for trial in trials if not trial.resources.gpu_optional]
            needy = trials if any(node.gpus for node in nodes) else strict
            self.problems += misfit_problems(needy, nodes, self.locate, bool(self.resumable()))

    def goal(self, nodes: list[NodeType]) -> Goal:
        block = self.root.get("plan")
        options = read_amounts(block, self.problems)
        if isinstance(options.get("slack"), str):
            options["slack"] = float(options["slack"].replace("%", "")) / 100
        goal = Goal(**options)
        if goal.minimize == "cost" or goal.budget is not None:
            key = "minimize" if goal.minimize == "cost" else "budget"
            for node in nodes:
                if node.price is None and not node.is_this_machine:
                    cause = f"plan.{key} needs prices, and node type '{node.name}' has none"
                    self.problems.append(block.get(key).problem(cause, "add its `price`"))
        if goal.budget is not None and all(node.price is None for node in nodes):
            cause = "no node type has a price, so the budget limits nothing"
            self.warnings.append(block.get("budget").problem(cause, "add one with a `price`"))
        return goal


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))
