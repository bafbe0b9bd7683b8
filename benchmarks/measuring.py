"""What ``resources: auto`` and the sampling cost: ``python -m benchmarks.measuring``."""

from benchmarks.tools import swept

_HOLDS = """\
import sys, time
width = int(sys.argv[2])
held = bytearray(b"x") * (width * 25 << 20)
time.sleep(width * 0.75)
"""
_WATCHES = """\
import os, time
def used():
    fields = open(f"/proc/{os.getppid()}/stat").read().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
time.sleep(4)
before = used()
time.sleep(30)
print("share:", (used() - before) / 30)
time.sleep(2)
"""


def main() -> None:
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
    trials = swept(
        _WATCHES,
        command=["python", "-S", "train.py", "{args}"],
        parameters={"n": list(range(32))},
        nodes={"n": {"cpus": 32, "local": {}}},
    )
    print(f"the runner with 32 trials: {trials[0]['metrics']['share']:.2%} of a core")


if __name__ == "__main__":
    main()
