"""Node types, and whether the trials fit them."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from packer._backends.azureml.vm_sizes import VM_SIZES, VmSize, vm_size
from packer._manifest import schema
from packer._manifest.resources import read_amounts
from packer._manifest.tree import YamlNode
from packer._manifest.yaml_file import read_yaml
from packer._model import BACKENDS, Diagnostic, Location, NodeType, Resources, Trial, suggest
from packer._model.nodes import azure_gaps
from packer._model.units import count

_SIZES = ("gpus", "gpu_memory", "cpus", "memory")


def read_nodes_file(path: Path, named_at: Location, problems: list[Diagnostic]) -> YamlNode | None:
    """A lab's shared file: the types themselves, or the types under a ``nodes`` key."""
    root = read_yaml(path, problems, named_at)
    if "nodes" in root.entries and set(root.entries) <= {"nodes", "version"}:
        root = root.entries["nodes"]
    faults = [problem for _, problem in schema.check(root, "nodes")]
    problems += faults
    return None if faults else root


def node_types(
    block: YamlNode, problems: list[Diagnostic], warnings: list[Diagnostic]
) -> list[NodeType]:
    types = []
    for name, node in block.entries.items():
        sizes = read_amounts(node, problems)
        backends = {b: dict(sizes.pop(b) or {}) for b in BACKENDS if b in sizes}
        if "slurm" in backends:
            slurm = node.get("slurm")
            backends["slurm"] = read_amounts(slurm, problems) | {
                key: child.text
                for key, child in slurm.entries.items()
                if type(child.data) is int and key != "time_margin"
            }
        if "azureml" in backends:
            backends["azureml"] = _azure_settings(node.get("azureml"), problems, warnings)
        if named := node.find(["azureml", "size"]).text or node.get("size").text:
            sizes.pop("size", None)
            known = _known_size(node, named, "cpus" in sizes, problems, warnings)
            sizes = {key: getattr(known, key) for key in _SIZES if known} | sizes
            if "azureml" in backends:
                backends["azureml"]["size"] = known.name if known else named
        if "azureml" in backends:
            warnings += azure_gaps(name, backends["azureml"], node.get("azureml").where)
        if "local" in backends:
            backends["local"]["given"] = tuple(sizes)
        elif "cpus" not in sizes:
            cause = f"node type '{name}' states no cpus, so they do not limit its packing"
            warnings.append(Diagnostic(block.keys[name], cause, "add `cpus`"))
        for key in ("gpus", "max_count", "max_per_gpu"):
            if key in sizes:
                sizes[key] = int(sizes[key])
        kind = NodeType(name, **sizes, backends=backends)
        if kind.max_time is not None and kind.startup >= kind.max_time:
            cause = f"the startup of '{name}' takes all of its max_time"
            problems.append(node.get("max_time").problem(cause, "raise max_time"))
        types.append(kind)
    return types


def _azure_settings(
    block: YamlNode, problems: list[Diagnostic], warnings: list[Diagnostic]
) -> dict[str, Any]:
    settings = read_amounts(block, problems)
    if "tags" in settings:
        settings["tags"] = {key: tag.text for key, tag in block.get("tags").entries.items()}
    if "download" in settings:
        download = block.get("download")
        patterns = [pattern.text for pattern in download.get("exclude").listed()]
        settings["download"] = read_amounts(download, problems) | {"exclude": patterns}
    conda = block.find(["environment", "conda_file"])
    if conda.text:
        path = os.path.abspath(Path(conda.where.file).parent / conda.text)
        settings["environment"] = settings["environment"] | {"conda_file": path}
        if not os.path.isfile(path):
            warnings.append(conda.problem(f"{path} is not here", "a run will need it"))
    return settings


def _known_size(
    node: YamlNode,
    name: str,
    described: bool,
    problems: list[Diagnostic],
    warnings: list[Diagnostic],
) -> VmSize | None:
    where = node.get("azureml").entries.get("size") or node.get("size")
    size = vm_size(name)
    if size and size.retired:
        cause = f"Azure retired {size.name} in {size.retired}"
        warnings.append(where.problem(cause, "choose a current size"))
    elif not size and not described:
        close = suggest(name, [known.name for known in VM_SIZES.values()], "check the name,")
        fix = f"{close} or state the node's gpus, gpu_memory, cpus and memory"
        problems.append(where.problem(f"sweeppack does not know the VM size {name}", fix))
    return size


def misfit_problems(
    trials: Sequence[Trial],
    nodes: Sequence[NodeType],
    locate: Callable[..., Location],
    resumable: bool,
) -> Iterator[Diagnostic]:
    """A problem for each line of the manifest that leaves trials with no node to run on."""
    sizes: dict[Resources, list[Trial]] = {}
    for trial in trials:
        sizes.setdefault(trial.resources, []).append(trial)
    lines: dict[Location, tuple[str, str, list[Trial]]] = {}
    for need, alike in sizes.items():
        size = replace(need, time=0.001) if resumable else need
        lacks = [lack for node in nodes if (lack := node.lacks(size))]
        if lacks and len(lacks) == len(nodes):
            key = lacks[0][0]
            offers = ", ".join(f"{n.name} {lack[1]}" for n, lack in zip(nodes, lacks, strict=True))
            lines.setdefault(locate(need, key), (key, offers, []))[2].extend(alike)
    for where, (key, offers, alike) in lines.items():
        need = alike[0].resources
        fix = f"lower resources.{key}, or add a larger node type"
        if key == "time":
            fix = "raise max_time, or set `resumable: true` if it continues from its checkpoint"
        elif need.gpu_count and not any(node.gpus for node in nodes):
            fix = "add a node type with GPUs, or `gpu_optional: true` to run on the CPU here"
        example = f", such as {alike[0].describe()[:80]}" if alike[0].params else ""
        cause = f"no node fits {count(len(alike), 'trial')} ({need.describe()}){example}: {offers}"
        yield Diagnostic(where, cause, fix)
