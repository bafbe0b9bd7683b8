"""A round's plan, and what is said about it before anything runs."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from packer._manifest import misfit_problems
from packer._model import InputError, NodeType, Plan, PlanError, Problem, Sweep, Trial
from packer._model.units import count, format_time
from packer._planning import check_goal, make_plan, sooner_plans
from packer._reports import print_review, say, solving
from packer._results import Outcome, ResultFolder
from packer._rounds import shards
from packer._rounds.ledger import Ledger
from packer._rounds.machine import nodes_for
from packer._rounds.measuring import Stage
from packer._rounds.snapshot import Snapshot


def unfinished(trials: Sequence[Trial], outcomes: Mapping[str, Outcome]) -> list[Trial]:
    return [t for t in trials if t.id not in outcomes or outcomes[t.id].failed]


def plan_trials(
    sweep: Sweep, trials: Sequence[Trial], nodes: Sequence[NodeType], *, strict: bool = True
) -> Plan:
    """Unless ``strict``, a deadline that can no longer be met is let go."""
    trials = fitted(sweep, trials, nodes)
    with _located(sweep), solving(len(trials)) as progress:
        try:
            return make_plan(trials, nodes, sweep.goal, progress)
        except PlanError as error:
            if strict or error.key != ("plan", "deadline"):
                raise
        return make_plan(trials, nodes, replace(sweep.goal, deadline=None), progress)


def first_round(sweep: Sweep, backend: str | None, trials: Sequence[Trial]) -> tuple[Plan, Stage]:
    """What a run of these trials would start with."""
    folder, nodes = ResultFolder(sweep.results), nodes_for(sweep, backend)
    ledger = Ledger(folder, fitted(sweep, trials, nodes), folder.outcomes(), nodes, lambda _: None)
    stage = ledger.next_stage((), learn=False)
    return plan_trials(sweep, stage.trials, nodes), stage


def validate(sweep: Sweep) -> None:
    """What needs the planner. Without node types, the answer would depend on this machine."""
    if sweep.data:  # As with inputs, a checkout in CI may not have it.
        try:
            sweep = sweep if sweep.data.path.startswith("azureml:") else shards.with_shards(sweep)
        except InputError as error:
            if "there is no table at" not in str(error):
                raise
            say(str(error).replace(": there", ": warning: there"), "yellow", stderr=True)
    is_sized = not any(trial.resources.auto for trial in sweep.trials)
    if (
        is_sized
        and sweep.nodes
        and all(node.cpus or "local" not in node.backends for node in sweep.nodes)
    ):
        with _located(sweep):
            check_goal(fitted(sweep, sweep.trials, sweep.nodes), sweep.nodes, sweep.goal)


def review(sweep: Sweep, backend: str | None, trials: Sequence[Trial]) -> Plan:
    outcomes = ResultFolder(sweep.results).outcomes()
    nodes = nodes_for(sweep, backend)
    plan, stage = first_round(sweep, backend, trials)
    snapshot = Snapshot(sweep)
    notes = [
        *shards.notes(sweep),
        *stage.notes,
        *notes_on(sweep, plan),
        *snapshot.notes(),
        *stale_notes(trials, outcomes, snapshot),
    ]
    warn(sweep)
    sooner = sooner_plans(plan, nodes)
    print_review(title(sweep, trials, plan), plan, sooner, notes, measured=stage.sharing_known)
    return plan


def warn(sweep: Sweep) -> None:
    for warning in sweep.warnings[:10]:
        say(f"{warning.where}: warning: {warning.cause}; {warning.fix}", "yellow", stderr=True)


def title(sweep: Sweep, trials: Sequence[Trial], plan: Plan) -> str:
    planned = sum(len(job.placements) for job in plan.jobs)
    if not planned:
        return f"{sweep.name}: no trial is left to plan"
    of = f" (of {len(trials):,})" if planned < len(trials) else ""
    return f"{sweep.name}: {count(planned, 'trial')}{of} in {count(len(plan.jobs), 'job')}"


def notes_on(sweep: Sweep, plan: Plan) -> Iterator[str]:
    needs = {placed.trial.resources for job in plan.jobs for placed in job.placements}
    if guessed := next((need for need in needs if not need.time_known), None):
        yield f"resources.time is not known, so {format_time(guessed.time)} a trial is assumed."
    if any(need.gpu_optional and not need.gpu_count for need in needs):
        yield "There is no GPU here, so trials with gpu_optional run on the CPU."
    if unset := [
        name for name, text in sweep.env.items() if text is None and name not in os.environ
    ]:
        yield f"Not set in this shell, and so not copied: {', '.join(unset)}."


def stale_notes(
    trials: Sequence[Trial], outcomes: Mapping[str, Outcome], snapshot: Snapshot
) -> Iterator[str]:
    kept = [outcomes[t.id].status for t in trials if t.id in outcomes and not outcomes[t.id].failed]
    stale = sum(
        (status.get("code_hash"), status.get("inputs_hash"))
        != (snapshot.code_hash, snapshot.inputs_hash)
        for status in kept
    )
    if stale:
        yield (
            f"Warning: {count(stale, 'result')} may be stale: the code or a local input has "
            "changed since. Delete a trial's folder to run it again."
        )


def fitted(sweep: Sweep, trials: Sequence[Trial], nodes: Sequence[NodeType]) -> Sequence[Trial]:
    if not any(node.gpus for node in nodes):
        trials = [
            replace(t, resources=replace(t.resources, gpus=0, gpu_memory=0))
            if t.resources.gpu_optional
            else t
            for t in trials
        ]
    if problems := list(misfit_problems(trials, nodes, sweep.locate)):
        raise InputError(*problems)
    return trials


@contextlib.contextmanager
def _located(sweep: Sweep) -> Iterator[None]:
    try:
        yield
    except PlanError as error:
        raise InputError(Problem(sweep.locate(*error.key), error.cause, error.fix)) from None
