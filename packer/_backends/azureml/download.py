"""Brings what a job has sent to the datastore into the result folder."""

import time

from packer._backends.azureml.store import Store
from packer._results import JobFolder, ResultFolder
from packer._results.archives import Parcel, UnpackedArchive, whole_parcels
from packer._results.io import read_object, write_object

_SECONDS = 10
"""Of downloading at one go, after which the driver gets a turn."""


def download_results(store: Store, job: JobFolder, ended: bool) -> bool:
    """Returns whether all that is there has been brought."""
    prefix = f"{job.record['prefix']}out/"
    sizes = store.sizes(prefix)
    parcels = whole_parcels(sizes)
    news = [parcel for parcel in parcels if not parcel.kind.startswith("work.")]
    mark = job.path / "brought.json"
    life, number = read_object(mark).get("last", (0, -1))
    pause = time.monotonic() + _SECONDS
    for parcel in news:
        if (parcel.life, parcel.number) <= (life, number):
            continue
        # What a run that is over has not sent will not come; otherwise wait for it.
        is_over = ended or parcel.life < news[-1].life
        is_next = parcel.number == (number + 1 if parcel.life == life else 0)
        if time.monotonic() > pause or not (is_next or is_over):
            return False
        arrival = _fetched(store, prefix, job, parcel)
        trials = arrival.contents["trials"]
        whole = [key for key, left in trials.items() if left.items() <= sizes.items()]
        if len(whole) < len(trials) and not is_over:
            return False
        arrival.deliver(whole)
        life, number = parcel.life, parcel.number
        write_object(mark, {"last": [life, number]})
    if ended:
        results = ResultFolder(job.root)
        latest = {p.kind.removeprefix("work."): p for p in parcels if p.kind.startswith("work.")}
        for key, parcel in latest.items():
            outcome = results.outcome(key)
            if not outcome or (outcome.failed and outcome.status.get("job") != job.name):
                _fetched(store, prefix, job, parcel).deliver([key])
    return True


def _fetched(store: Store, prefix: str, job: JobFolder, parcel: Parcel) -> UnpackedArchive:
    archive = job.path / "parcel.tar"
    try:
        store.get(prefix + parcel.name, archive)
        return UnpackedArchive(job, archive)
    finally:
        archive.unlink(missing_ok=True)
