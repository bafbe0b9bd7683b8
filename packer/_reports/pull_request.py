"""Words the review of a pull request's manifests in GitHub's Markdown.

All text of the user's stands in code spans and blocks, and none in a table.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from packer._model import Plan, Sweep, Trial
from packer._model.expense import Expense
from packer._model.units import count, format_cost, format_hours, format_time
from packer._reports.markdown import code_block, code_span
from packer._reports.review import comparison_rows, layout_lines, remarks
from packer._reports.terminal import printable, printable_line

_MOST_TRIALS = 10
_MOST_LINES = 30
_LONGEST_LINE = 300
_MOST_BYTES = 60_000
"""GitHub refuses a comment of more than 65,536 characters."""


@dataclass(frozen=True)
class Version:
    """A manifest at one time, as far as it could be read and planned."""

    sweep: Sweep | None = None
    has_trials: bool = False
    """Whether the sweep has all of its trials, or stand-ins for them."""
    plan: Plan | None = None
    whole: Plan | None = None
    """The plan, with jobs as long as a search would keep them."""
    sooner: Sequence[Plan] = ()
    notes: Sequence[str] = ()
    has_pilots: bool = False
    error: str = ""
    """Why it has no plan."""
    is_valid: bool = True


class Change(NamedTuple):
    """A manifest as it is and as it was. None means that there is no such file."""

    file: str
    now: Version | None
    before: Version | None = None
    old_file: str | None = None


class _Figures(NamedTuple):
    """What some manifests take together. None means that it is not known."""

    trials: int | None
    expense: Expense | None
    finish: float | None


def markdown_review(changes: Sequence[Change], base: str | None) -> str:
    """Return the review. ``base`` names the revision with which the manifests are compared."""
    parts = ["## Sweep plans"]
    if base:
        parts.append(f"Compared with {_code(base)}.")
    if len(changes) > 1:
        parts += _total(changes, is_compared=bool(base))
    for index, change in enumerate(changes):
        section = list(_section(change, is_compared=bool(base)))
        if len("\n\n".join(parts + section).encode()) > _MOST_BYTES:
            parts.append(f"There is no room here for {count(len(changes) - index, 'more sweep')}.")
            break
        parts += section
    return "\n\n".join(parts) + "\n"


def _total(changes: Sequence[Change], *, is_compared: bool) -> Iterator[str]:
    """Yield the sums over all manifests. Whether they run at once is not known, so no finish."""
    now = _figures([change.now for change in changes])._replace(finish=None)
    before = _figures([change.before for change in changes])._replace(finish=None)
    yield f"### All {len(changes)} sweeps"
    if now.expense is None:
        yield "Not every sweep could be planned, so there is no total of node-hours or cost."
    if table := _figures_table(now, before if is_compared else None):
        yield table
    if any(change.now and change.now.has_pilots for change in changes):
        yield "Where resources are yet to be measured, only the pilots are counted."


def _section(change: Change, *, is_compared: bool) -> Iterator[str]:
    """Yield the paragraphs about one manifest."""
    now, before = change.now, change.before
    name = f": {_code(now.sweep.name)}" if now and now.sweep else ""
    yield f"### {_code(change.file)}{name}"
    if change.old_file:
        yield f"It was renamed from {_code(change.old_file)}."
    if now is None:
        yield "This manifest is deleted."
    elif now.error:
        yield "It cannot be planned here:" if now.is_valid else "**This manifest is invalid:**"
        yield _block([now.error])
    if is_compared and before is None and now and now.is_valid:
        yield "This manifest is new."
    elif before and before.error and not (now and now.error):
        yield (
            "Before, it could not be planned here:" if before.is_valid else "It was invalid before:"
        )
        yield _block([before.error])
    table = _figures_table(_figures([now]), _figures([before]) if is_compared else None)
    if table and (now is None or now.is_valid):
        yield table
    if now and now.has_pilots:
        yield "Only its pilots are counted. They measure the resources of the other trials."
    if now and now.sweep and now.has_trials and before and before.sweep and before.has_trials:
        yield from _trial_changes(now.sweep, before.sweep)
    if now:
        yield from _plan_parts(now)


def _figures(versions: Sequence[Version | None]) -> _Figures:
    """Add up the manifests. One that does not exist takes nothing."""
    present = [version for version in versions if version]
    sweeps = [version.sweep for version in present if version.sweep and version.has_trials]
    plans = [version.whole for version in present if version.whole]
    trials = sum(map(_size, sweeps)) if len(sweeps) == len(present) else None
    if len(plans) < len(present):
        return _Figures(trials, None, None)
    expense = Expense.planned(job for plan in plans for job in plan.jobs)
    return _Figures(trials, expense, max((plan.makespan_s for plan in plans), default=0))


def _size(sweep: Sweep) -> int:
    return len(sweep.trials) + sweep.to_come


def _figures_table(now: _Figures, before: _Figures | None) -> str:
    """Make the table of trials, node-hours, cost and finish, less the rows that nothing fills."""
    sides = [before, now] if before else [now]
    expenses = [side.expense for side in sides]
    rows = [
        _row("Trials", [side.trials for side in sides], "{:,.0f}".format),
        _row("Node-hours", [e.hours if e else None for e in expenses], format_hours),
        _cost_row(expenses),
        _row("Finish", [side.finish for side in sides], format_time),
    ]
    headings = ["", "Before", "Now", "Change"] if before else ["", "Planned"]
    return _table([headings, *filter(None, rows)]) if any(rows) else ""


def _row(label: str, values: Sequence[float | None], write: Callable[[float], str]) -> list[str]:
    """Return the cells of one value, or of two and their difference."""
    if all(value is None for value in values):
        return []
    cells = [label, *("unknown" if value is None else write(value) for value in values)]
    if len(values) == 1:
        return cells
    before, now = values
    if before is None or now is None:
        return [*cells, ""]
    if abs(now - before) < 1e-9:
        return [*cells, "none"]
    share = f" ({now / before - 1:+.0%})" if before else ""
    return [*cells, f"{'+' if now > before else '-'}{write(abs(now - before))}{share}"]


def _cost_row(expenses: Sequence[Expense | None]) -> list[str]:
    """Return the cells of the cost. Where some nodes have no price, no change is claimed."""
    if not any(expense and expense.cost is not None for expense in expenses):
        return []
    costs = [None if not e or e.is_partial else e.cost or 0 for e in expenses]
    row = _row("Cost", costs, format_cost) or ["Cost", *[""] * (2 * len(expenses) - 1)]
    for column, expense in enumerate(expenses, 1):
        if expense and expense.is_partial:
            row[column] = expense.cost_text or "no price"
    return row


def _trial_changes(now: Sweep, before: Sweep) -> Iterator[str]:
    """Yield which trials are added and removed, and what else a reviewer should know of them."""
    if now.results != before.results and now.name != before.name:
        yield f"Its name was {_code(before.name)}, so its results go to a new folder."
    if now.search or before.search:
        yield "A search chooses its trials as it goes, so only their number is compared."
        return
    old, new = ({trial.id: trial for trial in sweep.trials} for sweep in (before, now))
    added = [trial for key, trial in new.items() if key not in old]
    removed = [trial for key, trial in old.items() if key not in new]
    if not added and not removed:
        yield "No trial is added or removed."
        return
    kept = len(new) - len(added)
    yield f"**{count(len(added), 'trial')} added, {len(removed):,} removed**, {kept:,} kept."
    if now.command != before.command and not kept:
        yield "The command has changed, which makes every trial a new one."
    lines = [*_listed("+", added), *_listed("-", removed)]
    yield _details("Added and removed trials", _block(lines))


def _listed(sign: str, trials: Sequence[Trial]) -> Iterator[str]:
    for trial in trials[:_MOST_TRIALS]:
        yield f"{sign} {printable_line(trial.describe()) or trial.id}"
    if len(trials) > _MOST_TRIALS:
        yield f"{sign} and {len(trials) - _MOST_TRIALS:,} more"


def _plan_parts(version: Version) -> Iterator[str]:
    """Yield the plan beside its baselines, its jobs, and the review's notes."""
    plan, notes = version.plan, list(version.notes)
    if plan and plan.jobs:
        table = _table(comparison_rows(plan, version.sooner))
        title = f"The plan: {count(len(plan.jobs), 'job')}"
        yield _details(title, f"{table}\n\n{_block(list(layout_lines(plan)))}")
        notes = [*remarks(plan, version.sooner), *notes]
    elif plan:
        yield "No trial is left to plan."
    if notes:
        yield _block(notes)


def _table(rows: Sequence[Sequence[str]]) -> str:
    headings, *others = rows
    rule = [":--", *["--:"] * (len(headings) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, rule, *others))


def _details(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _code(text: str) -> str:
    return code_span(printable_line(text))


def _block(texts: Sequence[str]) -> str:
    """Show texts as they are, cut to a size that suits a comment."""
    lines = printable("\n".join(texts)).strip("\n").split("\n")
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"... and {count(len(lines) - _MOST_LINES, 'more line')}"]
    cut = (line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..." for line in lines)
    return code_block("\n".join(cut))
