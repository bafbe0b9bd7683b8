"""``summary.csv``, a row per trial, and ``settings.csv``, a row per setting. Best first."""

import csv
import io
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path

from packer._model import Sweep, Value
from packer._results.folder import ResultFolder
from packer._results.outcome import Outcome
from packer._results.ranking import groups, ranked, score_of

TableRow = list[object]
ValueFormat = Callable[[Value], object]


def _typed(value: Value) -> object:
    return "" if value.data is None else value.text


def _header(fixed: Iterable[str], params: Iterable[str], metrics: Iterable[str] = ()) -> TableRow:
    header: TableRow = list(fixed)
    for prefix, names in (("param.", params), ("metric.", metrics)):
        for name in names:
            while name in header:
                name = prefix + name
            header.append(name)
    return header


def _names(sweep: Sweep) -> list[str]:
    return list(dict.fromkeys(name for trial in sweep.trials for name in trial.params))


def summary_rows(
    sweep: Sweep,
    outcomes: Mapping[str, Outcome],
    stale: Collection[str],
    show: ValueFormat = _typed,
) -> Iterator[TableRow]:
    """The header, then the trials. There is a column ``stale`` only if some are."""
    objective, params = sweep.objective, _names(sweep)
    seen = {name for t in sweep.trials if t.id in outcomes for name in outcomes[t.id].metrics}
    metrics = sorted(seen, key=lambda name: (not objective or name != objective.metric, name))
    is_mixed = any(trial.id in stale for trial in sweep.trials)
    fixed = ["id", "state", *["stale"] * is_mixed, *(("shard", "rows") if sweep.data else ())]
    yield _header(fixed, params, metrics)
    for trial in ranked(sweep, outcomes):
        outcome = outcomes.get(trial.id)
        found = dict(outcome.metrics) if outcome else {}
        if objective:
            found[objective.metric] = score_of(outcome, objective)
        yield [
            trial.id,
            outcome.state if outcome else "pending",
            *["stale" if trial.id in stale else ""] * is_mixed,
            *((trial.shard.number, trial.shard.rows) if trial.shard else ()),
            *(show(trial.params[name]) if name in trial.params else None for name in params),
            *(found.get(name) for name in metrics),
        ]


def setting_rows(
    sweep: Sweep, outcomes: Mapping[str, Outcome], show: ValueFormat = _typed
) -> Iterator[TableRow]:
    params = [name for name in _names(sweep) if name not in sweep.repeat]
    yield _header(("mean", "std", "count", "missing"), params)
    for group in groups(sweep, outcomes):
        values = group.trials[0].params
        yield [
            *(group.mean, group.spread, len(group.scores), group.missing),
            *(show(values[name]) if name in values else None for name in params),
        ]


def tables(
    sweep: Sweep, outcomes: Mapping[str, Outcome], stale: Collection[str]
) -> dict[Path, bytes]:
    folder = ResultFolder(sweep.results)
    found = {folder.summary: _csv(summary_rows(sweep, outcomes, stale, _cell))}
    if sweep.repeat:
        found[folder.settings] = _csv(setting_rows(sweep, outcomes, _cell))
    return found


def _csv(rows: Iterator[TableRow]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([[_as_text(str(name)) for name in next(rows)], *rows])
    return text.getvalue().encode()


def _cell(value: Value) -> object:
    return _as_text(value.text) if isinstance(value.data, str) else _typed(value)


def _as_text(text: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    risky = text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(tuple("=+-@"))
    return "'" + text if risky else text
