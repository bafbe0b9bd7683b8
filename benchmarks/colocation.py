"""Trials an hour on one real GPU, by hand and by sweeppack: ``python -m benchmarks.colocation``."""

import argparse
import contextlib
import json
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.tools import STAND_IN, SWEEPPACK, start_stand_in, timed
from packer._results import ResultFolder
from packer._results.activity import JobActivity
from packer._runner.gpu.discovery import given_gpus
from packer._runner.gpu.mps import PIPE_VARIABLE, MpsDaemon

_SCRIPT = Path(__file__).parents[1] / "examples/gpu/train.py"
_MODELS = {"mlp": 1000, "resnet18": 150, "transformer-10m": 100, "transformer-160m": 50}
"""Each with the steps of a run that is just long enough to time it."""
_WORKLOADS = {
    "mlp": {"mlp": 32},
    "resnet18": {"resnet18": 16},
    "transformer-10m": {"transformer-10m": 12},
    "transformer-160m": {"transformer-160m": 4},
    "mix": dict.fromkeys(_MODELS, 2),
    "loses": {"loses": 12},
}
"""The trials of each model that are timed. Pilots come on top. Only the stand-in has ``loses``."""
_MOST_AT_ONCE = 16
"""One trial for each core of the machine that the workloads are sized for."""
_COMMAND = "python train.py --model {model} --steps $(cat steps-{model}) --seed {seed}"


class Bench:
    """A folder that keeps each measurement, so that a run can be continued or extended."""

    def __init__(self, folder: Path, seconds: float, stand_in: bool) -> None:
        self.folder, self._seconds, self._stand_in = folder, seconds, stand_in
        self._path = folder / "measured.json"
        self.measured: dict[str, dict[str, float]] = {}
        if self._path.exists():
            self.measured = json.loads(self._path.read_text())

    def record(self, workload: str, name: str, value: float) -> None:
        self.measured.setdefault(workload, {})[name] = value
        self._path.write_text(json.dumps(self.measured, indent=1))
        print(f"{workload}, {name}: {value:.1f}", file=sys.stderr, flush=True)

    def project(self, name: str, trials: Mapping[str, int]) -> Path:
        """Write a sweep with ``resources: auto`` and nothing else set. Seed 0 is the pilot."""
        project = self.folder / name
        project.mkdir(exist_ok=True)
        shutil.copy(STAND_IN / "train.py" if self._stand_in else _SCRIPT, project)
        for model in trials:
            (project / f"steps-{model}").write_text(str(self._steps(model, project)))
        rows = [{"model": m, "seed": seed} for m, n in trials.items() for seed in range(n + 1)]
        manifest = {"version": 1, "name": "s", "command": _COMMAND, "trials": rows}
        manifest["resources"] = "auto"
        if self._stand_in:  # Its trials only sleep, where real ones keep a core busy.
            manifest["resources"] = {"gpu_memory": "auto", "time": "auto", "cpus": 1}
            manifest["nodes"] = {"n": {"gpus": 1, "cpus": _MOST_AT_ONCE, "local": {}}}
        (project / "sweep.yaml").write_text(json.dumps(manifest))
        return project

    def _steps(self, model: str, project: Path) -> int:
        """Return the steps that make a trial alone last the benchmark's seconds, or a bit more."""
        if "steps" not in self.measured.get(model, {}):
            command = [sys.executable, str(project / "train.py"), "--model", model]
            command += ["--steps", str(_MODELS.get(model, 100))]
            output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            reports = re.findall(r"step=(\d+) .* seconds=(\S+)", output)
            (first, began), (last, ended) = reports[2], reports[-1]
            rate = (int(last) - int(first)) / (float(ended) - float(began))
            self.record(model, "steps", math.ceil(rate * (self._seconds - 2)))
        return int(self.measured[model]["steps"])

    def pilot(self, model: str) -> ResultFolder:
        """Run the model's pilot, which is also its time one at a time, and return its results."""
        project = self.project(f"pilot-{model}", {model: 0})
        results = ResultFolder(project / "results/s")
        if not results.outcomes():
            timed([*SWEEPPACK, "run"], project)
            (outcome,) = results.outcomes().values()
            self.record(model, "alone", outcome.seconds)
        return results

    def by_sweeppack(self, workload: str) -> None:
        """Time the jobs that follow the pilots, beside the forecast that the pilots gave."""
        project = self.project(workload, _WORKLOADS[workload])
        results = ResultFolder(project / "results/s")
        shutil.rmtree(results.root, ignore_errors=True)
        for model in _WORKLOADS[workload]:
            shutil.copytree(self.pilot(model).trials, results.trials, dirs_exist_ok=True)
        timed([*SWEEPPACK, "run"], project)
        plans = [json.loads(path.read_text()) for path in results.plans.glob("*.json")]
        self.record(workload, "forecast", 3600 * sum(plan["node_hours"] for plan in plans))
        self.record(workload, "ours", 3600 * sum(JobActivity(job).hours for job in results.jobs()))
        crowds = [outcome.trials_on_gpu for outcome in results.outcomes().values()]
        self.record(workload, "ours at once", max(crowds))

    def by_hand(self, workload: str, sharing: str, at_once: int) -> None:
        """Time the trials as ``xargs -P`` runs them, with the largest models first."""
        trials = _WORKLOADS[workload]
        project = self.project(workload, trials)
        seeds = range(1, max(trials.values()) + 1)
        lines = [_COMMAND.format(model=m, seed=seed) for seed in seeds for m in reversed(trials)]
        with _environment(sharing) as env, ThreadPoolExecutor(at_once) as pool:

            def run(line: str) -> None:
                subprocess.run(
                    line, shell=True, cwd=project, env=env, check=True, stdout=subprocess.DEVNULL
                )

            began = time.monotonic()
            list(pool.map(run, lines))
            self.record(workload, f"{sharing} {at_once}", time.monotonic() - began)


