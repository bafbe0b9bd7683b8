"""A trial: its parameters' values and its resources."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packer._model.data import Shard
from packer._model.units import count, format_size
from packer._protocol.status import ParentResult, TrialResources, is_slice
from packer._protocol.text import name_values


@dataclass(frozen=True, slots=True)
class Alone:
    """What a trial is measured to do with no neighbours. Times are seconds at speed 1."""

    time: float
    cpus: float
    """The cores that it keeps busy."""
    start_up: float = 0
    """The first part of its time, before it uses its GPU."""
    load: float = 0
    """The part of a GPU's compute that it takes after that. It is 0 if that is not known."""
    activity: tuple[float | None, ...] = (None, None, None)
    """Its GPU's utilisation, SM activity and power meanwhile."""
    node: str = ""
    """The node type on which it was measured."""
    is_timed: bool = True
    """False if no such trial has run from start to end, so that ``time`` is the declared one."""


@dataclass(frozen=True, slots=True)
class Resources:
    """What one trial needs, on each of its nodes. Sizes are bytes."""

    gpus: float = 0
    gpu_memory: int = 0
    cpus: float = 1
    memory: int = 0
    time: float = 600
    time_known: bool = True
    timeout: float | None = None
    gpu_optional: bool = False
    auto: frozenset[str] = frozenset()
    """The keys that are to be measured."""
    alone: Alone | None = None
    """What such a trial does by itself, once measured. ``time`` then allows for neighbours."""
    compute: float = 0
    """The part of a GPU that is booked for a measured slice."""
    time_at_most: float = 0
    """What a job must allow for it, where that is more than a measured ``time``."""
    nodes: int = 1
    """The nodes that it spans. With more than one, it has a job of its own."""

    @property
    def is_wide(self) -> bool:
        """Whether the trial spans several nodes."""
        return self.nodes > 1

    @property
    def is_measured(self) -> bool:
        """Whether its time, with what neighbours cost, rests on measurements."""
        return bool(self.alone and self.alone.is_timed and (self.compute or not self.is_slice))

    @property
    def share(self) -> float:
        """The part of a GPU's compute that a slice occupies, whether declared or booked."""
        return max(self.gpus, self.compute) if self.is_slice else 0

    @property
    def whole_gpus(self) -> int:
        return int(self.gpus)

    @property
    def is_slice(self) -> bool:
        """Whether the trial takes only a part of one GPU."""
        return is_slice(self.gpus, self.gpu_memory)

    @property
    def gpu_count(self) -> int:
        """The number of GPUs that the trial sees."""
        return 1 if self.is_slice else self.whole_gpus

    def unshared(self) -> "Resources":
        """Return them with a whole GPU in place of a slice, if the trial has its job to itself."""
        return replace(self, gpus=1) if self.is_wide and self.is_slice else self

    def given(self) -> TrialResources:
        """Return the part of it that the runner gets and records."""
        nodes = self.nodes if self.is_wide else None
        return TrialResources(self.gpus, self.gpu_memory, self.cpus, self.memory, self.time, nodes)

    def describe(self) -> str:
        """List the resources in words, without the time."""
        parts = []
        if self.gpus:
            parts.append(count(self.gpus, "GPU") if self.gpus >= 1 else f"{self.gpus:g} GPU")
        if self.gpu_memory:
            parts.append(f"{format_size(self.gpu_memory)} GPU memory")
        parts.append(count(self.cpus, "CPU"))
        if self.memory:
            parts.append(f"{format_size(self.memory)} memory")
        on_each = f" on each of {self.nodes} nodes" if self.is_wide else ""
        return ", ".join(parts) + on_each


