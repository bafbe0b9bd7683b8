"""Finds the trials that a user means, by their ids, their values, or how they have ended."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from packer._manifest.tree import parse_scalar
from packer._manifest.yaml_file import parse_yaml
from packer._model import InputError, Sweep, Trial, Value, suggest
from packer._model.errors import check_parameter_name, split_option
from packer._model.trial import parameter_names
from packer._results import best_of
from packer._results.outcome import failed_among
from packer._trials.expand import with_all_trials
from packer._trials.outcomes import read_outcomes

BEST = "best"
FAILED = "failed"


def split_manifest(words: Sequence[str], default: Path) -> tuple[Path, list[str]]:
    """Return the manifest that the first word names, or else the default, and the other words."""
    if words and (os.path.isfile(words[0]) or ("=" not in words[0] and Path(words[0]).suffix)):
        return Path(words[0]), list(words[1:])
    return default, list(words)


def select(sweep: Sweep, words: Sequence[str]) -> tuple[Sweep, list[Trial]]:
    """Return the trials that fit the words, after their stage. Raises InputError.

    Each kind of word narrows the choice. The stage is that of the ids, or else the last that fits.
    """
    conditions = [word for word in words if "=" in word and not _is_trial_folder(word)]
    starts = [Path(word).name for word in words if word not in (BEST, FAILED, *conditions)]
    if starts:
        sweep, named = _by_ids(sweep, starts)
        trials = [t for t in matching(sweep, conditions, by_spelling=True) if t.id in named]
        if not trials:
            raise InputError(f"none of those trials has {' and '.join(conditions)}")
        trials = _failed_among(sweep, trials) if FAILED in words else trials
    elif conditions or FAILED in words:
        sweep, trials = _last_that_fits(sweep, conditions, only_failed=FAILED in words)
    else:
        trials = list(sweep.trials)
    if BEST in words:
        trials = [_best_among(sweep, trials)]
    return sweep, trials


def _is_trial_folder(word: str) -> bool:
    return Path(word).parent.name == "trials" and os.path.isdir(word)


def _last_first(sweep: Sweep) -> Iterator[Sweep]:
    """Yield the sweep, and then each earlier stage with all of its trials."""
    yield sweep
    if sweep.earlier:
        yield from _last_first(with_all_trials(sweep.earlier.sweep))


def _last_that_fits(
    sweep: Sweep, conditions: Sequence[str], *, only_failed: bool
) -> tuple[Sweep, list[Trial]]:
    """Return the last stage that has such trials, and those. It may be that none has failed."""
    errors, has_matched = [], False
    for stage in _last_first(sweep):
        if stage.earlier and not stage.trials:
            continue
        try:
            trials = matching(stage, conditions, by_spelling=True)
        except InputError as error:
            errors.append(error)
            continue
        has_matched = True
        if only_failed:
            trials = _failed_among(stage, trials)
        if trials:
            return stage, trials
    if not has_matched:
        raise errors[0]
    return sweep, []


def _by_ids(sweep: Sweep, starts: Sequence[str]) -> tuple[Sweep, set[str]]:
    """Return the ids that start so, after their stage."""
    stages = {trial.id: stage for stage in _last_first(sweep) for trial in stage.trials}
    named = []
    for start in starts:
        found = [trial_id for trial_id in stages if start and trial_id.startswith(start)]
        if len(found) > 1:
            cause = f"{len(found):,} trials have an id that starts with '{start}'"
            raise InputError(f"{cause}; type more")
        if not found:
            listed = "`sweeppack status` and summary.csv list the ids"
            fix = suggest(start, (BEST, FAILED, *stages), listed)
            raise InputError(f"the sweep '{sweep.name}' has no trial '{start}'; {fix}")
        named += found
    stage = stages[named[0]]
    for trial_id in named:
        if stages[trial_id] is not stage:
            cause = f"{named[0]} is of '{stage.name}', and {trial_id} of '{stages[trial_id].name}'"
            raise InputError(f"{cause}; name the trials of one stage at a time")
    return stage, set(named)


def _failed_among(sweep: Sweep, trials: Sequence[Trial]) -> list[Trial]:
    outcomes = read_outcomes(sweep)
    return failed_among(trials, outcomes)


def _best_among(sweep: Sweep, trials: Sequence[Trial]) -> Trial:
    if not sweep.objective:
        raise InputError(f"'{sweep.name}' has no `objective`, so no trial is the best; add one")
    outcomes = read_outcomes(sweep)
    best = best_of(
        sweep, {trial.id: outcomes[trial.id] for trial in trials if trial.id in outcomes}
    )
    if best is None:
        cause = f"no such trial has ended with a clear value of '{sweep.objective.metric}'"
        raise InputError(f"{cause}, so none is the best; see `sweeppack status`")
    return best.trial


def matching(sweep: Sweep, conditions: Sequence[str], *, by_spelling: bool = False) -> list[Trial]:
    """Return the trials that have, for every name in the conditions, one of its values.

    With ``by_spelling``, ``3.10`` means ``3.1`` too only if no trial spells it ``3.10``.
    """
    found = list(sweep.trials)
    for name, texts in _values_by_name(sweep, conditions).items():
        fitting: set[str] = set()
        for text in texts:
            spelt_so = {trial.id for trial in sweep.trials if _text_of(trial, name) == text}
            fitting |= spelt_so
            if not (by_spelling and spelt_so):
                fitting |= _meaning_the_same(sweep.trials, name, text)
        found = [trial for trial in found if trial.id in fitting]
    if conditions and not found:
        raise InputError(f"no trial has {' and '.join(conditions)}; summary.csv lists the values")
    return found


def _values_by_name(sweep: Sweep, conditions: Sequence[str]) -> dict[str, list[str]]:
    names = ["id", "shard"] if sweep.data else ["id"]
    if sweep.earlier:
        names.append("parent")
    names += parameter_names(sweep.trials)
    wanted: dict[str, list[str]] = {}
    for condition in conditions:
        name, text = split_option("--where", condition)
        check_parameter_name(name, names)
        wanted.setdefault(name, []).append(text)
    return wanted


def _text_of(trial: Trial, name: str) -> str | None:
    """Return the trial's value as it is written, or None if it has none of that name."""
    if value := trial.params.get(name):
        return value.text
    if name == "shard" and trial.shard:
        return str(trial.shard.number)
    if name == "parent" and trial.parent:
        return trial.parent.id
    return trial.id if name == "id" else None


def _meaning_the_same(trials: Sequence[Trial], name: str, text: str) -> set[str]:
    """Return the trials whose value is what the text would mean in a manifest."""
    data = parse_scalar(text)
    if text.startswith(("[", "{")):
        with contextlib.suppress(InputError):
            data = parse_yaml(text, name, []).data
    wanted = Value(data, text)
    return {t.id for t in trials if name in t.params and t.params[name].matches(wanted)}
