"""Which trial is the best. With ``repeat`` or ``data``, the best one of the best setting."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass

from packer._model import Objective, Sweep, Trial
from packer._results.outcome import Outcome

_STATES = ("succeeded", "stopped", "failed", "pending")


@dataclass(frozen=True)
class Group:
    """A setting: one trial, or its repeats or shards with the best first."""

    trials: list[Trial]
    scores: list[float]

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.scores) if self.scores else None

    @property
    def spread(self) -> float | None:
        """The sample standard deviation."""
        return statistics.stdev(self.scores) if len(self.scores) > 1 else None

    @property
    def missing(self) -> int:
        return len(self.trials) - len(self.scores)


@dataclass(frozen=True)
class Best:
    trial: Trial
    metric: str
    score: float
    params: Mapping[str, object]
    """Without those that are repeated over."""
    words: str


def score_of(outcome: Outcome | None, objective: Objective | None) -> float | None:
    if not outcome or not objective:
        return None
    if objective.best and (both := (outcome.status.ranges or {}).get(objective.metric)):
        extreme: float = both[objective.maximize]
        return extreme
    return outcome.metrics.get(objective.metric)


def groups(sweep: Sweep, outcomes: Mapping[str, Outcome]) -> list[Group]:
    """Best first. Whole settings come before the others, and a missing or NaN metric is last."""
    sign = -1 if sweep.objective and sweep.objective.maximize else 1

    # A stopped trial's last value is not its final one, but its best value is as good as any.
    takes_best = bool(sweep.objective and sweep.objective.best)

    def rank(trial: Trial) -> tuple[int, bool, float]:
        outcome = outcomes.get(trial.id)
        score, state = score_of(outcome, sweep.objective), outcome.state if outcome else "pending"
        place = 0 if takes_best and state == "stopped" else _STATES.index(state)
        return place, score is None, sign * (score or 0)

    is_grouped = bool(sweep.repeat or sweep.data)
    alike: dict[object, list[Trial]] = {}
    for trial in sorted(sweep.trials, key=rank):
        setting = tuple((n, v.text) for n, v in trial.params.items() if n not in sweep.repeat)
        alike.setdefault(setting if is_grouped else trial.id, []).append(trial)
    found = []
    for trials in alike.values():
        ended = (outcomes[t.id] for t in trials if t.id in outcomes and not outcomes[t.id].failed)
        scores = (score_of(outcome, sweep.objective) for outcome in ended)
        found.append(Group(trials, [score for score in scores if score is not None]))
    if is_grouped:
        found.sort(
            key=lambda g: (
                not g.scores,
                g.missing > 0,
                rank(g.trials[-1])[0] == 1,
                sign * (g.mean or 0),
            )
        )
    return found


def ranked(sweep: Sweep, outcomes: Mapping[str, Outcome]) -> list[Trial]:
    return [trial for group in groups(sweep, outcomes) for trial in group.trials]


def best_of(sweep: Sweep, outcomes: Mapping[str, Outcome]) -> Best | None:
    for group in groups(sweep, outcomes) if sweep.objective else ():
        if sweep.objective and group.mean is not None:
            trial = group.trials[0]
            params = {n: value for n, value in trial.params.items() if n not in sweep.repeat}
            setting = Trial(trial.id, params, trial.resources)
            words = setting.describe()[:300]
            if sweep.repeat or sweep.data:
                spread = "" if group.spread is None else f", spread {group.spread:.3g}"
                words += f" (mean of {len(group.scores)} of {len(group.trials)}{spread})"
            return Best(trial, sweep.objective.metric, group.mean, setting.data, words)
    return None
