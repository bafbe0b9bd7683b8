"""What ``resources: auto`` and the sampling cost: ``python -m benchmarks.measuring``."""

import argparse
import json
import statistics
import subprocess

from benchmarks.tools import SWEEPPACK, finished_sweep, start_stand_in, swept
from packer._runner.gpu.discovery import given_gpus

_HOLDS = """\
import sys, time
width = int(sys.argv[2])
held = bytearray(b"x") * (width * 25 << 20)
time.sleep(width * 0.75)
"""
_COMPUTES = """\
import time
while time.process_time() < 5:
    pass
"""
_WATCHES = """\
import ctypes, os, sys, time
if "FAKE_GPU_SOCKET" in os.environ:
    from fake_cuda import Context
    context = Context()
elif os.environ["CUDA_VISIBLE_DEVICES"]:
    cuda = ctypes.CDLL("libcuda.so.1")
    assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0) == 0
def used():
    fields = open(f"/proc/{os.getppid()}/stat").read().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
time.sleep(4)
before = used()
for step in range(30):
    time.sleep(1)
    if sys.argv[2] == "1":
        print(f"step {step} loss {1 / (step + 1):.4f} accuracy {step / 30:.4f}", flush=True)
print("share:", (used() - before) / 30)
time.sleep(2)
"""


def cost_of_auto() -> None:
    widths = [1, 2, 3, 4]
    common = {
        "command": ["python", "-S", "train.py", "{args}"],
        "parameters": {"width": widths, "seed": list(range(50))},
        "nodes": {"n": {"cpus": 16, "memory": "640MB", "local": {}}},
    }
    auto = swept(_HOLDS, resources="auto", **common)
    # Exact: the most that any trial of the width was seen to use, with no margin.
    peaks = sorted(trial["usage"]["memory"] for trial in auto)[49::50]
    overrides = [
        {"when": {"width": w}, "resources": {"memory": f"{peak}B", "time": f"{w * 0.75}s"}}
        for w, peak in zip(widths, peaks, strict=True)
    ]
    exact = swept(_HOLDS, resources={"cpus": 0.25}, overrides=overrides, **common)
    ratio = auto[0]["sweep_hours"] / exact[0]["sweep_hours"]
    again = sum(trial["attempts"] > 1 for trial in auto)
    print(f"auto: {len(auto)} trials, {again} run twice, {ratio:.2f} times the exact node-hours")


def cost_of_sampling(prints: bool) -> None:
    """Each trial holds a CUDA context if there is a GPU, and reads the runner's CPU time."""
    cards = given_gpus()[:1]
    trials = swept(
        _WATCHES,
        command=["python", "-S", "train.py", "{args}"],
        parameters={"prints": [int(prints)], "n": list(range(32))},
        resources={"gpus": len(cards) / 32},
        nodes={"n": {"cpus": 32, "gpus": len(cards), "local": {}}},
    )
    share = statistics.median(trial["metrics"]["share"] for trial in trials)
    where = f"one {cards[0].model}" if cards else "no GPU"
    kind = "printing" if prints else "silent"
    print(f"the runner with 32 {kind} trials and {where}: {share:.2%} of a core")


def truth_of_saving() -> None:
    """Set the saving that ``status`` reports beside a run that really gives each trial the node."""
    statuses = []
    for cpus in (1, 8):
        with finished_sweep(
            _COMPUTES,
            parameters={"n": list(range(8))},
            resources={"cpus": cpus},
            nodes={"n": {"cpus": 8, "local": {}}},
        ) as folder:
            printed = subprocess.check_output([*SWEEPPACK, "status", "--json"], cwd=folder)
            statuses.append(json.loads(printed))
    packed, alone = statuses
    reported = packed["saving"]["over_trial_per_node"]
    measured = alone["node_hours_used"] / packed["node_hours_used"]
    print(f"the saving of 8 CPU-bound trials: {reported:.2f} reported, {measured:.2f} measured")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stand-in", action="store_true", help="use the tests' simulated card")
    if parser.parse_args().stand_in:
        start_stand_in()
    cost_of_sampling(prints=False)
    cost_of_sampling(prints=True)
    cost_of_auto()
    truth_of_saving()


if __name__ == "__main__":
    main()
