"""One run of one trial, from its working folder to its result."""

from __future__ import annotations

import datetime
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from packer._protocol.spec import TrialSpec
from packer._protocol.status import TrialHistory, TrialStatus
from packer._runner import environment
from packer._runner.dispatch import Need
from packer._runner.files import remove
from packer._runner.metrics import parse
from packer._runner.metrics.mlflow.runs import MlflowAttempt
from packer._runner.monitor import memory
from packer._runner.monitor.failure_cause import error_in
from packer._runner.monitor.usage import UsageMeter
from packer._runner.node import Node
from packer._runner.process.launcher import ProcessEnd
from packer._runner.process.procfs import catches
from packer._runner.process.tree import ProcessTree, signal_tree
from packer._runner.trial_folder import TrialFolder

RESTART = "restart"
"""The reason for stopping a trial that is to run again in this job, through no fault of its own."""


class Attempt:
    def __init__(
        self, node: Node, trial: TrialSpec, gpu_indexes: tuple[int, ...], uses_mps: bool
    ) -> None:
        self.node, self.trial, self.uses_mps = node, trial, uses_mps
        self.client_pids: set[int] = set()
        """Its processes that have been seen as clients of the MPS server."""
        self.holds_resources = True
        """Whether the dispatcher still counts its resources as taken."""
        self._top_pid: int | None = None
        self.gpus = [node.gpus[index] for index in gpu_indexes]
        self.folder = TrialFolder(node.sweep, trial.id)
        self._number = 0
        self.process: subprocess.Popen[bytes] | None = None
        self.stopped: str | None = None
        """Why we ended it: 'interrupted', 'early', ``RESTART``, or the cause of a failure."""
        self.stopped_at = self.started = 0.0
        self.status = self._blank_status()
        self.meter = UsageMeter()
        self.is_preferred_for_oom_kill = self.is_over = False
        self.gets_free_restart = False
        """Whether it does not count, and the trial runs again at no cost to its retries."""
        self.log_error: str | None = None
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
            if self.stopped == "interrupted" and self.node.spec.checkpoint:
                # A handler needs the GPU to write its checkpoint. No process catches KILL.
                pids = [pid for pid in pids if not catches(pid, number)]
            self.node.sharing.before_signal(pids)
        signal_tree(process.pid, number)

    def has_had_process(self, pid: int) -> bool:
        return pid == self._top_pid or pid in self.client_pids or pid in self.meter.pids

    def logs_show_gpu_error(self) -> bool:
        return error_in(self.folder.logs) == "device"

    def run(self) -> None:
        """Blocks until the trial and all that it started have ended."""
        node, folder, spec = self.node, self.folder, self.node.spec
        self._number = folder.begin(
            node.code, spec.code.hash, self.trial.params, bool(spec.checkpoint)
        )
        began = datetime.datetime.now(datetime.timezone.utc)
        scratch = Path(tempfile.mkdtemp(prefix="", dir=node.scratch))
        kills = node.oom_kills
        with node.ports.lease() as port, node.cores.lease(self.trial.resources.cpus) as cores:
            ended = self._execute(port, cores, scratch)
        code, duration = ended.code, time.monotonic() - self.started
        remove(scratch)
        status = self.status = self._blank_status()
        status.exit_code = code
        status.started_at = began.isoformat(timespec="milliseconds")
        status.duration_s = round(duration, 3)
        status.usage = self.meter.summary(duration, ended)
        if self.client_pids:
            status.gpu_sharing = "mps"
        elif self.trial.resources.is_slice or (spec.runs_pilots and len(self.gpus) == 1):
            status.gpu_sharing = "time-sliced"
        if folder.continues:
            status.continued = True
        if self.stopped == "early":
            status.state, status.detail = "stopped", self.detail
        elif code or self.stopped:
            self._explain(code == 128 + signal.SIGKILL and memory.oom_kills() > kills)
        elif spec.merge and not folder.has_made(spec.merge):
            status.cause, status.detail = "exit", f"it wrote no {spec.merge}"
        else:
            status.state = "succeeded"

    def _blank_status(self) -> TrialStatus:
        """Return a failed status with all that is known before the trial's process starts."""
        spec = self.node.spec
        return TrialStatus(
            state="failed",
            exit_code=None,
            attempts=self._number,
            code_hash=self.folder.code_hash,
            inputs_hash=spec.code.inputs_hash,
            commit=spec.code.commit,
            host=self.node.host,
            gpu_model=self.gpus[0].model if self.gpus else None,
            gpus=[gpu.device for gpu in self.gpus],
            job=spec.name,
            node=spec.node.name,
            speed=spec.node.speed,
            resources=self.trial.resources,
        )

    def deliver_runner_error(self, error: Exception) -> None:
        """Record the trial as failed through a fault of the runner's own, and keep its files."""
        if not self.status.started_at:
            self.status = self._blank_status()
        self.status.state, self.status.cause = "failed", "runner-error"
        self.status.detail = f"a bug in sweeppack, whose traceback is in the job's log: {error!r}"
        self.node.code.strip(self.folder.cwd)
        self.folder.discard(())
        self.folder.end(self.status, {}, TrialHistory())

    def _explain(self, killed_for_memory: bool) -> None:
        if killed_for_memory or self.stopped == "out-of-memory":
            self.log_error = "memory"
        elif not self.stopped:
            self.log_error = error_in(self.folder.logs)
        if self.log_error == "gpu_memory" and not self.gpus:
            self.log_error = "memory"
        self.status.cause = "timeout" if self.stopped == "timeout" else "exit"
        if self.log_error == "memory":
            self.status.cause, self.status.exhausted = "out-of-memory", "memory"
        elif self.log_error == "gpu_memory":
            self.status.cause, self.status.exhausted = "out-of-memory", "gpu_memory"

    def prepare_restart(self) -> None:
        """Say in its log why it runs again, and decide which files the next attempt finds."""
        with open(self.folder.stderr, "a") as log:
            log.write(f"\nsweeppack: this trial runs again, because {self.detail}\n")
        # Only a script that continues from its files must find them. Another may trip over them.
        if not self.node.spec.checkpoint and not self.folder.continues:
            self.folder.start_over()

    def deliver(self) -> None:
        folder = self.folder
        self.node.code.strip(folder.cwd)
        logged = self.mlflow.logged(folder.cwd, self.node.code.folder)
        objective = self.node.objective
        folders = filter(os.path.isdir, (folder.cwd, folder.output))
        curves = parse.collect(folder.streams, list(filter(os.listdir, folders)), logged, objective)
        found = {name: curve.last for name, curve in curves.items()}
        varied = {name: curve for name, curve in curves.items() if curve.count > 1}
        if ranges := {n: [c.lowest, c.highest] for n, c in varied.items() if c.lowest <= c.highest}:
            self.status.ranges = ranges
        self.mlflow.close(self.status.state, found)
        history = TrialHistory(
            series={name: [list(p) for p in curve.points()] for name, curve in varied.items()},
            samples=self.meter.samples if len(self.meter.samples) > 2 else [],
        )
        if self.status.state == "succeeded":
            folder.discard(self.node.spec.discard)
        folder.end(self.status, found, history)

    def _execute(self, port: int, cores: list[int], scratch: Path) -> ProcessEnd:
        folder = self.folder
        paths = {**self.node.paths, "output_dir": str(folder.output)}
        if self.trial.shard:
            paths["shard"] = str(self.node.sweep.shards / self.trial.shard)
        own = {
            "CUDA_VISIBLE_DEVICES": ",".join(gpu.device for gpu in self.gpus),
            "MASTER_PORT": str(port),
            "PET_MASTER_PORT": str(port),
            "PWD": str(folder.cwd),
            "SWEEPPACK_OUTPUT_DIR": str(folder.output),
            "SWEEPPACK_TRIAL_ID": self.trial.id,
            "TMPDIR": str(scratch),
        }
        if self.uses_mps:
            own.update(
                self.node.sharing.variables(
                    Need.of(self.trial.resources, self.trial.compute), self.gpus
                )
            )
        env = environment.variables(self.node.env, self.trial, paths, own)
        self.mlflow = MlflowAttempt(self.node.mlflow_job, self.trial, env)
        argv = environment.command_line(self.trial.command, paths)
        self.started = time.monotonic()
        with open(folder.stdout, "ab") as out, open(folder.stderr, "ab") as err:
            try:
                process = self.node.launcher.start(
                    self.trial.id,
                    argv,
                    cores,
                    cwd=folder.cwd,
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
        ended = self.node.launcher.wait(process)
        self.process, self.is_over = None, True
        return ended
