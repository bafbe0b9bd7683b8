"""Brings what a job has sent to the datastore into the result folder."""

import time
from collections.abc import Sequence

from packer._backends.azureml.store import Store
from packer._protocol.archive import ResultArchive, whole_archives
from packer._protocol.files import read_object, write_object
from packer._results import JobFolder, ResultFolder
from packer._results.archives import UnpackedArchive

_SECONDS = 10
"""Of downloading at one go, after which the driver gets a turn."""


def download_results(store: Store, job: JobFolder, has_ended: bool) -> bool:
    """Deliver the job's new archives in order, and return whether all that is there is done."""
    sizes = store.sizes(_outbox_of(job))
    archives = whole_archives(sizes)
    numbered = [archive for archive in archives if not archive.checkpoint_of]
    mark = job.path / "brought.json"
    restart_id, number = read_object(mark).get("last", (0, -1))
    pause_at = time.monotonic() + _SECONDS
    for archive in numbered:
        if (archive.restart_id, archive.number) <= (restart_id, number):
            continue
        # What a period that is over has not sent will not come; otherwise wait for it.
        is_over = has_ended or archive.restart_id < numbered[-1].restart_id
        is_next = archive.number == (number + 1 if archive.restart_id == restart_id else 0)
        if time.monotonic() > pause_at or not (is_next or is_over):
            return False
        unpacked = _fetch(store, job, archive)
        trials = unpacked.contents.trials
        whole = [trial_id for trial_id in trials if trials[trial_id].items() <= sizes.items()]
        if len(whole) < len(trials) and not is_over:
            return False
        unpacked.deliver(whole)
        restart_id, number = archive.restart_id, archive.number
        write_object(mark, {"last": [restart_id, number]})
    if has_ended:
        _download_checkpoints(store, job, archives)
    return True


def _download_checkpoints(store: Store, job: JobFolder, archives: Sequence[ResultArchive]) -> None:
    """Deliver the latest files of each trial that got no result in this job."""
    results = ResultFolder(job.sweep.root)
    latest = {archive.checkpoint_of: archive for archive in archives if archive.checkpoint_of}
    for trial_id, archive in latest.items():
        outcome = results.outcome(trial_id)
        if not outcome or (outcome.failed and outcome.status.job != job.name):
            _fetch(store, job, archive).deliver([trial_id])


def _outbox_of(job: JobFolder) -> str:
    return f"{job.facts['prefix']}out/"


def _fetch(store: Store, job: JobFolder, archive: ResultArchive) -> UnpackedArchive:
    local = job.path / "download.tar"
    try:
        store.get(_outbox_of(job) + archive.name, local)
        return UnpackedArchive(job, local)
    finally:
        local.unlink(missing_ok=True)
