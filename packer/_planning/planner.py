"""Makes a verified plan for a goal."""

from collections.abc import Sequence
from dataclasses import replace

from packer._model import Goal, Job, NodeType, Placement, Plan, Trial
from packer._planning.baselines import trial_per_gpu, trial_per_node
from packer._planning.bottleneck import find_bottleneck
from packer._planning.effort import Effort, ProgressCallback
from packer._planning.goals import GoalSearch
from packer._planning.problem import SECOND, TrialGroups
from packer._planning.schedule import Schedule
from packer._planning.verify import violations


def make_plan(
    trials: Sequence[Trial],
    nodes: Sequence[NodeType],
    goal: Goal,
    progress: ProgressCallback | None = None,
) -> Plan:
    """Plan the trials on the node types. Every trial must fit one of them.

    Raises PlanError if no plan is found within the goal's deadline and budget.
    """
    if not trials:
        return Plan(
            goal,
            (),
            optimal=True,
            baselines=dict.fromkeys(("trial_per_node", "trial_per_gpu"), Plan(goal, ())),
        )
    groups = TrialGroups(trials, nodes)
    effort = Effort.for_trials(len(trials), goal.effort, progress)
    search = GoalSearch(groups, goal, effort)
    unpacked = {"trial_per_node": trial_per_node(groups, search.measure, search.deadline)}
    if sliced := any(shape.is_slice for shape in groups.shapes):
        aside = Effort(effort.allowance * 0.08)
        unpacked["trial_per_gpu"] = trial_per_gpu(groups, search.measure, search.deadline, aside)
    schedule, bound = search.best(unpacked.values())
    if not sliced:
        unpacked["trial_per_gpu"] = schedule
    plan = _plan(groups, schedule, goal)
    optimal = plan.value <= bound * (1 + 1e-8)
    plan = replace(
        plan,
        lower_bound=plan.value if optimal and bound <= plan.value * (1 + 1e-6) else bound,
        optimal=optimal,
        baselines={name: _plan(groups, other, goal) for name, other in unpacked.items()},
        limited_by=find_bottleneck(plan),
    )
    if fault := next(violations(plan, trials), None):
        raise RuntimeError(
            f"the planner made an invalid plan, which is a bug in sweeppack: {fault}"
        )
    return plan


def check_goal(trials: Sequence[Trial], nodes: Sequence[NodeType], goal: Goal) -> None:
    """Raise the PlanError that ``make_plan`` would."""
    if trials and (goal.deadline is not None or goal.budget is not None):
        effort = Effort.for_trials(len(trials), goal.effort)
        GoalSearch(TrialGroups(trials, nodes), goal, effort).feasible()


def sooner_plans(plan: Plan, nodes: Sequence[NodeType]) -> list[Plan]:
    """Make a few plans that end earlier, to show what that would cost."""
    if not plan.jobs or plan.goal.minimize == "time":
        return []
    groups = TrialGroups([p.trial for job in plan.jobs for p in job.placements], nodes)
    effort = Effort.for_trials(len(groups.sizes), plan.goal.effort)
    search = GoalSearch(groups, plan.goal, effort)
    end = plan.makespan_s * SECOND
    first = search.longest_trial
    sooner: list[Plan] = []
    for deadline in (round(end / 2), round(end / 4), first):
        if not first <= deadline < end:
            continue
        found = search.packer.pack(search.packer.problem(deadline), effort.extra(0.04))
        if found and found.makespan < end * 0.95:
            sooner.append(_plan(groups, found, plan.goal))
            end = found.makespan
    return sooner


def _plan(groups: TrialGroups, schedule: Schedule, goal: Goal) -> Plan:
    waiting = {item: iter(alike) for item, alike in groups.trials.items()}
    jobs = []
    timed = sorted(zip(schedule.starts, schedule.jobs, strict=True), key=lambda pair: pair[0])
    for number, (start, packed) in enumerate(timed, 1):
        node = packed.option.node
        # A job asks only for the GPUs that it uses, so they are numbered without gaps.
        used = {
            old: new for new, old in enumerate(sorted({g for r in packed.trials for g in r.gpus}))
        }
        placements = tuple(
            Placement(
                next(waiting[trial.shape, trial.time]),
                tuple(used[gpu] for gpu in trial.gpus),
                trial.start / node.speed / SECOND,
            )
            for trial in sorted(packed.trials, key=lambda trial: (trial.start, -trial.time, trial))
        )
        jobs.append(
            Job(f"job-{number}", node, start / SECOND, packed.duration / SECOND, placements)
        )
    return Plan(goal, tuple(jobs))
