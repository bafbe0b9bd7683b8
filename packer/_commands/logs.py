"""``sweeppack logs``: a trial's output, as it grows."""

import contextlib
import re
import shlex
import shutil
import sys
import time
from pathlib import Path

from packer._commands.status import refresh
from packer._driver.job_spec import describe
from packer._manifest import Command
from packer._model import InputError, NodeType, Placement, Sweep, Trial, suggest
from packer._reports.terminal import printable
from packer._results import ResultFolder
from packer._runner import environment
from packer._trials import shards


def find_trial(sweep: Sweep, start: str) -> Trial:
    """By its id or the start of it. A path to its folder will do too."""
    start = Path(start).name
    found = [trial for trial in sweep.trials if trial.id.startswith(start)]
    if len(found) > 1:
        raise InputError(f"{len(found):,} trials have an id that starts with '{start}'; type more")
    if not found:
        fix = suggest(start, (t.id for t in sweep.trials), "summary.csv lists the ids")
        raise InputError(f"the sweep '{sweep.name}' has no trial '{start}'; {fix}")
    return found[0]


class LogTail:
    """Copies what is new in a trial's two logs to our own two streams."""

    def __init__(self, folder: ResultFolder, key: str) -> None:
        self.folder, self.key = folder, key
        self._offsets = {"stdout.log": 0, "stderr.log": 0}
        self._ended: int | None = None
        """Attempts that were over at the last look."""

    def copy(self) -> bool:
        """Says whether there is a log."""
        trial = self.folder.trial(self.key)
        earlier = sorted(
            trial.glob("attempts/*/stdout.log"), key=lambda log: log.parent.name.zfill(9)
        )
        for log in () if self._ended is None else earlier[self._ended :]:
            for name in self._offsets:  # An attempt has ended, and its logs have moved.
                self._copy(log.with_name(name), name)
                self._offsets[name] = 0
        self._ended = len(earlier)
        found = False
        for name in self._offsets:
            live = sorted(self.folder.state.glob(f"jobs/*/live/{self.key}.{name}"))
            found |= self._copy(live[-1] if live else trial / name, name)
        return found

    def _copy(self, log: Path, name: str) -> bool:
        stream = sys.stdout if name == "stdout.log" else sys.stderr
        with contextlib.suppress(FileNotFoundError), log.open("rb") as file:
            size = file.seek(0, 2)
            file.seek(self._offsets[name] if self._offsets[name] <= size else 0)
            stream.flush()
            shutil.copyfileobj(file, stream.buffer)
            stream.buffer.flush()
            self._offsets[name] = file.tell()
            return True
        return False


def show_logs(sweep: Sweep, trial: Trial, *, follow: bool) -> None:
    folder = ResultFolder(sweep.results)
    tail, asked, ended = LogTail(folder, trial.id), 0.0, set[str]()
    while True:
        if not folder.holder() and time.monotonic() > asked:
            ended, asked = refresh(sweep, folder), time.monotonic() + 10
        is_live = folder.holder() or any(job.name not in ended for job in folder.open_jobs())
        outcome = folder.outcome(trial.id)
        if follow and outcome and folder.queued_again({trial.id: outcome}):
            time.sleep(0.25)  # Its logs are still those of the last failure.
            continue
        is_over = outcome or not is_live
        found = tail.copy()
        if not follow or is_over:
            break
        time.sleep(0.25)
    if not found:
        raise InputError(f"the trial {trial.id} has no log yet; wait for it with --follow")


def by_hand(sweep: Sweep, trial: Trial) -> str:
    """Shell lines that run the trial in the code's folder, with the variables that it gets."""
    folder = ResultFolder(sweep.results)
    output = folder.state / "by-hand" / trial.id
    paths = {f"inputs.{name}": data.path for name, data in sweep.inputs.items()}
    paths["output_dir"] = str(output)
    if trial.shard:
        shards.write(sweep, [trial])
        paths["shard"] = str(folder.shards / trial.shard.name)
    command = Command(sweep.command)
    spec = describe(sweep, command, NodeType(""), Placement(trial, (), 0))
    own = {"SWEEPPACK_TRIAL_ID": trial.id, "SWEEPPACK_OUTPUT_DIR": str(output)}
    own |= {} if trial.resources.gpu_count or trial.resources.auto else {"CUDA_VISIBLE_DEVICES": ""}
    env = environment.variables(environment.on_its_own({}), spec, paths, own)
    lines = [f"# {trial.id}: {printable(trial.describe())}".replace("\n", " ")]
    lines += [f"cd {shlex.quote(str(sweep.code))}", f"mkdir -p {shlex.quote(str(output))}"]
    lines += [sweep.setup] if sweep.setup else []
    for name, text in env.items():
        # What the manifest takes from the shell is left to the shell, and so never printed.
        parts = re.split(r"(\$\{\w+\})", text) if "${" in (sweep.env.get(name) or "") else [text]
        quoted = (
            f'"{part}"' if n % 2 else shlex.quote(part) for n, part in enumerate(parts) if part
        )
        lines.append(f"export {name}={''.join(quoted)}")
    return "\n".join([*lines, command.by_hand(trial, paths), ""])
