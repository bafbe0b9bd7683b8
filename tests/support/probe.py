"""A trial that writes down what it saw, outside the result folder."""

import json
import os
import sys
import time
from pathlib import Path


def note(kind):
    entry = {
        "kind": kind,
        "time": time.time(),
        "id": os.environ["SWEEPPACK_TRIAL_ID"],
        "pid": os.getpid(),
        "argv": sys.argv[1:],
        "env": dict(os.environ),
    }
    path = Path(os.environ["DIARY"], f"{time.time_ns()}-{os.getpid()}")
    path.write_text(json.dumps(entry))
    path.rename(f"{path}.json")


def wait_until(condition):
    deadline = time.time() + 240
    while not condition():
        if time.time() > deadline:
            sys.exit("waited in vain")
        time.sleep(0.05)


def meet(count):
    """Return once ``count`` trials have started, which proves that they overlap."""
    wait_until(lambda: len(list(Path(os.environ["DIARY"]).glob("*.json"))) >= count)


def gate(name="open"):
    wait_until(Path(os.environ["DIARY"], name).exists)
