"""What a node gets: the runner, the code, and a description of its job."""

import glob
import hashlib
import io
import math
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from packer import _runner
from packer._backends.slurm.sbatch import memory_request
from packer._manifest import Command
from packer._model import Alone, Job, NodeType, Placement, Sweep
from packer._results import ResultFolder
from packer._results.io import write_atomically
from packer._sizing.forecast import need_of
from packer._snapshot.snapshot import Snapshot

_MAIN = """\
import sys
if sys.version_info < (3, 8):
    sys.exit("sweeppack needs Python 3.8 or newer on the node, and found " + sys.version.split()[0])
from packer._runner.main import main
main()
"""


class JobPackage:
    def __init__(
        self, sweep: Sweep, snapshot: Snapshot, folder: ResultFolder, backend: str
    ) -> None:
        self.sweep, self.snapshot, self.backend = sweep, snapshot, backend
        self.command = Command(sweep.command)
        self.archive = snapshot.write(folder.code)
        self.runner = _write_runner(folder.code)

    def spec(self, job: Job, name: str, so_far: Mapping[str, Any]) -> dict[str, Any]:
        """``so_far`` holds the keys that depend on how the sweep has gone until now."""
        sweep, node, snapshot = self.sweep, job.node, self.snapshot
        cpus, memory = node.cpus, node.memory
        if self.backend == "slurm":  # It gives a job what it asks for, not the node.
            peak = job.peak()
            cpus, memory = max(1, math.ceil(peak.cpus)), memory_request(job)
        return {
            "name": name,
            "sweep": sweep.name,
            "node": {
                "name": node.name,
                "gpus": job.gpus,
                "gpu_memory": node.gpu_memory,
                "cpus": cpus,
                "memory": memory,
                "max_per_gpu": node.max_per_gpu,
                "speed": node.speed,
                "mps": node.mps,
            },
            "code": {
                "archive": self.archive,
                "hash": snapshot.code_hash,
                "inputs_hash": snapshot.inputs_hash,
                "commit": snapshot.commit,
            },
            "links": snapshot.links,
            "inputs": {key: data.path for key, data in sweep.inputs.items()},
            "setup": sweep.setup,
            "setup_env": {k: v for k, v in sweep.env.items() if v is not None and "{" not in v},
            "objective": sweep.objective
            and {key: getattr(sweep.objective, key) for key in ("metric", "pattern", "maximize")},
            "retries": sweep.retries,
            "backend": self.backend,
            "limit": (limit := node.max_time and node.max_time - node.startup),
            "resumable": (pause := sweep.resumable)
            and {"signal": pause.signal, "notice": pause.notice_for(limit or math.inf)},
            "early_stopping": sweep.early_stopping,
            "merge": (merge := sweep.data and sweep.data.merge),
            "discard": [
                *sweep.discard,
                *([f"!/{glob.escape(merge)}"] if merge and sweep.discard else ()),
            ],
            **so_far,
            "trials": [
                describe(sweep, self.command, job.node, placed) for placed in job.placements
            ],
        }


def describe(sweep: Sweep, command: Command, node: NodeType, placed: Placement) -> dict[str, Any]:
    """A trial, as the runner gets it."""
    trial, need = placed.trial, placed.trial.resources
    return {
        "id": trial.id,
        "params": trial.data,
        "texts": {name: value.text for name, value in trial.params.items()},
        "command": command.render(trial),
        "env": {
            name: Command.render_variable(text, trial, sweep.inputs)
            for name, text in sweep.env.items()
            if text is not None
        },
        "need": need_of(trial),
        "alone": _alone_on(node, need.alone) if need.alone else None,
        "resources": {
            key: getattr(need, key) for key in ("gpus", "gpu_memory", "cpus", "memory", "time")
        },
        "shard": trial.shard and trial.shard.name,
        "gpus": placed.gpus,
        "start": placed.start_s,
        "time": node.time_of(need),
        "timeout": need.timeout,
    }


def _alone_on(node: NodeType, alone: Alone) -> dict[str, Any]:
    """Return what the runner compares a trial with. Readings hold for one node type only."""
    return {
        "time": alone.time / node.speed,
        "is_timed": alone.is_timed,
        "start_up": alone.start_up / node.speed,
        "activity": alone.activity if alone.node == node.name else (),
    }


def _write_runner(folder: Path) -> Path:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as bundle:
        bundle.writestr(zipfile.ZipInfo("__main__.py"), _MAIN)
        bundle.writestr(zipfile.ZipInfo("packer/__init__.py"), "")
        home = Path(_runner.__file__).parent
        for source in sorted(home.rglob("*.py")):
            name = source.relative_to(home.parents[1]).as_posix()
            bundle.writestr(zipfile.ZipInfo(name), source.read_bytes())
    path = folder / f"runner-{hashlib.sha256(content.getvalue()).hexdigest()[:12]}.pyz"
    if not os.path.exists(path):
        write_atomically(path, content.getvalue())
    return path
