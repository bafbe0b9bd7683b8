"""Lays the running trials out as a table, from their entries in ``status --json``."""

import sys
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rich.cells import cell_len, set_cell_size

from packer._model.units import count
from packer._protocol.live import evenly_spaced
from packer._reports.terminal import printable_line

_Entry = Mapping[str, Any]
_CURVE_WIDTH = 10
_BLOCKS = "▁▂▃▄▅▆▇█"
_ASCII_LEVELS = "_.-~^"
_LONGEST_CELL = 16
_LEAST_ROOM = 20
"""For parameters that wrap beside the other columns. With less they start on a line below."""
_LONGEST_PARAMETERS = 300


@dataclass(frozen=True)
class RowLayout:
    """How much room the table has."""

    width: int
    most_rows: int | None = None
    """With a limit, each trial keeps to one line."""
    has_curves: bool = False


@dataclass(frozen=True)
class _Column:
    title: str
    cells: list[str]
    is_number: bool = False

    def padded(self) -> list[str]:
        texts = [_cut(printable_line(text), _LONGEST_CELL) for text in (self.title, *self.cells)]
        width = max(map(len, texts))
        return [text.rjust(width) if self.is_number else text.ljust(width) for text in texts]


def running_rows(trials: Sequence[_Entry], layout: RowLayout) -> Iterator[str]:
    """Yield a heading and a row for each of these trials that is running."""
    running = [trial for trial in trials if trial["state"] == "running"]
    if not running:
        return
    listed = running[: layout.most_rows]
    hosts = {_hosts_of(trial) for trial in listed}
    columns = [column.padded() for column in _columns(listed, layout, shows_hosts=len(hosts) > 1)]
    heading, *rows = ("  ".join(cells) + "  " for cells in zip(*columns, strict=True))
    common_host = min(hosts) if len(hosts) == 1 else ""
    yield f"Running on {printable_line(common_host)}:" if common_host else "Running:"
    yield _cut(heading + "parameters", layout.width)
    varied = _varied_names(trials)
    for row, trial in zip(rows, listed, strict=True):
        yield from _with_parameters(row, trial, varied, layout)
    if len(listed) < len(running):
        yield f"and {len(running) - len(listed):,} more, which `sweeppack status` lists"
    if doubted := [trial for trial in running if trial["doubt"]]:
        metric, doubt = doubted[0]["metric"], doubted[0]["doubt"]
        yield f"? In {count(len(doubted), 'running trial')}, the objective '{metric}' {doubt}"


def _columns(trials: Sequence[_Entry], layout: RowLayout, *, shows_hosts: bool) -> list[_Column]:
    """Return all columns before the parameters, less those that would say nothing."""
    names = Counter(trial["metric"] for trial in trials if trial["metric"])
    metric = max(names, key=names.__getitem__, default="")
    columns = [_Column("id", [trial["id"] for trial in trials])]
    counter = "step"
    if all(trial["step"] is None for trial in trials) and any(t["epoch"] for t in trials):
        counter = "epoch"
    columns.append(_Column(counter, [_progress_of(t, counter) for t in trials], is_number=True))
    if metric:
        columns.append(_Column(metric, [_value_of(t, metric) for t in trials], is_number=True))
    if metric and layout.has_curves:
        curves = [
            small_curve(t["curve"]["values"]) if t["metric"] == metric else "" for t in trials
        ]
        columns.append(_Column("curve".ljust(_CURVE_WIDTH), curves))
    if shows_hosts:
        columns.append(_Column("host", [_hosts_of(trial) or "-" for trial in trials]))
    if any(trial["gpus"] for trial in trials):
        columns.append(_Column("GPU", [_gpus_of(trial) for trial in trials]))
    return [*columns, _Column("age", [_age(trial["age_s"]) for trial in trials], is_number=True)]


def _progress_of(trial: _Entry, counter: str) -> str:
    if trial[counter] is not None:
        return f"{trial[counter]:.10g}"
    return "-" if trial["epoch"] is None else f"epoch {trial['epoch']:g}"


def _value_of(trial: _Entry, metric: str) -> str:
    if trial["doubt"]:
        return "?"
    if metric not in trial["metrics"]:
        return "-"
    value = trial["metrics"][metric]
    return "nan" if value is None else f"{value:g}"


def _hosts_of(trial: _Entry) -> str:
    """Name its host without the domain, and count its further nodes."""
    if not trial["hosts"]:
        return ""
    first, *others = trial["hosts"]
    name = first if first[:1].isdigit() else first.partition(".")[0]
    return f"{name}+{len(others)}" if others else str(name)


def _gpus_of(trial: _Entry) -> str:
    """List its GPUs. Of a UUID, the start is enough."""
    return ",".join(gpu[:8] for gpu in trial["gpus"]) or "-"


def _age(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def small_curve(values: Sequence[float | None]) -> str:
    """Draw values in a few characters, from their lowest to their highest. NaN is a ``!``."""
    values = evenly_spaced(values, _CURVE_WIDTH)
    is_unicode = (sys.stdout.encoding or "utf-8").lower().startswith("utf")
    levels = _BLOCKS if is_unicode else _ASCII_LEVELS
    halves = [value / 2 for value in values if value is not None]  # Their range cannot overflow.
    low, high = min(halves, default=0), max(halves, default=0)

    def level(value: float | None) -> str:
        if value is None:
            return "!"
        share = (value / 2 - low) / (high - low) if high > low else 0.5
        return levels[round(share * (len(levels) - 1))]

    return "".join(map(level, values))


def _varied_names(trials: Sequence[_Entry]) -> set[str]:
    """Return the parameters in which the trials differ."""
    first = trials[0]["params"]
    return {
        name
        for trial in trials
        for name in trial["params"].keys() | first.keys()
        if trial["params"].get(name) != first.get(name)
    }


def _with_parameters(row: str, trial: _Entry, varied: set[str], layout: RowLayout) -> Iterator[str]:
    """End a row with the parameters that vary, and with the others if they fit its line."""
    words = {name: printable_line(f"{name}={text}") for name, text in trial["typed"].items()}
    telling = [word for name, word in words.items() if name in varied or not varied]
    if "shard" in trial:
        telling.insert(0, f"shard={trial['shard']}")
    text = " ".join([*telling, *(word for word in words.values() if word not in telling)])
    room = layout.width - len(row)
    if cell_len(text) > room:
        text = _cut(" ".join(telling), _LONGEST_PARAMETERS)
    if cell_len(text) <= room or layout.most_rows is not None:
        yield _cut(row + text, layout.width).rstrip()
        return
    indent = " " * len(row)
    if room < _LEAST_ROOM:
        yield row.rstrip()
        row = indent = "    "
    yield from textwrap.wrap(
        text,
        layout.width,
        initial_indent=row,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _cut(text: str, width: int) -> str:
    """Shorten a text to so many columns, of which a character may take two."""
    return text if cell_len(text) <= width else set_cell_size(text, max(0, width - 2)) + ".."
