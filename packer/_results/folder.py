"""``results/<name>``: the one owner of its paths."""

import contextlib
import fcntl
import itertools
import os
import socket
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from packer._model import InputError, Trial
from packer._results.io import read_object, write_object
from packer._results.jobs import JobFolder


@dataclass(frozen=True, slots=True)
class Outcome:
    status: Mapping[str, Any]
    metrics: Mapping[str, float | None]

    @property
    def state(self) -> str:
        return str(self.status["state"])

    @property
    def failed(self) -> bool:
        return self.state == "failed"

    @property
    def resources(self) -> Mapping[str, Any]:
        """What the last attempt was given."""
        return dict(self.status.get("resources", {}))

    @property
    def usage(self) -> Mapping[str, Any]:
        return dict(self.status.get("usage", {}))

    @property
    def seconds(self) -> float:
        """Of the last attempt, at speed 1, as the manifest counts."""
        return float(self.status.get("duration_s", 0) * self.speed)

    @property
    def speed(self) -> float:
        return float(self.status.get("speed", 1))

    @property
    def seconds_unhindered(self) -> float:
        """``seconds``, less what it lost waiting for cores that others had."""
        return max(0.001, self.seconds - float(self.usage.get("cpu_wait_s", 0)) * self.speed)

    @property
    def cpus_used(self) -> float:
        """How many cores it keeps busy when it gets all that it wants."""
        return float(self.usage.get("cpu_s", 0) * self.speed / max(self.seconds_unhindered, 0.01))

    @property
    def shared_its_gpu(self) -> bool:
        return bool(self.usage.get("per_gpu", 1) > 1.25)

    @property
    def used_mps(self) -> bool:
        return self.status.get("gpu_sharing") == "mps"

    @property
    def gpu_busy(self) -> float | None:
        """How full its card was, in percent. Time slices cannot use idle multiprocessors."""
        usage = self.usage
        busy: float | None = usage.get("gpu_use")
        return usage.get("sm_activity", busy) if self.used_mps else busy

    @property
    def is_timed(self) -> bool:
        """Whether it succeeded in one go, so that ``seconds`` is what such a trial takes."""
        return self.state == "succeeded" and not self.status.get("continued")

    @property
    def gpu_peak(self) -> int | None:
        """None if its GPU was looked at only while it was starting."""
        is_late = 3 * self.usage.get("gpu_seen_s", 0) >= self.status.get("duration_s", 0)
        return self.usage.get("gpu_memory") if is_late else None


class ResultFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.trials = root / "trials"
        self.summary = root / "summary.csv"
        self.settings = root / "settings.csv"
        self.search = root / "search.json"
        self.earlier = root / "earlier"
        self.state = root / ".sweeppack"
        self.code = self.state / "code"
        self.shards = self.state / "shards"
        self.cancel_mark = self.state / "cancelled"
        self.queue = self.state / "queue.json"
        """The planned lengths of the current round's jobs, and its trials."""
        self._lock: IO[str] | None = None

    def trial(self, trial_id: str) -> Path:
        return self.trials / trial_id

    def outcome(self, trial_id: str) -> Outcome | None:
        status = read_object(self.trial(trial_id) / "status.json")
        if status.get("state") not in ("succeeded", "failed", "stopped"):
            return None
        return Outcome(status, read_object(self.trial(trial_id) / "metrics.json"))

    def outcomes(self) -> dict[str, Outcome]:
        names = os.listdir(self.trials) if self.trials.is_dir() else []
        return {name: outcome for name in names if (outcome := self.outcome(name))}

    def give_up(self, trial: Trial, job: str, detail: str) -> None:
        """Records a trial as lost. Its files stay where a later attempt finds them."""
        folder = self.trial(trial.id)
        attempts = read_object(self.state / "work" / trial.id / "attempt.json").get("number", 0)
        write_object(folder / "params.json", trial.data)
        write_object(folder / "metrics.json", {})
        for name in ("stdout.log", "stderr.log"):
            (folder / name).touch()
        unknown = dict.fromkeys(("exit_code", "code_hash", "commit", "host", "gpu_model"))
        status = {"version": 1, "state": "failed", "cause": "lost", "detail": detail}
        write_object(folder / "status.json", status | unknown | {"attempts": attempts, "job": job})

    def set_aside(self, trial_id: str) -> None:
        places = (self.earlier / trial_id / str(number) for number in itertools.count(1))
        place = next(place for place in places if not place.exists())
        place.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            self.trial(trial_id).rename(place)

    def queued_again(self, outcomes: Mapping[str, Outcome]) -> set[str]:
        """Trials whose failure is from before the round that a driver now runs them in."""
        queue = read_object(self.queue) if self.holder() else {}
        failed = (
            key for key in queue.get("trials", ()) if key in outcomes and outcomes[key].failed
        )
        return {key for key in failed if outcomes[key].status.get("job") not in queue["jobs"]}

    def job(self, name: str) -> JobFolder:
        return JobFolder(self.state / "jobs" / name)

    def jobs(self) -> list[JobFolder]:
        return [job for job in map(JobFolder, sorted(self.state.glob("jobs/*"))) if job.record]

    def open_jobs(self) -> list[JobFolder]:
        """Jobs that no driver has seen end."""
        jobs = map(JobFolder, sorted(self.state.glob("jobs/*")))
        return [job for job in jobs if not job.receipt.exists() and job.record]

    def series(self, trial_id: str) -> dict[str, list[list[float]]]:
        """For each metric that was reported more than once: the report's number and the value."""
        return dict(read_object(self.trial(trial_id) / ".history.json").get("series", {}))

    def create(self) -> None:
        try:
            self.state.mkdir(parents=True, exist_ok=True)
            (self.state / "lock").touch()
        except OSError as error:
            fix = "set `results` to a folder that you can write"
            raise InputError(f"cannot write to {self.root}: {error.strerror}; {fix}") from None

    def lock(self) -> str | None:
        """Hold the sweep until this process ends, however it ends; or say who holds it."""
        self.create()
        with self._turn():
            if holder := self._holder():
                return holder
            file = self._lock = (self.state / "lock").open("a+")
            with contextlib.suppress(OSError):  # Some cluster file systems have no locks.
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            file.truncate(0)
            file.write(f"process {os.getpid()} on {socket.gethostname()}")
            file.flush()
        return None

    def holder(self) -> str | None:
        with self._turn():
            return self._holder()

    @contextlib.contextmanager
    def lock_if_no_driver(self) -> Iterator[bool]:
        """Whether no driver runs. One that starts meanwhile waits, and is not refused."""
        with self._turn():
            yield not self._holder()

    def _holder(self) -> str | None:
        with contextlib.suppress(OSError), (self.state / "lock").open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return file.read().strip() or "another process"
        return None

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """Looking at a lock takes it for a moment, which must not turn a driver away."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):
                fcntl.flock(stack.enter_context((self.state / "turn").open("a")), fcntl.LOCK_EX)
            yield
