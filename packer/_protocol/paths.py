"""Names every file in a sweep's result folder."""

from functools import cached_property
from pathlib import Path
from typing import Dict, List

STATE = ".sweeppack"
"""The folder of all that is not for users."""
PARAMS = "params.json"
METRICS = "metrics.json"
STATUS = "status.json"
STDOUT = "stdout.log"
STDERR = "stderr.log"
HISTORY = ".history.json"
SUCCEEDED = "succeeded.txt"
LOGS = (STDOUT, STDERR)
NODE_LOGS = "nodes"
"""In the result of a trial of several nodes, the folder with the logs of all but node 0."""
RESERVED_NAMES = (PARAMS, METRICS, STATUS, *LOGS)
"""In a trial's folder. A script's file of such a name gets a prefix."""
LEVELS_ABOVE = 4
"""How many folders above a copy of the code belong to it, for paths such as ``../models``."""
NESTED_CODE = "up4/up3/up2/up1/cwd"
"""Where a copy of the code lies in those folders."""
_FORMER_CWD = "code"
_OUTPUT = "output"
_ATTEMPT_RECORD = "attempt.json"
_JOURNAL = "ended.json"
WORK_NAMES = {NESTED_CODE.partition("/")[0], _FORMER_CWD, _OUTPUT, _ATTEMPT_RECORD, _JOURNAL}
"""All that the runner itself puts in a trial's working folder."""


class SweepPaths:
    """The paths in ``results/<name>``."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.trials = root / "trials"
        self.summary = root / "summary.csv"
        self.settings = root / "settings.csv"
        self.succeeded = root / SUCCEEDED
        self.search = root / "search.json"
        self.earlier = root / "earlier"
        self.state = root / STATE
        self.code = self.state / "code"
        self.shards = self.state / "shards"
        self.plans = self.state / "plans"
        self.job_folders = self.state / "jobs"
        self.work = self.state / "work"
        self.by_hand = self.state / "by-hand"
        self.readings = self.state / "readings"
        self.merges = self.state / "merges.json"
        self.made_links = self.state / "made-links.json"
        self.queue = self.state / "queue.json"
        self.additions = self.state / "additions"
        self.driver_log = self.state / "driver.log"
        self.cancel_mark = self.state / "cancelled"
        self.claims = self.state / "claims"
        self.driver_lock = self.state / "lock"
        """What a driver of version 0.1 locks."""

    def trial(self, trial_id: str) -> "TrialPaths":
        """Return the paths of one trial."""
        return TrialPaths(self, trial_id)

    def code_listing(self, code_hash: str) -> Path:
        """Return the file that holds the digest of each file of that code."""
        return self.code / f"{code_hash}.json"


class TrialPaths:
    """A trial's result folder, and the working folder that it has until it succeeds."""

    def __init__(self, sweep: SweepPaths, trial_id: str) -> None:
        self.result = sweep.trials / trial_id
        self.work = sweep.work / trial_id

    @property
    def params(self) -> Path:
        return self.result / PARAMS

    @property
    def metrics(self) -> Path:
        return self.result / METRICS

    @property
    def status(self) -> Path:
        return self.result / STATUS

    @cached_property
    def stdout(self) -> Path:
        return self.result / STDOUT

    @cached_property
    def stderr(self) -> Path:
        return self.result / STDERR

    def node_log(self, rank: int, name: str) -> Path:
        """Return one of the ``LOGS`` of the trial's node of that rank."""
        return self.result / NODE_LOGS / str(rank) / name if rank else self.result / name

    def logs_by_attempt(self, rank: int, name: str) -> Dict[int, Path]:
        """Return where each attempt has that log, if it has one. The present one is included."""
        present = self.node_log(rank, name)
        # An attempt's folder is made before its logs are moved there.
        logs = {
            number: folder / present.relative_to(self.result)
            for number, folder in self._earlier_attempts().items()
            if (folder / STDOUT).exists()
        }
        logs[max(logs, default=0) + 1] = present
        return logs

    @property
    def history(self) -> Path:
        return self.result / HISTORY

    @property
    def attempts(self) -> Path:
        """Holds a numbered folder with the logs of each earlier attempt."""
        return self.result / "attempts"

    def attempt_number(self) -> int:
        """Return the number of the present attempt, going by those that were set aside."""
        return max(self._earlier_attempts(), default=0) + 1

    def _earlier_attempts(self) -> Dict[int, Path]:
        """Return the folders of those that were set aside, by their numbers."""
        return {int(path.name): path for path in self.attempts.glob("*") if path.name.isdecimal()}

    @cached_property
    def cwd(self) -> Path:
        """The trial's own copy of the code, in which it runs."""
        return self.work / NESTED_CODE

    @cached_property
    def above(self) -> List[Path]:
        """The trial's own folders that ``..``, ``../..`` and so on lead to. Each holds the last."""
        return [self.cwd.parents[level] for level in range(LEVELS_ABOVE)]

    @property
    def former_cwd(self) -> Path:
        """Where the trials of the first release ran."""
        return self.work / _FORMER_CWD

    @property
    def parked_files(self) -> Path:
        """Where the trial's own files are while a copy of the code is moved in or out."""
        return self.work / ".parked"

    @property
    def new_copy(self) -> Path:
        """Where the code is copied for a trial that has files already."""
        return self.work / ".new-copy"

    @cached_property
    def output(self) -> Path:
        """What ``{output_dir}`` stands for."""
        return self.work / _OUTPUT

    @cached_property
    def attempt_record(self) -> Path:
        return self.work / _ATTEMPT_RECORD

    @property
    def journal(self) -> Path:
        """The outcome and the moves that deliver it, written before any is made."""
        return self.work / _JOURNAL


