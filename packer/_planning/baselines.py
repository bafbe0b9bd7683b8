"""What the same sweep costs without packing, at its best."""

from collections.abc import Sequence
from dataclasses import replace

from packer._model import NodeType, Trial
from packer._planning.pack import pack
from packer._planning.problem import Sweep
from packer._planning.schedule import Schedule


def baselines(
    trials: Sequence[Trial], nodes: Sequence[NodeType], measure: str
) -> dict[str, Schedule]:
    alone = [
        replace(t, resources=replace(t.resources, cpus=min(t.resources.cpus, 1e-6) or 1e-6))
        for t in trials
    ]
    sweeps = {
        "trial_per_node": Sweep(alone, [replace(node, cpus=1e-6) for node in nodes]),
        "trial_per_gpu": Sweep(trials, [replace(node, max_per_gpu=1) for node in nodes]),
    }
    return {name: s for name, sweep in sweeps.items() if (s := pack(sweep.problem(measure), 0.1))}
