"""The PyTorch example with and without early stopping: ``python -m benchmarks.stopping``."""

from typing import Any

from benchmarks.tools import DIGITS, swept

_SWEEP: dict[str, Any] = {
    "parameters": {"lr": {"loguniform": [1e-4, 0.3]}, "width": [8, 16, 32], "epochs": 100},
    "sampling": {"method": "sobol", "count": 64},
    "resources": {"gpu_memory": "1GB", "gpu_optional": True, "time": "15s"},
    "objective": {"metric": "accuracy", "goal": "maximize"},
}


def main() -> None:
    print("| Policy | Trial time | Ratio | Best accuracy | Stopped |\n" + "|---" * 5 + "|")
    full = None
    for policy in ({}, {"early_stopping": {"policy": "halving", "delay": 3}}):
        trials = swept(DIGITS, **_SWEEP, **policy)
        seconds = sum(trial["duration_s"] for trial in trials)
        full = full or seconds
        best = max(trial["metrics"]["accuracy"] for trial in trials)
        stopped = sum(trial["state"] == "stopped" for trial in trials)
        name = "halving, delay 3" if policy else "none"
        print(
            f"| {name} | {seconds:.0f} s | {seconds / full:.2f} | {best:.4f} | {stopped} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
