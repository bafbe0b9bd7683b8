"""``sweeppack logs``: a trial's output, as it grows."""

import shutil
import sys
import time
from pathlib import Path

from packer._model import InputError, Sweep, Trial, suggest
from packer._results import ResultFolder
from packer._rounds.status import refresh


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


class Tail:
    """Copies what is new in a trial's two logs to our own two streams."""

    def __init__(self, folder: ResultFolder, key: str) -> None:
        self.folder, self.key = folder, key
        self._offsets = {"stdout.log": 0, "stderr.log": 0}

    def copy(self) -> bool:
        """Says whether there is a log."""
        found = False
        for name, stream in zip(self._offsets, (sys.stdout, sys.stderr), strict=True):
            live = sorted(self.folder.state.glob(f"jobs/*/live/{self.key}.{name}"))
            try:
                with (live[-1] if live else self.folder.trial(self.key) / name).open("rb") as file:
                    size = file.seek(0, 2)
                    file.seek(self._offsets[name] if self._offsets[name] <= size else 0)
                    stream.flush()
                    shutil.copyfileobj(file, stream.buffer)
                    stream.buffer.flush()
                    self._offsets[name], found = file.tell(), True
            except FileNotFoundError:
                continue
        return found


def show_logs(sweep: Sweep, trial: Trial, *, follow: bool) -> None:
    folder = ResultFolder(sweep.results)
    tail, asked, ended = Tail(folder, trial.id), 0.0, set[str]()
    while True:
        if not folder.holder() and time.monotonic() > asked:
            ended, asked = refresh(sweep, folder), time.monotonic() + 10
        is_live = folder.holder() or any(job.name not in ended for job in folder.open_jobs())
        is_over = folder.outcome(trial.id) or not is_live
        found = tail.copy()
        if not follow or is_over:
            break
        time.sleep(0.25)
    if not found:
        raise InputError(f"the trial {trial.id} has no log yet; wait for it with --follow")
