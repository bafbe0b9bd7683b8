"""Runs a command and says what it took."""

import contextlib
import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from packer._protocol.codec import to_json
from packer._results import ResultFolder
from packer._results.activity import JobActivity

SWEEPPACK = (sys.executable, "-m", "packer")
DIGITS = (Path(__file__).parents[1] / "examples/digits/train.py").read_text()
STAND_IN = Path(__file__).parents[1] / "tests/support/gpu"


class Cost(NamedTuple):
    """What a command took."""

    seconds: float
    cpu_seconds: float
    megabytes: float
    """The peak of its largest process."""


def timed(command: Sequence[str | Path], folder: Path, code: int = 0) -> Cost:
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    log = folder / "benchmark.log"
    began = time.perf_counter()
    with log.open("w") as file:
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=file, stderr=file)
    _, status, used = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != code:
        sys.exit(f"{command} exited with {process.returncode}:\n{log.read_text()[-2000:]}")
    return Cost(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)


def start_stand_in(cards: int = 1) -> None:
    """Lead this process, and those that it starts, to the tests' simulated cards, of 80 GB."""
    sys.path.insert(0, str(STAND_IN.parents[1]))
    importlib.import_module("support.gpu.install").install(os.environ, [{"total": 81920}] * cards)
    os.environ["PYTHONPATH"] = str(STAND_IN)


@contextlib.contextmanager
def finished_sweep(script: str, **manifest: Any) -> Iterator[Path]:
    """Run a sweep of ``train.py`` on this machine, and yield its temporary project folder."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "train.py").write_text(script)
        whole = {"version": 1, "name": "s", "command": "python train.py {args}", **manifest}
        (folder / "sweep.yaml").write_text(json.dumps(whole))
        timed([*SWEEPPACK, "run"], folder)
        yield folder


def swept(script: str, **manifest: Any) -> list[dict[str, Any]]:
    """Run a sweep as ``finished_sweep`` does, and return each trial's status with its metrics."""
    with finished_sweep(script, **manifest) as folder:
        results = ResultFolder(folder / "results/s")
        hours = sum(JobActivity(job).hours for job in results.jobs())
        outcomes = results.outcomes().values()
        return [{**to_json(o.status), "metrics": o.metrics, "sweep_hours": hours} for o in outcomes]
