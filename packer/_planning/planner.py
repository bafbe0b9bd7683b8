"""From a goal to a verified plan."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from packer._model import Goal, Job, NodeType, Placement, Plan, Trial
from packer._planning.baselines import trial_per_gpu, trial_per_node
from packer._planning.effort import Progress, Work
from packer._planning.goals import Search
from packer._planning.problem import RESOURCE_NAMES, SECOND, Sweep
from packer._planning.schedule import Schedule
from packer._planning.verify import violations


def make_plan(
    trials: Sequence[Trial], nodes: Sequence[NodeType], goal: Goal, progress: Progress | None = None
) -> Plan:
    """Every trial must fit some node type. Raises PlanError if the goal's limits are not met."""
    if not trials:
        return Plan(
            goal,
            (),
            optimal=True,
            baselines=dict.fromkeys(("trial_per_node", "trial_per_gpu"), Plan(goal, ())),
        )
    sweep = Sweep(trials, nodes)
    work = Work.for_trials(len(trials), goal.effort, progress)
    search = Search(sweep, goal, work)
    unpacked = {"trial_per_node": trial_per_node(sweep, search.measure, search.deadline)}
    if sliced := any(shape.is_slice for shape in sweep.shapes):
        aside = Work(work.allowance * 0.08)
        unpacked["trial_per_gpu"] = trial_per_gpu(sweep, search.measure, search.deadline, aside)
    schedule, bound = search.best(unpacked.values())
    if not sliced:
        unpacked["trial_per_gpu"] = schedule
    plan = _plan(sweep, schedule, goal)
    optimal = plan.value <= bound * (1 + 1e-8)
    plan = replace(
        plan,
        lower_bound=plan.value if optimal and bound <= plan.value * (1 + 1e-6) else bound,
        optimal=optimal,
        baselines={name: _plan(sweep, other, goal) for name, other in unpacked.items()},
        limited_by=_fullest(sweep, schedule),
    )
    if fault := next(violations(plan, trials), None):
        raise RuntimeError(
            f"the planner made an invalid plan, which is a bug in sweeppack: {fault}"
        )
    return plan


def check_goal(trials: Sequence[Trial], nodes: Sequence[NodeType], goal: Goal) -> None:
    """Raises the PlanError that ``make_plan`` would."""
    if trials and (goal.deadline is not None or goal.budget is not None):
        Search(Sweep(trials, nodes), goal, Work.for_trials(len(trials), goal.effort)).feasible()


def sooner_plans(plan: Plan, nodes: Sequence[NodeType]) -> list[Plan]:
    """A few plans that end earlier, to show what that would cost."""
    if not plan.jobs or plan.goal.minimize == "time":
        return []
    sweep = Sweep([p.trial for job in plan.jobs for p in job.placements], nodes)
    work = Work.for_trials(len(sweep.items), plan.goal.effort)
    search = Search(sweep, plan.goal, work)
    end = plan.makespan_s * SECOND
    first = search.longest_trial
    options: list[Plan] = []
    for deadline in (round(end / 2), round(end / 4), first):
        found = search.by(deadline, work.extra(0.04)) if first <= deadline < end else None
        if found and found.makespan < end * 0.95:
            options.append(_plan(sweep, found, plan.goal))
            end = found.makespan
    return options


def _plan(sweep: Sweep, schedule: Schedule, goal: Goal) -> Plan:
    waiting = {item: iter(alike) for item, alike in sweep.trials.items()}
    jobs = []
    timed = sorted(zip(schedule.starts, schedule.batches, strict=True), key=lambda pair: pair[0])
    for number, (start, batch) in enumerate(timed, 1):
        node = batch.kind.node
        # A job asks only for the GPUs that it uses, so they are numbered without gaps.
        used = {old: new for new, old in enumerate(sorted({g for r in batch.runs for g in r.gpus}))}
        placements = tuple(
            Placement(
                next(waiting[run.shape, run.time]),
                tuple(used[gpu] for gpu in run.gpus),
                run.start / node.speed / SECOND,
            )
            for run in sorted(batch.runs, key=lambda run: (run.start, -run.time, run))
        )
        jobs.append(Job(f"job-{number}", node, start / SECOND, batch.duration / SECOND, placements))
    return Plan(goal, tuple(jobs))


def _fullest(sweep: Sweep, schedule: Schedule) -> str:
    busy = np.zeros(len(RESOURCE_NAMES))
    for batch in schedule.batches:
        shapes, times = zip(*batch.items, strict=True)
        busy += (sweep.table(batch.kind).loads[list(shapes)].T * times).sum(axis=1)
    total = sum(batch.length for batch in schedule.batches)
    names = list(RESOURCE_NAMES)
    if not any(shape.is_slice for shape in sweep.shapes):
        names[0] = "GPUs"
    share = max(busy) / total
    fullest = f"{names[busy.argmax()]} ({share:.0%} in use)"
    if share < 0.7 and len(schedule.batches) == 1 and total == sweep.times.max():
        return f"the longest trial; the fullest resource is {fullest}"
    return fullest
