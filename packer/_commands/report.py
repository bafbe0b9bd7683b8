"""Gathers what the HTML pages show."""

from pathlib import Path

from packer._driver import round as planning
from packer._model import InputError, Sweep
from packer._reports.pages import plan_page, report_page
from packer._results import ResultFolder
from packer._results.activity import JobActivity
from packer._results.io import write_atomically
from packer._sizing.advice import advise
from packer._sizing.savings import nodes_used, saving
from packer._snapshot.staleness import Staleness


def write_report(sweep: Sweep, path: Path) -> None:
    folder = ResultFolder(sweep.results)
    outcomes, jobs = folder.outcomes(), [JobActivity.of(job) for job in folder.jobs()]
    if not outcomes and not jobs:
        raise InputError(
            f"the sweep '{sweep.name}' has no results yet; start it with `sweeppack run`"
        )
    nodes = nodes_used(sweep, jobs)
    stale = Staleness(sweep, outcomes)
    notes, advice = list(stale.notes()), advise(sweep, outcomes, nodes)
    _write(
        path, report_page(sweep, outcomes, saving(sweep, outcomes, jobs), advice, notes, stale.ids)
    )


def write_plan(sweep: Sweep, backend: str | None, path: Path) -> None:
    plan, stage, title = planning.first_round(sweep, backend)
    _write(path, plan_page(title, plan, [*stage.notes, *planning.notes_on(sweep, plan)]))


def _write(path: Path, page: bytes) -> None:
    try:
        write_atomically(path, page)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; name another with -o") from None
