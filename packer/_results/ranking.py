"""Which trial is the best."""

from collections.abc import Mapping
from dataclasses import dataclass

from packer._model import Objective, Sweep, Trial
from packer._results.folder import Outcome

_STATES = ("succeeded", "stopped", "failed", "pending")


@dataclass(frozen=True)
class Best:
    trial: Trial
    metric: str
    score: float


def score_of(outcome: Outcome | None, objective: Objective | None) -> float | None:
    if not outcome or not objective:
        return None
    return outcome.metrics.get(objective.metric)


def ranked(sweep: Sweep, outcomes: Mapping[str, Outcome]) -> list[Trial]:
    """By state, then by the objective; a missing or NaN metric ranks last."""
    objective = sweep.objective

    def rank(trial: Trial) -> tuple[int, bool, float]:
        outcome = outcomes.get(trial.id)
        state = _STATES.index(outcome.state if outcome else "pending")
        score = score_of(outcome, objective)
        if score is None:
            return state, True, 0
        return state, False, -score if objective and objective.maximize else score

    return sorted(sweep.trials, key=rank)


def best_of(sweep: Sweep, outcomes: Mapping[str, Outcome]) -> Best | None:
    for trial in ranked(sweep, outcomes) if sweep.objective else ():
        outcome = outcomes.get(trial.id)
        if (
            outcome
            and not outcome.failed
            and (score := score_of(outcome, sweep.objective)) is not None
        ):
            assert sweep.objective
            return Best(trial, sweep.objective.metric, score)
    return None
