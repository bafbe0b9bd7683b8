"""``summary.csv``: a row per trial, best first."""

import csv
import io
from collections.abc import Callable, Iterator, Mapping

from packer._model import Sweep, Value
from packer._results.folder import Outcome
from packer._results.ranking import ranked


def summary_rows(
    sweep: Sweep, outcomes: Mapping[str, Outcome], as_text: Callable[[str], str] = str
) -> Iterator[list[object]]:
    """The header, then the trials. Users' text goes through ``as_text``."""
    trials, objective = sweep.trials, sweep.objective
    params = list(dict.fromkeys(name for trial in trials for name in trial.params))
    seen = {name for t in trials if t.id in outcomes for name in outcomes[t.id].metrics}
    metrics = sorted(seen, key=lambda name: (not objective or name != objective.metric, name))
    header = ["id", "state", *(("shard", "rows") if sweep.data else ())]
    for prefix, names in (("param.", params), ("metric.", metrics)):
        for name in names:
            while name in header:
                name = prefix + name
            header.append(name)
    yield [as_text(name) for name in header]
    for trial in ranked(sweep, outcomes):
        outcome = outcomes.get(trial.id)
        found = outcome.metrics if outcome else {}
        yield [
            trial.id,
            outcome.state if outcome else "pending",
            *((trial.shard.number, trial.shard.rows) if trial.shard else ()),
            *(_cell(trial.params.get(name), as_text) for name in params),
            *(found.get(name) for name in metrics),
        ]


def summary_text(sweep: Sweep, outcomes: Mapping[str, Outcome]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(summary_rows(sweep, outcomes, _as_text))
    return text.getvalue()


def _cell(value: Value | None, as_text: Callable[[str], str]) -> str:
    if value is None or value.data is None:
        return ""
    return as_text(value.text) if isinstance(value.data, str) else value.text


def _as_text(text: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    risky = text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(tuple("=+-@"))
    return "'" + text if risky else text
