"""The report and the plan, each as one HTML file that needs nothing else."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from packer._model import Plan, Sweep, Trial
from packer._model.units import format_time
from packer._protocol.progress import Span
from packer._reports import charts
from packer._reports.closing import failure_of, tally
from packer._reports.review import BASELINES, caveats, saving_over
from packer._results import (
    Outcome,
    ResultFolder,
    best_of,
    ranked,
    score_of,
    setting_rows,
    summary_rows,
)
from packer._results.activity import JobActivity, Saving
from packer._results.log_tail import last_lines

_MAX_ROWS = 10_000
_MAX_CURVES = 60
_MAX_FAILURES = 50
_NO_SAVING = (
    "No saving is given, because nothing measured says what these trials take alone. "
    "A trial that has a GPU to itself, as with `sweeppack run --first 1`, says that."
)


@dataclass(frozen=True)
class Section:
    title: str
    figures: Sequence[charts.Figure] = ()
    rows: Sequence[Sequence[object]] = ()
    """The first is the header."""
    notes: Sequence[tuple[str, str]] = ()
    """Each with an excerpt from a log, or none."""


def _page(
    title: str, lines: Sequence[str], tiles: Sequence[tuple[str, str]], sections: Sequence[Section]
) -> bytes:
    template = jinja2.Template(Path(__file__).with_name("page.html").read_text(), autoescape=True)
    parts = {"title": title, "lines": lines, "tiles": tiles, "sections": sections}
    return str(template.render(parts, plotly=get_plotlyjs())).encode(errors="replace")


def plan_page(title: str, plan: Plan, notes: Sequence[str]) -> bytes:
    trials, jobs = {}, {}
    for job in plan.jobs:
        spans = jobs[f"{job.id} on {job.node.name}"] = list[Span]()
        for placed in job.placements:
            trials[placed.trial.id] = placed.trial
            start = job.start_s + job.node.startup + placed.start_s
            end = start + job.node.time_of(placed.trial.resources)
            spans.append(Span(placed.trial.id, placed.gpus, start, end))
    tiles = [(f"{plan.node_hours:.3g}", "node-hours"), (format_time(plan.makespan_s), "to finish")]
    tiles += [(f"{plan.cost:,.2f}", "cost")] if plan.cost else []
    for name, other in plan.baselines.items() if plan.jobs else ():
        tiles.append((saving_over(plan, name), f"{BASELINES[name]} takes {other.node_hours:.3g}"))
    timeline = charts.timeline(jobs, trials, dict.fromkeys(trials, "succeeded"))
    return _page(
        title, [*caveats(plan), *notes], tiles, [Section("Timeline", [timeline] if jobs else [])]
    )


def report_page(
    sweep: Sweep,
    outcomes: Mapping[str, Outcome],
    saving: Saving | None,
    advice: Sequence[str],
    notes: Sequence[str],
    stale: Collection[str],
) -> bytes:
    folder = ResultFolder(sweep.results)
    jobs = [job for job in map(JobActivity, folder.jobs()) if job.progress.periods]
    jobs.sort(key=lambda job: job.progress.periods[0].start)
    hours = sum(job.hours for job in jobs)
    lines, tiles = [tally(sweep.trials, outcomes), *notes], []
    if best := best_of(sweep, outcomes):
        tiles.append((f"{best.score:.6g}", f"best {best.metric}"))
        lines.append(f"Best: {best.words} ({best.trial.id})")
    if hours:
        planned = sum(job.record.planned_s for job in jobs) / 3600
        tiles += [(f"{hours:.3g}", f"node-hours used, {planned:.3g} planned")]
        if saving:
            for name, other in saving.unpacked.items():
                tiles.append((f"{saving.over(name):.1f}x", f"{BASELINES[name]} takes {other:.3g}"))
            lines.append("The comparisons rest on each trial's time alone, not on its slowed time.")
        elif not any(job.is_open for job in jobs):
            lines.append(_NO_SAVING)
    order = ranked(sweep, outcomes)
    table = [[_cell(cell) for cell in row] for row in summary_rows(sweep, outcomes, stale)]
    settings = [[_cell(cell) for cell in row] for row in setting_rows(sweep, outcomes)]
    cut = [(f"The first {_MAX_ROWS:,}; summary.csv has all.", "")] * (len(order) > _MAX_ROWS)
    sections = [
        Section("Advice", notes=[(line, "") for line in advice]),
        Section("Settings", rows=settings[: _MAX_ROWS + 1] if sweep.repeat else ()),
        Section("Leaderboard", rows=table[: _MAX_ROWS + 1], notes=cut),
        Section("Objective against each parameter", _scatters(sweep, order, outcomes)),
        Section("Learning curves", _curves(sweep, order, folder)),
        *_timelines(sweep, jobs, outcomes),
        Section("Failures", notes=list(_failures(order, outcomes, folder))[:_MAX_FAILURES]),
    ]
    return _page(sweep.name, lines, tiles, sections)


def _cell(cell: object) -> object:
    return "" if cell is None else f"{cell:.6g}" if isinstance(cell, float) else cell


def _scatters(
    sweep: Sweep, order: Sequence[Trial], outcomes: Mapping[str, Outcome]
) -> list[charts.Figure]:
    scores = [
        (trial, score)
        for trial in order[:_MAX_ROWS]
        if (score := score_of(outcomes.get(trial.id), sweep.objective)) is not None
    ]
    names = dict.fromkeys(name for trial, _ in scores for name in trial.params)
    metric = sweep.objective.metric if sweep.objective else ""
    return [figure for name in names if (figure := charts.scatter(name, scores, metric))][:24]


def _curves(sweep: Sweep, order: Sequence[Trial], folder: ResultFolder) -> list[charts.Figure]:
    """Of trials from the best to the worst, evenly."""
    by_metric: dict[str, list[tuple[Trial, list[list[float | None]]]]] = {}
    if sweep.objective:
        by_metric[sweep.objective.metric] = []
    for trial in order[:: -(-len(order) // _MAX_CURVES) or 1]:
        for name, points in folder.series(trial.id).items():
            if name.lower() not in ("epoch", "step", "iter", "iteration"):
                by_metric.setdefault(name, []).append((trial, points))
    return [charts.curves(series, name) for name, series in by_metric.items() if series][:6]


def _timelines(
    sweep: Sweep, jobs: Sequence[JobActivity], outcomes: Mapping[str, Outcome]
) -> Iterator[Section]:
    if not jobs:
        return
    origin = jobs[0].progress.periods[0].start
    planned, actual = {}, {}
    for number, job in enumerate(jobs, 1):
        label, offset = f"job {number}", job.progress.periods[0].start - origin
        planned[label] = [
            replace(span, start=span.start + offset, end=(span.end or 0) + offset)
            for span in job.planned_spans()
        ]
        actual[label] = [
            replace(
                span,
                start=span.start - origin,
                end=(span.end or job.progress.periods[-1].end) - origin,
            )
            for span in job.progress.spans
        ]
    trials = {trial.id: trial for trial in sweep.trials}
    states = {key: outcomes[key].state if key in outcomes else "unfinished" for key in trials}
    figures = [charts.timeline(planned, trials, {}), charts.timeline(actual, trials, states)]
    yield Section("Timeline, planned and actual", figures)
    yield Section("Use over time, a line for each job", charts.use_over_time(jobs, origin))


def _failures(
    order: Sequence[Trial], outcomes: Mapping[str, Outcome], folder: ResultFolder
) -> Iterator[tuple[str, str]]:
    for trial in order:
        if trial.id in outcomes and outcomes[trial.id].failed:
            line, log = failure_of(trial, outcomes[trial.id], folder)
            yield f"{line} ({trial.id})", "\n".join(last_lines(log, 12))
