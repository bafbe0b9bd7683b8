"""The plan review: one screen, whatever the number of trials."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from rich import box
from rich.table import Table

from packer._model import Job, Plan, Resources
from packer._model.units import count, format_size, format_time
from packer._reports.terminal import console, printable, say

BASELINES = {"trial_per_node": "A trial per node", "trial_per_gpu": "A trial per GPU"}
_NOT_MEASURED = (
    "Times are a guess, so the saving is a range, whose ceiling assumes no slowdown.\n"
    "To measure them, use `sweeppack run --first 1` with the sweep's profile, and plan again."
)
_MAX_GROUPS = 3
_MAX_ROWS = 3
_MAX_SIZES = 3


def saving_over(plan: Plan, baseline: str) -> str:
    """Return a baseline's node-hours over the plan's: a range, unless sharing is measured."""
    most = plan.baselines[baseline].node_hours / plan.node_hours
    least, needs = most, [need for need in plan.needs if not need.is_measured]
    if any(need.is_slice for need in needs):
        # At worst, trials that share a GPU get no more done than one.
        least = plan.baselines[baseline].node_hours / plan.baselines["trial_per_gpu"].node_hours
    elif needs:
        # And those that share a core may each want all of it.
        least = max(1, most * min(1, *(need.cpus for need in needs)))
    return " to ".join(dict.fromkeys(f"{factor:.1f}x" for factor in (min(least, most), most)))


def print_review(title: str, plan: Plan, sooner: Sequence[Plan], notes: Sequence[str]) -> None:
    say(title, "bold")
    if plan.jobs:
        screen = console()
        screen.print(_comparison(plan, sooner))
        for line in _layout(plan):
            screen.print(printable(line), no_wrap=True, overflow="ellipsis")
        say(f"\nThe packing is limited by {plan.limited_by}.")
        soonest = min(other.makespan_s for other in [*sooner, *plan.baselines.values()])
        if soonest >= 0.95 * plan.makespan_s and plan.goal.minimize != "time":
            say("No plan that ends much sooner was found for these nodes.")
        for line in caveats(plan):
            say(line)
    for note in notes:
        say(note)


def caveats(plan: Plan) -> list[str]:
    """Say what the plan's saving still assumes, and how to measure that."""
    if plan.is_forecast or not plan.jobs:
        return []
    if any(need.is_slice and need.alone and need.alone.activity[0] is None for need in plan.needs):
        return ["The GPU gave no readings, so the slowdown is a guess and the saving a range."]
    if " to " in saving_over(plan, "trial_per_node"):
        return [_NOT_MEASURED]
    return ["Times are a guess; `sweeppack run --first 1` measures one, and its result counts."]


def _comparison(plan: Plan, sooner: Sequence[Plan]) -> Table:
    columns = {
        "node-hours": "Node-hours",
        "gpu-hours": "GPU-hours",
        "cost": "Cost",
        "time": "Finish",
    }
    if plan.cost is None and plan.goal.minimize != "cost":
        del columns["cost"]
    if not plan.gpu_hours and plan.goal.minimize != "gpu-hours":
        del columns["gpu-hours"]
    table = Table("", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in columns.values():
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("Saving")

    def add(label: str, other: Plan, remark: str, style: str | None = None) -> None:
        cells = {
            "node-hours": _figure(other.node_hours),
            "gpu-hours": _figure(other.gpu_hours),
            "cost": "" if other.cost is None else f"{other.cost:,.2f}",
            "time": format_time(other.makespan_s),
        }
        table.add_row(label, *(cells[key] for key in columns), remark, style=style)

    gap = (
        f"at most {plan.value / plan.lower_bound - 1:.2%} above the best"
        if plan.lower_bound
        else ""
    )
    label = "This plan (forecast)" if plan.is_forecast else "This plan (a guess)"
    add(label, plan, "proven optimal" if plan.optimal else gap, "bold")
    bound = (format_time if plan.goal.minimize == "time" else _figure)(plan.lower_bound)
    table.add_row("Lower bound", *(bound if key == plan.goal.minimize else "" for key in columns))
    for name, other in plan.baselines.items():
        add(BASELINES[name], other, saving_over(plan, name))
    for other in sooner:
        add("Sooner", other, f"with plan.deadline: {format_time(other.makespan_s)}")
    return table


def _figure(number: float) -> str:
    return f"{number:,.2f}" if number >= 0.1 else f"{number:.2g}"


def _layout(plan: Plan) -> Iterator[str]:
    groups: dict[tuple[object, ...], list[Job]] = {}
    for job in plan.jobs:
        key = job.node.name, len(job.placements), format_time(job.duration_s), *_cards(job)
        groups.setdefault(key, []).append(job)
    for (name, trials, duration, *rows), jobs in itertools.islice(groups.items(), _MAX_GROUPS):
        label = jobs[0].id if len(jobs) == 1 else f"{len(jobs)} jobs like {jobs[0].id}"
        yield f"{label} on {name}: {count(int(str(trials)), 'trial')} in {duration}"
        yield from (f"  {row}" for row in rows[:_MAX_ROWS])
        if len(rows) > _MAX_ROWS:
            yield f"  and {count(len(rows) - _MAX_ROWS, 'more row')}"
    if rest := sum(len(jobs) for jobs in list(groups.values())[_MAX_GROUPS:]):
        yield f"and {count(rest, 'more job')}; `sweeppack plan --json` lists every trial"


def _cards(job: Job) -> Iterator[str]:
    """A row for each run of GPUs that do alike."""
    sizes: dict[int, Counter[str]] = {}
    now: Counter[int] = Counter()
    most: Counter[int] = Counter()
    for sign, placed in job.changes():
        for gpu in placed.gpus or (job.gpus,):
            now[gpu] += sign
            most[gpu] = max(most[gpu], now[gpu])
            if sign > 0:
                sizes.setdefault(gpu, Counter())[_size(placed.trial.resources)] += 1

    def contents(gpu: int) -> str:
        common = sorted(sizes[gpu].items(), key=lambda item: (-item[1], item[0]))
        listed = ", ".join(f"{number:,} x {size}" for size, number in common[:_MAX_SIZES])
        more = ", ..." if len(common) > _MAX_SIZES else ""
        return f"{listed}{more}; {most[gpu]} at once"

    for text, alike in itertools.groupby(range(job.gpus), key=contents):
        gpus = list(alike)
        yield (
            f"GPU {gpus[0]}: {text}"
            if len(gpus) == 1
            else f"GPU {gpus[0]}-{gpus[-1]}, each: {text}"
        )
    if job.gpus in sizes:
        yield f"No GPU: {contents(job.gpus)}"


def _size(need: Resources) -> str:
    if need.whole_gpus:
        return "whole GPU" if need.whole_gpus == 1 else f"{need.whole_gpus}-GPU trial"
    if need.is_slice:
        return f"{format_size(need.gpu_memory) if need.gpu_memory else f'{need.gpus:g} GPU'} slice"
    return count(need.cpus, "CPU")
