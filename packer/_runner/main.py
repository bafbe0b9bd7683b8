"""``python runner.pyz <results>/.sweeppack/jobs/<name>``"""

from __future__ import annotations

import signal
import sys
import tempfile
from pathlib import Path

from .files import Events, Fatal, read_json, remove
from .job import Job
from .node import Node


def main() -> None:
    folder = Path(sys.argv[1]).absolute()
    events = Events(folder / "events.jsonl")
    scratch = Path(tempfile.mkdtemp(prefix="sp-"))
    events.emit("began")
    try:
        job = Job(Node(read_json(folder / "job.json"), folder.parents[2], scratch, events))
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, job.interrupt)
        job.run()
        events.emit("finished")
    except Fatal as error:
        events.emit("fatal", text=str(error))
        sys.exit(f"sweeppack: {error}")
    finally:
        remove(scratch)
