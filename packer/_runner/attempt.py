"""One run of one trial, from its working folder to its result."""

from __future__ import annotations

import contextlib
import datetime
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Mapping

from . import environment, metrics
from .files import remove
from .node import Node
from .tracking import Tracked
from .workspace import Workspace


class Attempt:
    def __init__(self, node: Node, trial: Mapping[str, Any], gpus: tuple[int, ...]) -> None:
        self.node, self.trial = node, trial
        self.cards = [node.cards[gpu] for gpu in gpus]
        self.space = Workspace(node.root, trial["id"])
        self.process: subprocess.Popen[bytes] | None = None
        self.stopped: str | None = None
        """Why we ended it: 'interrupted', or the cause of a failure."""
        self.stopped_at = self.started = 0.0
        self.status: dict[str, Any] = {}

    def stop(self, reason: str) -> None:
        if not self.stopped:
            self.stopped, self.stopped_at = reason, time.monotonic()
            self.signal(signal.SIGTERM)

    def signal(self, number: int) -> None:
        if self.process:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, number)

    def run(self) -> None:
        """Blocks until the trial and all that it started have ended."""
        node, space, spec = self.node, self.space, self.node.spec
        number = space.begin(node.code, spec["code"]["hash"], self.trial["params"])
        began = datetime.datetime.now(datetime.timezone.utc)
        scratch = Path(tempfile.mkdtemp(prefix="", dir=node.scratch))
        with node.ports.lease() as port:
            code = self._execute(port, scratch)
        duration = time.monotonic() - self.started
        remove(scratch)
        self.status = {
            "version": 1,
            "state": "failed" if code or self.stopped else "succeeded",
            "exit_code": code,
            "attempts": number,
            "code_hash": spec["code"]["hash"],
            "inputs_hash": spec["code"]["inputs_hash"],
            "commit": spec["code"]["commit"],
            "host": node.host,
            "gpu_model": self.cards[0].model if self.cards else None,
            "gpus": [card.device for card in self.cards],
            "job": spec["name"],
            "started_at": began.isoformat(timespec="milliseconds"),
            "duration_s": round(duration, 3),
        }
        if code or self.stopped:
            self.status["cause"] = self.stopped or "exit"

    def deliver(self) -> None:
        space = self.space
        self.node.code.strip(space.cwd)
        logs = [space.result / "stderr.log", space.result / "stdout.log"]
        logged = self.tracked.logged(space.cwd)
        found = metrics.collect(
            logs, [space.cwd, space.output], logged, self.node.spec["objective"]
        )
        self.tracked.close(self.status["state"], found)
        space.end(self.status, found)

    def _execute(self, port: int, scratch: Path) -> int:
        space = self.space
        paths = {**self.node.paths, "output_dir": str(space.output)}
        own = {
            "CUDA_VISIBLE_DEVICES": ",".join(card.device for card in self.cards),
            "MASTER_PORT": str(port),
            "PET_MASTER_PORT": str(port),
            "PWD": str(space.cwd),
            "SWEEPPACK_OUTPUT_DIR": str(space.output),
            "SWEEPPACK_TRIAL_ID": self.trial["id"],
            "TMPDIR": str(scratch),
        }
        env = environment.variables(self.node.env, self.trial, paths, own)
        self.tracked = Tracked(self.node.tracker, self.trial, env)
        argv = environment.command_line(self.trial["command"], paths)
        self.started = time.monotonic()
        with open(space.result / "stdout.log", "ab") as out, open(
            space.result / "stderr.log", "ab"
        ) as err:
            try:
                self.process = subprocess.Popen(
                    argv,
                    cwd=space.cwd,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=out,
                    stderr=err,
                    start_new_session=True,
                )
            except OSError as error:
                err.write(os.fsencode(f"sweeppack: cannot start {argv[0]}: {error.strerror}\n"))
                return 127 if isinstance(error, FileNotFoundError) else 126
        if self.stopped:
            self.signal(signal.SIGTERM)
        code = self.process.wait()
        self.signal(signal.SIGKILL)
        self.process = None
        return 128 - code if code < 0 else code
