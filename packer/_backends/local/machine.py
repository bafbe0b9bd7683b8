"""The node types that a profile may use; for the local one, what this machine has."""

import contextlib
import os
from dataclasses import replace
from pathlib import Path

import psutil

from packer._model import Diagnostic, InputError, NodeType, Sweep
from packer._runner.gpu.discovery import given_gpus


def nodes_for(sweep: Sweep, backend: str | None) -> list[NodeType]:
    nodes = [node for node in sweep.nodes if backend is None or backend in node.backends]
    if not nodes and backend not in (None, "local"):
        cause = f"no node type has the `{backend}:` block that this profile needs"
        fix = "add one under `nodes`, beside the type's gpus, gpu_memory, cpus and memory"
        raise InputError(Diagnostic(sweep.locate("nodes"), cause, fix))
    nodes = nodes or [NodeType("this-machine", backends={"local": {"given": ()}})]
    return [_detected(node, backend) if "local" in node.backends else node for node in nodes]


def _detected(node: NodeType, backend: str | None) -> NodeType:
    given = node.backends["local"]["given"]
    elsewhere = len(node.backends) > 1
    if elsewhere and backend != "local":
        return node
    # A type that states its CPUs describes the machine, and has no GPU unless it says so.
    cards = given_gpus() if "gpus" in given or "cpus" not in given else []
    gpus = node.gpus if "gpus" in given else len(cards)
    smallest = min((card.total or 0 for card in cards[:gpus]), default=0)
    return replace(
        node,
        gpus=gpus,
        gpu_memory=node.gpu_memory or smallest,
        cpus=node.cpus or _cpus(),
        memory=node.memory or (None if "cpus" in given else _memory()),
        # Two jobs on one machine would be handed the same GPUs.
        max_count=1 if gpus or (node.max_count is None) else node.max_count,
    )


def _cpus() -> float:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _numbers("cpu.max") or _numbers("cpu/cpu.cfs_quota_us") + _numbers(
        "cpu/cpu.cfs_period_us"
    )
    return min(cpus, max(1, quota[0] / quota[1])) if len(quota) == 2 and quota[0] > 0 else cpus


def _memory() -> int:
    limits = _numbers("memory.max") + _numbers("memory/memory.limit_in_bytes")
    return min([int(psutil.virtual_memory().total), *limits])


def _numbers(name: str) -> list[int]:
    """A container's limit, or nothing where there is none."""
    with contextlib.suppress(OSError, ValueError):
        return [int(word) for word in Path("/sys/fs/cgroup", name).read_text().split()]
    return []
