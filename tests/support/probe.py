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


def use_gpu(megabytes, seconds, full_at=99, until_seen=False):
    """Works on the fake card, which has the power for ``full_at`` trials and divides it beyond.

    With ``until_seen`` it goes on until the runner has had a whole look, of two queries, at it.
    """
    folder = Path(os.environ["DIARY"]).with_name("bin")
    mine = folder / f"{os.getpid()}.new"
    mine.write_text(f"{os.environ['CUDA_VISIBLE_DEVICES'][-1]} {megabytes}")
    mine = mine.rename(mine.with_suffix(".app"))
    if until_seen:
        before = (folder / "queries").stat().st_size
        wait_until(lambda: (folder / "queries").stat().st_size >= before + 4)
    while seconds > 0:
        began = time.monotonic()
        time.sleep(0.05)
        seconds -= (time.monotonic() - began) * min(1, full_at / len(list(folder.glob("*.app"))))
    mine.unlink()
