"""A round's plan, and what is said about it before anything runs."""

import contextlib
import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from packer._backends.local.machine import nodes_for
from packer._driver.budget import Budget
from packer._driver.trial_states import TrialStates, unfinished
from packer._manifest import misfit_problems
from packer._model import Diagnostic, InputError, NodeType, Plan, PlanError, Sweep, Trial
from packer._model.units import count, format_time
from packer._planning import make_plan, sooner_plans
from packer._reports import print_review, say, solving
from packer._results import Outcome, ResultFolder
from packer._sizing import segments
from packer._sizing.auto import SizedTrials
from packer._sizing.forecast import forecast
from packer._snapshot.snapshot import Snapshot
from packer._snapshot.staleness import Staleness
from packer._trials import shards, tpe

_MANY_JOBS = 8


def plan_round(
    sweep: Sweep, trials: Sequence[Trial], nodes: Sequence[NodeType], *, strict: bool
) -> Plan:
    """Unless ``strict``, a limit that can no longer be met is let go: the budget has its guard."""
    goal = sweep.goal if strict else replace(sweep.goal, budget=None)
    with located(sweep), solving(len(trials)) as progress:
        leg = segments.split(sweep, fitted(sweep, trials, nodes), nodes)[0]
        try:
            plan = make_plan(leg, nodes, goal, progress)
        except PlanError:
            if strict:
                raise
            plan = make_plan(leg, nodes, replace(goal, deadline=None), progress)
        return forecast(plan, nodes)


def first_round(
    sweep: Sweep,
    backend: str | None,
    only: Sequence[Trial] | None = None,
    outcomes: dict[str, Outcome] | None = None,
) -> tuple[Plan, SizedTrials, str]:
    """What a run would start with, and a title for it."""
    folder, nodes = ResultFolder(sweep.results), nodes_for(sweep, backend)
    outcomes = folder.outcomes() if outcomes is None else outcomes
    if only is None and sweep.to_come and not unfinished(sweep.trials, outcomes):
        sweep = tpe.advance(sweep, outcomes, tpe.round_size(sweep, nodes), store=False)
    trials = sweep.trials if only is None else only
    sized = fitted(sweep, trials, nodes)
    ledger = TrialStates(
        folder, sized, outcomes, nodes, lambda _: None, bool(sweep.resumable), sweep.goal
    )
    stage = ledger.next_stage((), learn=False)
    with located(sweep):
        plan = segments.whole_plan(
            sweep, stage.trials, nodes, lambda leg: plan_round(sweep, leg, nodes, strict=True)
        )
    if only is None and sweep.to_come and stage.trials:
        rounds = 1 + sweep.to_come / len(stage.trials)
        cost = f", cost {plan.cost * rounds:,.2f}" if plan.cost else ""
        if (budget := sweep.goal.budget) and (plan.cost or 0) * rounds > budget:
            cost += f" (over the budget of {budget:g}, which would end it early)"
        stage.notes.append(
            f"This is one round of the search; {sweep.to_come:,} more trials follow. In all, about "
            f"{math.ceil(rounds)} rounds: {plan.node_hours * rounds:.3g} node-hours{cost}, "
            f"{format_time(plan.makespan_s * math.ceil(rounds))}."
        )
    return plan, stage, title(sweep, len(trials) + sweep.to_come * (only is None), plan)


def review(sweep: Sweep, backend: str | None, only: Sequence[Trial] | None = None) -> Plan:
    folder, snapshot = ResultFolder(sweep.results), Snapshot(sweep)
    plan, stage, heading = first_round(sweep, backend, only, outcomes := folder.outcomes())
    notes = [*shards.notes(sweep), *stage.notes, *notes_on(sweep, plan), *snapshot.notes()]
    notes += Budget(folder, sweep.goal.budget).notes(plan)
    notes += Staleness(sweep, outcomes, snapshot).notes()
    warn(sweep)
    is_whole = sum(len(job.placements) for job in plan.jobs) == len(stage.trials)
    sooner = sooner_plans(plan, nodes_for(sweep, backend)) if is_whole else []
    print_review(heading, plan, sooner, notes)
    return plan


def check_paths(sweep: Sweep, backend: str) -> None:
    """What `validate` only warns of, since a checkout in CI may not have the data."""
    paths = {sweep.code / name: sweep.locate("link") for name in sweep.links}
    problems = []
    for name, data in sweep.inputs.items():
        where = sweep.locate("inputs", name)
        if not data.remote:
            paths[Path(data.path)] = where
        elif backend != "azureml":
            cause = f"{data.path} can be read on AzureML only"
            problems.append(Diagnostic(where, cause, "give a local path for this profile"))
    for path, where in paths.items():
        if not os.path.exists(path):
            problems.append(Diagnostic(where, f"{path} does not exist", "check the path"))
    if problems:
        raise InputError(*problems)


def warn(sweep: Sweep) -> None:
    for warning in sweep.warnings[:10]:
        say(f"{warning.where}: warning: {warning.cause}; {warning.fix}", "yellow", stderr=True)


def title(sweep: Sweep, total: int, plan: Plan) -> str:
    planned = len({placed.trial.id for job in plan.jobs for placed in job.placements})
    if not planned:
        return f"{sweep.name}: no trial is left to plan"
    of = f" (of {total:,})" if planned < total else ""
    return f"{sweep.name}: {count(planned, 'trial')}{of} in {count(len(plan.jobs), 'job')}"


def notes_on(sweep: Sweep, plan: Plan) -> Iterator[str]:
    needs = plan.needs
    if guessed := next((need for need in needs if not need.time_known), None):
        yield f"resources.time is not known, so {format_time(guessed.time)} a trial is assumed."
    instant = Counter(job.node for job in plan.jobs if not job.node.startup)
    for node, jobs in instant.items():
        if jobs > _MANY_JOBS and not node.max_time and "local" not in node.backends:
            yield (
                f"With no `startup` on '{node.name}', more jobs look free, yet each waits for its "
                "slowest trial. State one, such as 1m, and trials follow each other in fewer jobs."
            )
    if any(need.gpu_optional and not need.gpu_count for need in needs):
        yield "There is no GPU here, so trials with gpu_optional run on the CPU."
    if unset := [
        name for name, text in sweep.env.items() if text is None and name not in os.environ
    ]:
        yield f"Not set in this shell, and so not copied: {', '.join(unset)}."


def fitted(sweep: Sweep, trials: Sequence[Trial], nodes: Sequence[NodeType]) -> Sequence[Trial]:
    if not any(node.gpus for node in nodes):
        trials = [
            replace(t, resources=replace(t.resources, gpus=0, gpu_memory=0))
            if t.resources.gpu_optional
            else t
            for t in trials
        ]
    if problems := list(misfit_problems(trials, nodes, sweep.locate, bool(sweep.resumable))):
        raise InputError(*problems)
    return trials


@contextlib.contextmanager
def located(sweep: Sweep) -> Iterator[None]:
    try:
        yield
    except PlanError as error:
        raise InputError(Diagnostic(sweep.locate(*error.key), error.cause, error.fix)) from None
