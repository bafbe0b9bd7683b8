"""``sweeppack run --detach``: the driver, in a session of its own."""

import subprocess
import sys
import time

from packer._model import Sweep
from packer._reports import say
from packer._results import ResultFolder


def detach(sweep: Sweep, arguments: list[str]) -> int:
    """Stays until the first job is submitted, so that a refusal is seen. Returns an exit status."""
    folder = ResultFolder(sweep.results)
    folder.create()
    log = folder.state / "driver.log"
    before = {job.name for job in folder.jobs()}
    with log.open("ab") as file:
        start = file.tell()
        driver = subprocess.Popen(
            [sys.executable, "-P", "-m", "packer", "run", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )

    def is_under_way() -> bool:
        is_ours = f"process {driver.pid} " in (folder.holder() or "")
        jobs = folder.open_jobs()
        return is_ours and any(job.name in before or "where" in job.record for job in jobs)

    while driver.poll() is None and not is_under_way():
        time.sleep(0.2)
    say(log.read_bytes()[start:].decode(errors="replace").rstrip(), stderr=True)
    if driver.poll() is None:
        say(f"Detached as process {driver.pid}; its log is {log}")
        say("`sweeppack status`, `logs` and `cancel` find it from any terminal.")
    return driver.returncode or 0
