"""From a goal to a verified plan."""

from collections.abc import Sequence
from dataclasses import replace

from packer._model import Goal, Job, NodeType, Placement, Plan, Trial
from packer._planning.baselines import baselines
from packer._planning.check import violations
from packer._planning.goals import Search
from packer._planning.problem import RESOURCE_NAMES, SECOND, Sweep
from packer._planning.schedule import Schedule


def make_plan(trials: Sequence[Trial], nodes: Sequence[NodeType], goal: Goal) -> Plan:
    """Every trial must fit some node type. Raises PlanError if the goal's limits are not met."""
    if not trials:
        return Plan(
            goal,
            (),
            optimal=True,
            baselines=dict.fromkeys(("trial_per_node", "trial_per_gpu"), Plan(goal, ())),
        )
    sweep = Sweep(trials, nodes)
    search = Search(sweep, goal)
    schedule, bound = search.best()
    plan = _plan(sweep, schedule, goal)
    optimal = plan.value <= bound * (1 + 1e-7)
    unpacked = baselines(trials, nodes, search.measure)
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
        Search(Sweep(trials, nodes), goal).feasible()


def sooner_plans(plan: Plan, nodes: Sequence[NodeType]) -> list[Plan]:
    """A few plans that end earlier, to show what that would cost."""
    if not plan.jobs or plan.goal.minimize == "time":
        return []
    sweep = Sweep([p.trial for job in plan.jobs for p in job.placements], nodes)
    search = Search(sweep, plan.goal)
    end = round(plan.makespan_s * SECOND)
    first = search.earliest(end, None)
    options: list[Plan] = []
    for deadline in (end // 2, end // 4, first):
        found = search.by(deadline) if first <= deadline < end else None
        if found and found.makespan < end * 0.95:
            options.append(_plan(sweep, found, plan.goal))
            end = found.makespan
    return options


def _plan(sweep: Sweep, schedule: Schedule, goal: Goal) -> Plan:
    nodes = {node.name: node for node in sweep.nodes}
    jobs = []
    timed = sorted(zip(schedule.starts, schedule.batches, strict=True), key=lambda pair: pair[0])
    for number, (start, batch) in enumerate(timed, 1):
        # A job asks only for the GPUs that it uses, so they are numbered without gaps.
        used = {old: new for new, old in enumerate(sorted({g for r in batch.runs for g in r.gpus}))}
        runs = sorted(batch.runs, key=lambda run: (run.start, -batch.kind.times[run.trial], run))
        placements = tuple(
            Placement(sweep.trials[run.trial], tuple(used[g] for g in run.gpus), run.start / SECOND)
            for run in runs
        )
        node = nodes[batch.kind.node.name]
        jobs.append(Job(f"job-{number}", node, start / SECOND, batch.duration / SECOND, placements))
    return Plan(goal, tuple(jobs))


def _fullest(sweep: Sweep, schedule: Schedule) -> str:
    busy = [0.0] * len(RESOURCE_NAMES)
    for batch in schedule.batches:
        kind = batch.kind
        loads = {
            s: kind.load(sweep.shapes[s]) for s in {sweep.shape_of[r.trial] for r in batch.runs}
        }
        for run in batch.runs:
            for resource, part in enumerate(loads[sweep.shape_of[run.trial]]):
                busy[resource] += part * kind.times[run.trial]
    total = sum(batch.length for batch in schedule.batches)
    names = list(RESOURCE_NAMES)
    if not any(shape.is_slice for shape in sweep.shapes):
        names[0] = "GPUs"
    share = max(busy) / total
    fullest = f"{names[busy.index(max(busy))]} ({share:.0%} in use)"
    if share < 0.7 and len(schedule.batches) == 1 and total == max(schedule.batches[0].kind.times):
        return f"the longest trial; the fullest resource is {fullest}"
    return fullest
