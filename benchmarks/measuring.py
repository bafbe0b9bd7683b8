"""What ``resources: auto`` and the sampling cost: ``python -m benchmarks.measuring``."""

import argparse
import statistics

from benchmarks.tools import start_stand_in, swept
from packer._runner.gpu.discovery import given_gpus

_HOLDS = """\
import sys, time
width = int(sys.argv[2])
held = bytearray(b"x") * (width * 25 << 20)
time.sleep(width * 0.75)
"""
_WATCHES = """\
import ctypes, os, time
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
time.sleep(30)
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


def cost_of_sampling() -> None:
    """Each trial holds a CUDA context if there is a GPU, and reads the runner's CPU time."""
    cards = given_gpus()[:1]
    trials = swept(
        _WATCHES,
        command=["python", "-S", "train.py", "{args}"],
        parameters={"n": list(range(32))},
        resources={"gpus": len(cards) / 32},
        nodes={"n": {"cpus": 32, "gpus": len(cards), "local": {}}},
    )
    share = statistics.median(trial["metrics"]["share"] for trial in trials)
    where = f"one {cards[0].model}" if cards else "no GPU"
    print(f"the runner with 32 trials and {where}: {share:.2%} of a core")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stand-in", action="store_true", help="use the tests' simulated card")
    if parser.parse_args().stand_in:
        start_stand_in()
    cost_of_sampling()
    cost_of_auto()


if __name__ == "__main__":
    main()