@contextlib.contextmanager
def _environment(sharing: str) -> Iterator[dict[str, str]]:
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    card = given_gpus()[0].uuid
    env = {**os.environ, "PATH": path, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": card}
    if sharing != "mps":
        yield env
        return
    with tempfile.TemporaryDirectory() as name:
        daemon = MpsDaemon(env, Path(name, "mps"))
        daemon.start(card)
        try:
            yield env | {PIPE_VARIABLE: str(daemon.folder)}
        finally:
            daemon.stop()


def table(measured: Mapping[str, Mapping[str, float]]) -> Iterator[str]:
    yield (
        "| Workload | Trials | One at a time | Time-sliced | MPS by hand | sweeppack "
        "| Over MPS by hand | Over time-sliced | Forecast over outcome |"
    )
    yield "|---" * 9 + "|"
    for workload, trials in _WORKLOADS.items():
        if "ours" not in (found := measured.get(workload, {})):
            continue
        total = sum(trials.values())
        alone = sum(measured[model]["alone"] * number for model, number in trials.items())
        cells = [workload, str(total), f"{3600 * total / alone:,.0f}"]
        best = {sharing: _best(found, sharing) for sharing in ("time-sliced", "mps")}
        for run in [*best.values(), (found["ours"], round(found["ours at once"]))]:
            cells.append(f"{3600 * total / run[0]:,.0f} ({run[1]})" if run else "not run")
        for run in (best["mps"], best["time-sliced"]):
            cells.append(f"{run[0] / found['ours']:.2f}" if run else "")
        yield f"| {' | '.join(cells)} | {found['forecast'] / found['ours']:.2f} |"


def _best(found: Mapping[str, float], sharing: str) -> tuple[float, int] | None:
    """Return the seconds and the trials at once of the fastest run by hand."""
    runs = [(s, int(name.split()[1])) for name, s in found.items() if name.startswith(sharing)]
    return min(runs, default=None)


def _numbers(chosen: Sequence[int] | None, trials: int) -> list[int]:
    """Return the numbers at once to try: by default, those that make 1, 2, 3, 4 or 8 waves."""
    if chosen is None:
        chosen = [math.ceil(trials / waves) for waves in (1, 2, 3, 4, 8)]
    return sorted({min(number, trials, _MOST_AT_ONCE) for number in chosen if number > 1})


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=_WORKLOADS)
    parser.add_argument("--seconds", type=float, default=30, help="of a trial alone")
    for sharing in ("--mps", "--time-sliced"):
        parser.add_argument(sharing, nargs="*", type=int, metavar="N", help="trials at once to try")
    parser.add_argument(
        "--folder", type=Path, help="keeps the measurements; those in it are reused"
    )
    parser.add_argument("--stand-in", action="store_true", help="use the tests' simulated card")
    return parser.parse_args()


def main() -> None:
    options = _options()
    if options.stand_in:
        start_stand_in()
    if not (cards := given_gpus()):
        sys.exit("There is no GPU here; --stand-in uses a simulated one.")
    workloads = options.only or [w for w in _WORKLOADS if options.stand_in or w != "loses"]
    os.environ["CUDA_VISIBLE_DEVICES"] = cards[0].device
    with tempfile.TemporaryDirectory() as name:
        folder = (options.folder or Path(name)).absolute()
        folder.mkdir(exist_ok=True)
        bench = Bench(folder, options.seconds, options.stand_in)
        for workload in workloads:
            if "ours" not in bench.measured.get(workload, {}):
                bench.by_sweeppack(workload)
            for sharing, chosen in (("mps", options.mps), ("time-sliced", options.time_sliced)):
                for at_once in _numbers(chosen, sum(_WORKLOADS[workload].values())):
                    if f"{sharing} {at_once}" not in bench.measured[workload]:
                        bench.by_hand(workload, sharing, at_once)
    print(f"Trials an hour on one {cards[0].model}, and in brackets the trials at once\n")
    print("\n".join(table(bench.measured)))


if __name__ == "__main__":
    main()
