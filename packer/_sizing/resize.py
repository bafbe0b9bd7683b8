"""Sizes for another round, from what went wrong in the last: more memory, and truer times."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace

from packer._model import NodeType, Resources, Trial
from packer._model.units import GIB, MIB
from packer._results import Outcome

_MOST_ATTEMPTS = 12
"""Growth ends here even where no node type states its memory."""


def fitting_nodes(need: Resources, nodes: Sequence[NodeType]) -> list[NodeType]:
    """The node types that have room for such a trial, however long it takes."""
    return [node for node in nodes if not node.lacks(replace(need, time=0))]


def grown(need: Resources, outcome: Outcome, nodes: Sequence[NodeType]) -> Resources | None:
    """What to try after running out of memory. None if there is no more to give."""
    status = outcome.status
    if status.get("cause") != "out-of-memory" or status["attempts"] > _MOST_ATTEMPTS:
        return None
    had = outcome.resources
    need = replace(need, **{key: max(getattr(need, key), had[key]) for key in had if key != "time"})
    homes = fitting_nodes(need, nodes)
    if status.get("exhausted") == "gpu_memory":
        card = next((n.gpu_memory for n in nodes if n.name == status.get("node")), 0)
        return _more_gpu(need, card, homes)
    used = outcome.usage.get("memory", 0)
    wanted = tidy_size(max(2 * had.get("memory", 0), 1.5 * used if had.get("memory") else 2 * used))
    wanted = max(wanted, need.memory) if need.memory else max(wanted, GIB)
    most = max((node.memory or math.inf for node in homes), default=0)
    return replace(need, memory=int(min(wanted, most))) if most > had.get("memory", 0) else None


def _more_gpu(need: Resources, card: int, homes: Sequence[NodeType]) -> Resources | None:
    if not need.is_slice:
        larger = [node.gpu_memory for node in homes if node.gpu_memory > card]
        return replace(need, gpu_memory=min(larger)) if larger else None
    gpu_memory = max(2 * need.gpu_memory, int(2 * need.gpus * card))
    if 2 * gpu_memory > card or not gpu_memory:
        return replace(need, gpus=1, gpu_memory=card)
    return replace(need, gpu_memory=gpu_memory)


def tidy_size(size: float) -> int:
    """Rounded up to a figure that someone would write."""
    step = 16 * MIB if size <= GIB / 2 else 128 * MIB if size <= 2 * GIB else GIB // 2
    return math.ceil(size / step) * step


def paces(
    trials: Sequence[Trial], outcomes: Mapping[str, Outcome]
) -> dict[Resources | None, float]:
    """Real time over the estimate, for each declared size and (under None) for all."""
    seen: dict[Resources | None, list[float]] = {}
    for trial in trials:
        if (outcome := outcomes.get(trial.id)) and outcome.is_timed:
            pace = outcome.seconds / trial.resources.time
            seen.setdefault(trial.resources, []).append(pace)
            seen.setdefault(None, []).append(pace)
    # An estimate is lowered only as far as the slowest trial allows.
    return {
        k: 1.1 * max(statistics.fmean(found), min(max(found), 1 / 1.1)) for k, found in seen.items()
    }


def longest_segment(need: Resources, nodes: Sequence[NodeType]) -> float:
    """The most time that any job has for such a trial."""
    homes = fitting_nodes(need, nodes)
    most = max((((n.max_time or math.inf) - n.startup) * n.speed for n in homes), default=math.inf)
    return most if most == math.inf else math.floor(most * 1000) / 1000


def timed(need: Resources, seconds: float, nodes: Sequence[NodeType], digits: int = 2) -> Resources:
    """With that time rounded up to so many digits, or with the most that any job has."""
    step = 10.0 ** math.floor(math.log10(max(seconds, 1)) + 1 - digits)
    rounded = round(max(1, math.ceil(seconds / step - 1e-9)) * step, digits - 1)
    return replace(need, time=min(rounded, longest_segment(need, nodes)))
