"""``sweeppack cancel``: from any terminal, whether or not a driver is alive."""

import time

from packer._backends import backend_for
from packer._driver.finish import Finish
from packer._driver.jobs import JobTracker, TrackedJob
from packer._model import BackendError, Sweep
from packer._model.units import count
from packer._reports import Display, say
from packer._results import ResultFolder
from packer._snapshot.snapshot import Snapshot
from packer._trials.expand import with_all_trials

_DRIVER_SECONDS = 180


def cancel(sweep: Sweep) -> None:
    """Takes the manifest as loaded, so that missing data cannot keep jobs running."""
    folder = ResultFolder(sweep.results)
    jobs = folder.open_jobs()
    holder = folder.lock() if folder.state.is_dir() else None
    if not jobs and not holder:
        say(f"{sweep.name}: nothing is running")
        return
    deadline = time.monotonic() + _DRIVER_SECONDS
    # The driver does it, so that it does not start another round.
    while holder and time.monotonic() < deadline:
        folder.cancel_mark.touch()
        time.sleep(0.2)
        holder = folder.lock()
    left = folder.open_jobs()
    for name in sorted({job.record["backend"] for job in left}):
        backend = backend_for(name, sweep)
        mine = [job for job in left if job.record["backend"] == name]
        if holder:
            backend.cancel(mine)
            continue
        fleet = JobTracker(backend, Display(0), lambda *_: None)
        fleet.live = {job.name: TrackedJob(job) for job in mine}
        list(fleet.cancel())
    if holder:
        cause = f"the jobs were asked to end, but the sweep's driver ({holder}) does not react"
        raise BackendError(f"{cause}; end that process, and run this again")
    say(f"{sweep.name}: cancelled {count(len(jobs), 'job')}; the next run continues the sweep")
    if not sweep.is_flawed:
        whole = with_all_trials(sweep)
        Finish(whole, folder.outcomes(), Snapshot(whole)).write_tables()