class JobPaths:
    """The paths in ``results/<name>/.sweeppack/jobs/<job>``."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.name
        """Also the job's name at the scheduler, by which a later driver finds it."""
        self.spec = path / "job.json"
        self.control = path / "news.json"
        self.messages = path / "messages"
        self.events = path / "events.jsonl"
        self.live = path / "live.json"
        """The latest values of its running trials."""
        self.log = path / "job.log"
        self.heartbeat = path / "heartbeat"
        self.record_file = path / "record.json"
        self.receipt = path / "receipt.json"
        """Exists once a driver has seen the job end."""
        self.spare_folders = path / "spare"
        """Empty working folders and copies of the code, between one trial and the next."""
        self.leader_address = path / "leader.json"
        """Where the first of its nodes listens for the others."""
        self.shared_code = path / "code"
        """Where that node unpacks the code, so that the others see what ``setup`` makes there."""
        self.live_logs = path / "live"
        """The logs so far of trials that run where the driver's disk cannot be seen."""
        self.download = path / "download.tar"
        """The archive from such a node that is being fetched."""
        self.arrival = path / "arrival"
        """Where what comes from such a node, or to it, is unpacked."""

    @property
    def sweep(self) -> SweepPaths:
        return SweepPaths(self.path.parents[2])

    def message(self, number: int) -> Path:
        """Return the file of one of the driver's messages."""
        return self.messages / f"{number:07}.json"

    def live_log(self, trial_id: str, name: str, rank: int, attempt: int) -> Path:
        """Return the copy so far of one of the ``LOGS`` of a running trial's node of that rank."""
        first = f"{trial_id}.{rank}.{name}" if rank else f"{trial_id}.{name}"
        return self.live_logs / (first if attempt == 1 else f"{first}.{attempt}")

    def live_logs_by_attempt(self, trial_id: str, name: str, rank: int) -> Dict[int, Path]:
        """Return the copies that there are of that log."""
        first = self.live_log(trial_id, name, rank, 1).name
        copies = self.live_logs.glob(f"{first}*")
        return {1 if copy.name == first else int(copy.suffix[1:]): copy for copy in copies}


class InboxPaths:
    """What is uploaded for a job on a node that shares no disk with the driver."""

    def __init__(self, path: Path) -> None:
        self.spec = path / "job.json"
        self.transfer = path / "transfer.json"
        self.shards = path / "shards"
        self.messages = path / "messages"
        self.begun_trials = path / "begun.tar"
        """The files of trials that an earlier job has begun."""