@dataclass(frozen=True, slots=True)
class Value:
    """A parameter's value: what it means (``data``) and how it was typed (``text``)."""

    data: Any
    text: str
    items: tuple["Value", ...] | None = None

    @classmethod
    def of(cls, data: Any) -> "Value":
        """Make a value that was not typed, spelt as JSON unless it is text."""
        if isinstance(data, list | tuple):
            return cls.of_items(tuple(cls.of(item) for item in data))
        return cls(data, data if isinstance(data, str) else json.dumps(data, ensure_ascii=False))

    @classmethod
    def of_items(cls, items: tuple["Value", ...]) -> "Value":
        """Make a list of values, each with its own spelling."""
        text = "[" + ",".join(item.literal for item in items) + "]"
        return cls([item.data for item in items], text, items)

    def matches(self, other: "Value") -> bool:
        """Compare by meaning or by spelling. Unlike in Python, ``true`` is not 1."""
        if isinstance(self.data, bool) != isinstance(other.data, bool):
            return False
        return bool(self.data == other.data or self.text == other.text)

    @property
    def literal(self) -> str:
        """The text as a part of a list or mapping, where strings need their quotes."""
        return json.dumps(self.data, ensure_ascii=False) if self.data == self.text else self.text

    @property
    def identity(self) -> Any:
        """What a trial's id hashes. ``3.1`` and ``3.10`` differ, as they do for the script."""
        if self.items is not None:
            return [item.identity for item in self.items]
        return self.data if self.data is None or isinstance(self.data, bool) else self.text


@dataclass(frozen=True, slots=True)
class Parent:
    """A trial of an earlier stage, from whose result other trials start."""

    trial: "Trial"
    folder: Path
    stamp: str | None = None
    """Tells its result from a later one. None while it only stands in for a result."""
    remote_files: tuple[str, ...] = ()
    """Those that its folder lacks, since they stayed in a datastore."""

    @property
    def id(self) -> str:
        return self.trial.id

    @property
    def result(self) -> ParentResult:
        """The part of it that the runner gets and records."""
        return ParentResult(self.id, self.stamp or "")

    @property
    def is_of_shard(self) -> bool:
        """Whether it goes back to a shard, so that other parents have the same parameters."""
        earlier = self.trial.parent
        return bool(self.trial.shard or (earlier and earlier.is_of_shard))


@dataclass(frozen=True, slots=True)
class Trial:
    """One command with one set of parameters, and with ``data`` one shard."""

    id: str
    params: Mapping[str, Value]
    resources: Resources
    shard: Shard | None = None
    parent: Parent | None = None

    @property
    def data(self) -> dict[str, Any]:
        """The parameters' plain values, by name."""
        return {name: value.data for name, value in self.params.items()}

    @property
    def own_paths(self) -> tuple[str, ...]:
        """The placeholders for paths that it has, and not every trial has."""
        names = ("shard",) if self.shard else ()
        if self.parent and "parent" not in self.params:
            return (*names, "parent")
        return names

    def describe(self) -> str:
        """List the parameters as they were typed, as in ``lr=1e-3 seed=0``."""
        words = [describe_values(self.params)] if self.params else []
        if self.parent and self.parent.is_of_shard:
            words.append(f"parent={self.parent.id}")
        return " ".join([*words, f"shard={self.shard.number}"] if self.shard else words)


def distinct_values(trials: Iterable[Trial]) -> dict[str, list[Value]]:
    """Return the values that each parameter has in these trials."""
    found: dict[str, dict[str, Value]] = {}
    for trial in trials:
        for name, value in trial.params.items():
            found.setdefault(name, {})[value.text] = value
    return {name: list(values.values()) for name, values in found.items()}


def parameter_names(trials: Iterable[Trial]) -> list[str]:
    """Return the names of these trials' parameters, each once, in their order."""
    return list(dict.fromkeys(name for trial in trials for name in trial.params))


def texts_of(values: Mapping[str, Value]) -> dict[str, str]:
    """Return each value as it was typed, by name."""
    return {name: value.text for name, value in values.items()}


def names_a_seed(name: str) -> bool:
    """Tell whether a parameter is a random seed by its name, such as ``seed`` or ``data.seed``."""
    return re.search(r"(?i)(?:^|[\W_])(?:seed|random_state)$", name) is not None


def describe_values(values: Mapping[str, Value]) -> str:
    """List values as they were typed, as in ``lr=1e-3 seed=0``."""
    return name_values(texts_of(values))
