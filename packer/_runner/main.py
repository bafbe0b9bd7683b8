"""The runner's two forms:

``python runner.pyz <results>/.sweeppack/jobs/<name>`` on a disk that the driver shares;
``python runner.pyz --relay <outbox> <inbox> <input>...`` where there is none.
"""

from __future__ import annotations

import signal
import sys
import tempfile
from pathlib import Path

from .files import Events, Fatal, read_json, remove
from .job import Job
from .node import Node


def main() -> None:
    if sys.argv[1] == "--relay":
        from .relay import relayed

        with relayed(Path(sys.argv[3]), Path(sys.argv[2]), sys.argv[4:]) as folder:
            _run(folder)
    else:
        _run(Path(sys.argv[1]).absolute())


def _run(folder: Path) -> None:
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
