"""Gathers what the HTML pages show."""

from dataclasses import replace
from pathlib import Path

from packer._model import Goal, InputError, Sweep
from packer._planning import make_plan
from packer._reports.pages import plan_page, report_page
from packer._results import ResultFolder
from packer._results.io import write_whole
from packer._rounds import planning
from packer._rounds.advice import advise
from packer._rounds.machine import nodes_for
from packer._rounds.measuring import times_alone
from packer._rounds.sizing import timed
from packer._rounds.staleness import Staleness


def write_report(sweep: Sweep, path: Path) -> None:
    folder = ResultFolder(sweep.results)
    outcomes, jobs = folder.outcomes(), folder.jobs()
    if not outcomes and not jobs:
        raise InputError(
            f"the sweep '{sweep.name}' has no results yet; start it with `sweeppack run`"
        )
    backends = {job.record["backend"] for job in jobs}
    used = [
        name for name in backends if name == "local" or any(name in n.backends for n in sweep.nodes)
    ]
    nodes = nodes_for(sweep, used[0] if len(used) == 1 else None)
    ran, alone = [], times_alone(sweep.trials, outcomes)
    for trial in sweep.trials:
        if (outcome := outcomes.get(trial.id)) and outcome.resources:
            need = replace(trial.resources, **outcome.resources, auto=frozenset())
            need = timed(need, alone.get(trial.id, outcome.seconds), nodes)
            if any(not node.lacks(need) for node in nodes):
                ran.append(replace(trial, resources=need))
    unpacked = make_plan(ran, nodes, Goal(effort=0.05)).baselines if ran else {}
    baselines = {name: plan.node_hours for name, plan in unpacked.items()}
    stale = Staleness(sweep, outcomes)
    notes, advice = list(stale.notes()), advise(sweep, outcomes, nodes)
    _write(path, report_page(sweep, outcomes, baselines, advice, notes, stale.ids))


def write_plan(sweep: Sweep, backend: str | None, path: Path) -> None:
    plan, stage, title = planning.first_round(sweep, backend)
    _write(path, plan_page(title, plan, [*stage.notes, *planning.notes_on(sweep, plan)]))


def _write(path: Path, page: bytes) -> None:
    try:
        write_whole(path, page)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; name another with -o") from None
