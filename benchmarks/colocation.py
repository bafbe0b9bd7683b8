"""The PyTorch example at several densities: ``python -m benchmarks.colocation``."""

import argparse
import csv
import os
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.tools import DIGITS, swept
from packer._rounds.sharing import judge
from packer._runner.gpus import given_cards


def _real_gpu() -> str | None:
    """CUDA itself is asked, so that a stand-in for nvidia-smi cannot pass for a card."""
    code = "import torch; print(torch.cuda.get_device_name())"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    return done.stdout.strip() if not done.returncode and given_cards() else None


def measure(epochs: int) -> None:
    gpu, cores = _real_gpu(), len(os.sched_getaffinity(0))
    print(f"Sharing one {gpu}" if gpu else f"No GPU: this measures sharing {cores} CPU cores only")
    print("\n| At once | Trials per hour | Over one alone |\n|---|---|---|")
    alone = None
    for density in (1, 2, 4, 8, 16):
        trials = swept(
            DIGITS,
            parameters={"seed": list(range(density)), "epochs": epochs},
            resources={"cpus": min(1, cores / density), "gpus": 1 / density if gpu else 0},
            nodes={"n": {"cpus": cores, "gpus": 1 if gpu else 0, "local": {}}},
        )
        rate = density * 3600 / max(trial["duration_s"] for trial in trials)
        alone = alone or rate
        print(f"| {density} | {rate:,.0f} | {rate / alone:.2f} |", flush=True)


def against_published(data: Path) -> None:
    """Gavel's figures for two copies of a job: the throughput that each choice of density gets."""
    print("\n| GPU | Jobs | Our choice | Always two | Always one |\n" + "|---" * 5 + "|")
    slowdowns: dict[str, list[float]] = {}
    with (data / "gavel_colocation.csv").open() as file:
        for row in csv.DictReader(file):
            if row["job_a"] == row["job_b"] and float(row["together_a"]):
                slowdown = float(row["alone_a"]) / float(row["together_a"])
                slowdowns.setdefault(row["gpu"], []).append(slowdown)
    for gpu, found in slowdowns.items():
        ours = statistics.fmean(1 if judge({2: s}, 2).density == 1 else 2 / s for s in found)
        shared = statistics.fmean(2 / slowdown for slowdown in found)
        print(f"| {gpu} | {len(found)} | {ours:.2f} | {shared:.2f} | 1.00 |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder with gavel_colocation.csv")
    parser.add_argument("--epochs", type=int, default=30)
    options = parser.parse_args()
    measure(options.epochs)
    if options.data:
        against_published(options.data)


if __name__ == "__main__":
    main()
