"""One run of one trial, from its working folder to its result."""

from __future__ import annotations

import datetime
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Mapping

from packer._runner import environment
from packer._runner.dispatch import Need
from packer._runner.files import STATE, remove
from packer._runner.metrics import parse
from packer._runner.metrics.mlflow.runs import MlflowAttempt
from packer._runner.monitor import memory
from packer._runner.monitor.failure_cause import sign_in
from packer._runner.monitor.usage import UsageMeter
from packer._runner.node import Node
from packer._runner.process.tree import ProcessEnd, ProcessTree, catches, signal_tree
from packer._runner.trial_folder import TrialFolder

RESTART = "restart"
"""The reason for stopping a trial that is to run again in this job, through no fault of its own."""


class Attempt:
    def __init__(
        self, node: Node, trial: Mapping[str, Any], gpus: tuple[int, ...], uses_mps: bool
    ) -> None:
        self.node, self.trial, self.uses_mps = node, trial, uses_mps
        self.client_pids: set[int] = set()
        """Its processes that have been seen as clients of the MPS server."""
        self.holds_place = True
        """Whether the dispatcher still counts its resources as taken."""
        self._top_pid: int | None = None
        self.cards = [node.cards[gpu] for gpu in gpus]
        self.space = TrialFolder(node.root, trial["id"])
        self.process: subprocess.Popen[bytes] | None = None
        self.stopped: str | None = None
        """Why we ended it: 'interrupted', 'early', ``RESTART``, or the cause of a failure."""
        self.stopped_at = self.started = 0.0
        self.status: dict[str, Any] = {}
        self.meter = UsageMeter()
        self.greedy = self.is_over = False
        self.is_excused = False
        """Whether it does not count, and the trial runs again at no cost to its retries."""
        self.sign: str | None = None
        self.detail = ""

    def stop(self, reason: str, how: int = signal.SIGTERM) -> None:
        if not self.stopped and not self.is_over:
            self.stopped, self.stopped_at = reason, time.monotonic()
            self.signal(how)

    def signal(self, number: int) -> None:
        """Signal its processes, after ending the GPU work of those that are MPS clients."""
        process = self.process
        if process is None or not number:
            return
        if self.uses_mps:
            pids = ProcessTree().tree(process.pid)
            if self.stopped == "interrupted" and self.node.spec["resumable"]:
                # A handler needs the GPU to write its checkpoint. No process catches KILL.
                pids = [pid for pid in pids if not catches(pid, number)]
            self.node.sharing.before_signal(pids)
        signal_tree(process.pid, number)

    def has_had_process(self, pid: int) -> bool:
        return pid == self._top_pid or pid in self.client_pids or pid in self.meter.pids

    def logs_show_gpu_error(self) -> bool:
        return sign_in(self.space.logs) == "device"

    def run(self) -> None:
        """Blocks until the trial and all that it started have ended."""
        node, space, spec = self.node, self.space, self.node.spec
        number = space.begin(
            node.code, spec["code"]["hash"], self.trial["params"], bool(spec["resumable"])
        )
        began = datetime.datetime.now(datetime.timezone.utc)
        scratch = Path(tempfile.mkdtemp(prefix="", dir=node.scratch))
        kills = node.oom_kills
        with node.ports.lease() as port, node.cores.lease(self.trial["need"]["cpus"]) as cores:
            ended = self._execute(port, cores, scratch)
        code, duration = ended.code, time.monotonic() - self.started
        remove(scratch)
        self.status = {
            "version": 1,
            "state": "failed" if code or self.stopped else "succeeded",
            "exit_code": code,
            "attempts": number,
            "code_hash": space.code_hash,
            "inputs_hash": spec["code"]["inputs_hash"],
            "commit": spec["code"]["commit"],
            "host": node.host,
            "gpu_model": self.cards[0].model if self.cards else None,
            "gpus": [card.device for card in self.cards],
            "job": spec["name"],
            "started_at": began.isoformat(timespec="milliseconds"),
            "duration_s": round(duration, 3),
            "node": spec["node"]["name"],
            "speed": spec["node"]["speed"],
            "resources": self.trial["resources"],
            "usage": self.meter.summary(duration, ended),
        }
        if self.client_pids:
            self.status["gpu_sharing"] = "mps"
        elif Need(**self.trial["need"]).is_slice or (spec["measuring"] and len(self.cards) == 1):
            self.status["gpu_sharing"] = "time-sliced"
        if space.continues:
            self.status["continued"] = True
        if self.stopped == "early":
            self.status.update(state="stopped", detail=self.detail)
        elif code or self.stopped:
            self._explain(code == 128 + signal.SIGKILL and memory.oom_kills() > kills)
        elif (due := spec["merge"]) and not space.has_made(due):
            self.status.update(state="failed", cause="exit", detail=f"it wrote no {due}")

    def _explain(self, killed_for_memory: bool) -> None:
        if killed_for_memory or self.stopped == "out-of-memory":
            self.sign = "memory"
        elif not self.stopped:
            self.sign = sign_in(self.space.logs)
        if self.sign == "gpu_memory" and not self.cards:
            self.sign = "memory"
        self.status["cause"] = "exit" if self.stopped in (None, RESTART) else self.stopped
        if self.sign in ("memory", "gpu_memory"):
            self.status.update(cause="out-of-memory", exhausted=self.sign)

    def prepare_restart(self) -> None:
        """Say in its log why it runs again, and decide which files the next attempt finds."""
        with open(self.space.result / "stderr.log", "a") as log:
            log.write(f"\nsweeppack: this trial runs again, because {self.detail}\n")
        # Only a script that continues from its files must find them. Another may trip over them.
        if not self.node.spec["resumable"] and not self.space.continues:
            self.space.start_over()

    def deliver(self) -> None:
        space = self.space
        self.node.code.strip(space.cwd)
        logged = self.tracked.logged(space.cwd, self.node.code.folder)
        objective = self.node.objective
        folders = filter(os.path.isdir, (space.cwd, space.output))
        curves = parse.collect(space.streams, list(filter(os.listdir, folders)), logged, objective)
        found = {name: curve.last for name, curve in curves.items()}
        varied = {name: curve for name, curve in curves.items() if curve.count > 1}
        if ranges := {n: [c.lowest, c.highest] for n, c in varied.items() if c.lowest <= c.highest}:
            self.status["ranges"] = ranges
        self.tracked.close(self.status["state"], found)
        history = {
            "series": {name: curve.points() for name, curve in varied.items()},
            "samples": self.meter.samples if len(self.meter.samples) > 2 else [],
        }
        if self.status["state"] == "succeeded":
            space.discard(self.node.spec["discard"])
        space.end(self.status, found, history if any(history.values()) else None)

    def _execute(self, port: int, cores: list[int], scratch: Path) -> ProcessEnd:
        space = self.space
        paths = {**self.node.paths, "output_dir": str(space.output)}
        if self.trial["shard"]:
            paths["shard"] = str(self.node.root / STATE / "shards" / self.trial["shard"])
        own = {
            "CUDA_VISIBLE_DEVICES": ",".join(card.device for card in self.cards),
            "MASTER_PORT": str(port),
            "PET_MASTER_PORT": str(port),
            "PWD": str(space.cwd),
            "SWEEPPACK_OUTPUT_DIR": str(space.output),
            "SWEEPPACK_TRIAL_ID": self.trial["id"],
            "TMPDIR": str(scratch),
        }
        if self.uses_mps:
            own.update(self.node.sharing.variables(Need(**self.trial["need"]), self.cards))
        env = environment.variables(self.node.env, self.trial, paths, own)
        self.tracked = MlflowAttempt(self.node.tracker, self.trial, env)
        argv = environment.command_line(self.trial["command"], paths)
        self.started = time.monotonic()
        with open(space.result / "stdout.log", "ab") as out, open(
            space.result / "stderr.log", "ab"
        ) as err:
            try:
                process = self.node.nursery.start(
                    self.trial["id"],
                    argv,
                    cores,
                    cwd=space.cwd,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=out,
                    stderr=err,
                )
            except OSError as error:
                err.write(os.fsencode(f"sweeppack: cannot start {argv[0]}: {error.strerror}\n"))
                return ProcessEnd(127 if isinstance(error, FileNotFoundError) else 126)
        self.process, self._top_pid = process, process.pid
        if self.stopped:
            self.signal(signal.SIGTERM)
        ended = self.node.nursery.wait(process)
        self.process, self.is_over = None, True
        return ended
