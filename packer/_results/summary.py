"""``summary.csv``: a row per trial, best first."""

import csv
import io
from collections.abc import Mapping, Sequence

from packer._model import Objective, Trial, Value
from packer._results.folder import Outcome

_STATES = ("succeeded", "stopped", "failed", "pending")


def ranked(
    trials: Sequence[Trial], outcomes: Mapping[str, Outcome], objective: Objective | None
) -> list[Trial]:
    """By state, then by the objective; a missing or NaN metric ranks last."""

    def rank(trial: Trial) -> tuple[int, bool, float]:
        outcome = outcomes.get(trial.id)
        state = _STATES.index(outcome.state if outcome else "pending")
        score = outcome.metrics.get(objective.metric) if outcome and objective else None
        if score is None:
            return state, True, 0
        return state, False, -score if objective and objective.maximize else score

    return sorted(trials, key=rank)


def summary_text(
    trials: Sequence[Trial], outcomes: Mapping[str, Outcome], objective: Objective | None
) -> str:
    params = list(dict.fromkeys(name for trial in trials for name in trial.params))
    seen = {name for t in trials if t.id in outcomes for name in outcomes[t.id].metrics}
    metrics = sorted(seen, key=lambda name: (not objective or name != objective.metric, name))
    header = ["id", "state"]
    for prefix, names in (("param.", params), ("metric.", metrics)):
        for name in names:
            while name in header:
                name = prefix + name
            header.append(name)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_as_text, header))
    for trial in ranked(trials, outcomes, objective):
        outcome = outcomes.get(trial.id)
        found = outcome.metrics if outcome else {}
        writer.writerow(
            [trial.id, outcome.state if outcome else "pending"]
            + [_cell(trial.params.get(name)) for name in params]
            + [found.get(name) for name in metrics]
        )
    return text.getvalue()


def _cell(value: Value | None) -> str:
    if value is None or value.data is None:
        return ""
    return _as_text(value.text) if isinstance(value.data, str) else value.text


def _as_text(text: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    risky = text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(tuple("=+-@"))
    return "'" + text if risky else text
