"""The pages' figures, as Plotly's JSON."""

import heapq
import html
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from packer._model import Trial
from packer._model.units import GIB
from packer._protocol.events import NodeSampled
from packer._protocol.progress import Span
from packer._results.activity import JobActivity

Figure = dict[str, Any]
BLUE, RED, GREY, AMBER = "#2b6cb0", "#c53030", "#a0aec0", "#b7791f"
_COLOURS = {"succeeded": BLUE, "failed": RED, "stopped": AMBER, "planned": GREY}
_MAX_ROWS = 48


def _text(text: str, most: int = 120) -> str:
    """Plotly reads a few tags in labels."""
    return html.escape(text[:most], quote=False)


def _figure(traces: list[Figure], x: str, y: str, height: int = 280, **axes: Figure) -> Figure:
    layout = {
        "height": height,
        "margin": {"l": 50, "r": 10, "t": 10, "b": 45},
        "xaxis": {"title": {"text": _text(x)}, "automargin": True} | axes.get("xaxis", {}),
        "yaxis": {"title": {"text": _text(y)}, "automargin": True} | axes.get("yaxis", {}),
        "showlegend": sum("name" in trace for trace in traces) > 1,
        "legend": {"orientation": "h", "y": 1, "yanchor": "bottom"},
        "barmode": "overlay",
    }
    return {"data": traces, "layout": layout}


def _unit(seconds: float) -> tuple[str, int]:
    return (
        ("hours", 3600)
        if seconds > 3 * 3600
        else ("minutes", 60)
        if seconds > 180
        else ("seconds", 1)
    )


def timeline(
    jobs: Mapping[str, Sequence[Span]], trials: Mapping[str, Trial], states: Mapping[str, str]
) -> Figure:
    """A band for each GPU of each job, with a bar for each trial."""
    rows: dict[str, list[Span]] = {}
    for job, spans in jobs.items():
        placed = [(gpu, span) for span in spans for gpu in span.gpus or (99,)]
        for gpu, span in sorted(placed, key=lambda pair: (pair[0], pair[1].start)):
            rows.setdefault(f"{job}, " + ("no GPU" if gpu == 99 else f"GPU {gpu}"), []).append(span)
    shown = list(rows.items())[:_MAX_ROWS]
    unit, seconds = _unit(max((s.end or 0 for _, spans in shown for s in spans), default=0))
    bars: dict[str, dict[str, list[Any]]] = {}
    for row, (_, spans) in enumerate(shown):
        lanes = _lanes(spans)
        height = 0.9 / (max(lanes) + 1)
        for span, lane in zip(spans, lanes, strict=True):
            trial = trials.get(span.trial)
            fields = {
                "base": round(span.start / seconds, 4),
                "x": round(((span.end or 0) - span.start) / seconds, 4),
                "y": round(row - 0.45 + (lane + 0.5) * height, 4),
                "width": round(height, 4),
                "hovertext": f"{span.trial} {_text(trial.describe()) if trial else ''}",
            }
            for key, value in fields.items():
                bars.setdefault(states.get(span.trial, "planned"), {}).setdefault(key, []).append(
                    value
                )
    traces = [
        {"type": "bar", "orientation": "h", "name": state, "hoverinfo": "text", **columns}
        | {"marker": {"color": _COLOURS.get(state, GREY), "line": {"color": "white", "width": 0.4}}}
        for state, columns in bars.items()
    ]
    labels = {"tickvals": list(range(len(shown))), "ticktext": [_text(name) for name, _ in shown]}
    more = f" (the first {_MAX_ROWS} of {len(rows)} rows)" if len(rows) > _MAX_ROWS else ""
    axis = labels | {"autorange": "reversed", "showgrid": False, "zeroline": False}
    return _figure(traces, unit + more, "", max(200, 80 + 36 * len(shown)), yaxis=axis)


def _lanes(spans: Sequence[Span]) -> list[int]:
    busy: list[tuple[float, int]] = []
    free: list[int] = []
    lanes = []
    for span in spans:
        while busy and busy[0][0] <= span.start + 1e-6:
            heapq.heappush(free, heapq.heappop(busy)[1])
        lanes.append(heapq.heappop(free) if free else len(busy))
        heapq.heappush(busy, (span.end or 0, lanes[-1]))
    return lanes


def use_over_time(jobs: Sequence[JobActivity], origin: float) -> list[Figure]:
    """Draw a figure for each resource that was used, with a line for each job."""
    sampled = [(job.name, job.progress.samples) for job in jobs if job.progress.samples][:12]
    unit, seconds = _unit(max((samples[-1].at - origin for _, samples in sampled), default=0))
    figures = []
    for label, measure in _MEASURES.items():
        traces: list[Figure] = [
            {
                "mode": "lines",
                "hovertext": _text(name),
                "x": [(sample.at - origin) / seconds for sample in samples],
                "y": [measure(sample) for sample in samples],
            }
            for name, samples in sampled
        ]
        if any(any(trace["y"]) for trace in traces):
            figures.append(_figure(traces, unit, label, 220, yaxis={"rangemode": "tozero"}))
    return figures


def _over_gpus(
    sample: NodeSampled, field: str, combine: Callable[[list[float]], float]
) -> float | None:
    """Combine one reading of those GPUs that have it."""
    readings = [getattr(gpu, field) for gpu in sample.gpus if gpu]
    known = [reading for reading in readings if reading is not None]
    return combine(known) if known else None


_MEASURES: dict[str, Callable[[NodeSampled], float | None]] = {
    "CPUs in use": lambda sample: sample.cpus,
    "Memory, GB": lambda sample: sample.memory / GIB,
    "GPU use, %": lambda sample: _over_gpus(sample, "use", statistics.fmean),
    "SM activity, %": lambda sample: _over_gpus(sample, "sm", statistics.fmean),
    "GPU power, W": lambda sample: _over_gpus(sample, "watts", sum),
    "GPU memory, GB": lambda sample: _over_gpus(sample, "memory", lambda sizes: sum(sizes) / GIB),
}


def scatter(name: str, scores: Sequence[tuple[Trial, float]], metric: str) -> Figure | None:
    found = [(trial, trial.params[name], score) for trial, score in scores if name in trial.params]
    if len({value.text for _, value, _ in found}) < 2:
        return None
    numbers = [value.data for _, value, _ in found if type(value.data) in (int, float)]
    kind = "category"
    if len(numbers) == len(found):
        kind = "log" if 0 < 100 * min(numbers) <= max(numbers) else "linear"
    trace = {
        "mode": "markers",
        "marker": {"color": BLUE, "opacity": 0.6},
        "x": [_text(value.text, 40) for _, value, _ in found] if kind == "category" else numbers,
        "y": [score for _, _, score in found],
        "hovertext": [_text(trial.describe()) for trial, _, _ in found],
    }
    return _figure([trace], name, metric, xaxis={"type": kind})


def curves(series: Sequence[tuple[Trial, list[list[float | None]]]], metric: str) -> Figure:
    """The first, which is the best trial's, is drawn on top."""
    traces = [
        {
            "mode": "lines",
            "line": {"color": GREY, "width": 1} if rank else {"color": BLUE, "width": 3},
            "x": [step for step, _ in points],
            "y": [value for _, value in points],
            "hovertext": _text(trial.describe()),
        }
        for rank, (trial, points) in enumerate(series)
    ]
    return _figure(traces[::-1], "report", metric)
