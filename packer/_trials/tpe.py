"""TPE, a round at a time. The suggestions are stored, and Optuna is told the history anew."""

import hashlib
import math
import statistics
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from packer._manifest.sampling import draws
from packer._model import NodeType, Sweep, Trial
from packer._model.axis import Axis, Search, Setting
from packer._model.errors import needs_extra
from packer._protocol.files import read_object, write_object
from packer._results import Outcome, ResultFolder, score_of

_REPEATS = 20
"""Suggestions in a row that are not new, after which random draws are tried."""
_DRAWS = 20_000


def _stored(sweep: Sweep) -> list[dict[str, str]]:
    return list(read_object(ResultFolder(sweep.results).search).get("settings", ()))


def _settings(search: Search, stored: Sequence[Mapping[str, str]]) -> Iterator[tuple[int, Setting]]:
    """Those that the manifest still allows, each with the number of its grid."""
    for texts in stored:
        for number, grid in enumerate(search.grids):
            values = {n: v for n, axis in grid.items() if (v := axis.named(texts.get(n, "\0")))}
            if values.keys() == grid.keys() == texts.keys() and search.trials_of(values):
                yield number, values
                break


def with_suggested(sweep: Sweep, more: Sequence[Setting] = ()) -> Sweep:
    if not (search := sweep.search):
        return sweep
    settings = [setting for _, setting in _settings(search, _stored(sweep))][: search.count]
    settings += more
    trials = {trial.id: trial for setting in settings for trial in search.trials_of(setting)}
    each = len(trials) // len(settings) if settings else len(_sample(search))
    left = 0 if _is_used_up(sweep) else search.count - len(settings)
    return replace(sweep, trials=tuple(trials.values()), to_come=left * each)


def _space(search: Search) -> str:
    grids = [[(name, replace(a, where=None)) for name, a in g.items()] for g in search.grids]  # type: ignore[arg-type]
    return repr([grids, search.excluded])


def _is_used_up(sweep: Sweep) -> bool:
    assert sweep.search
    return read_object(ResultFolder(sweep.results).search).get("used_up") == _space(sweep.search)


def _sample(search: Search) -> list[Trial]:
    """The trials of some one setting."""
    drawn = zip(range(_DRAWS), draws(search.grids, "random", search.seed), strict=False)
    return next(filter(None, (search.trials_of(setting) for _, setting in drawn)), [])


def round_size(sweep: Sweep, nodes: Sequence[NodeType]) -> int:
    """Settings that fill the nodes once; but a search needs at least two rounds to learn."""
    search = sweep.search
    assert search
    repeats = _sample(search)
    need = repeats[0].resources
    need = need if any(node.gpus for node in nodes) else replace(need, gpus=0, gpu_memory=0)
    capped = sum(node.at_once(need) * node.max_count for node in nodes if node.max_count)
    slots = max(capped, *(node.at_once(need) for node in nodes))
    return search.batch or max(1, min(slots // len(repeats), math.ceil(search.count / 2)))


def advance(sweep: Sweep, outcomes: Mapping[str, Outcome], size: int, *, store: bool) -> Sweep:
    """With up to ``size`` more settings."""
    search = sweep.search
    assert search
    stored = _stored(sweep)
    history = []
    for number, setting in _settings(search, stored):
        scores = [
            score_of(outcome, sweep.objective)
            for trial in search.trials_of(setting)
            if (outcome := outcomes.get(trial.id)) and not outcome.failed
        ]
        whole = [score for score in scores if score is not None]
        history.append((number, setting, statistics.fmean(whole) if whole else None))
    assert sweep.objective
    wanted = min(size, search.count - len(history))
    new = suggest(search, history, sweep.objective.maximize, wanted)
    if not store:
        return with_suggested(sweep, new)
    texts = [{name: value.text for name, value in setting.items()} for setting in new]
    record = {"version": 1, "settings": stored + texts}
    write_object(
        ResultFolder(sweep.results).search, record | ({} if new else {"used_up": _space(search)})
    )
    return with_suggested(sweep)


def suggest(
    search: Search, history: Sequence[tuple[int, Setting, float | None]], maximize: bool, size: int
) -> list[Setting]:
    """New settings. One with no score counts as the worst, so that the search moves away."""
    with needs_extra("search"):
        import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    seed = int.from_bytes(hashlib.sha256(f"{search.seed} {len(history)}".encode()).digest()[:4])
    grids = search.grids
    which = optuna.distributions.CategoricalDistribution(range(len(grids)))
    spaces = [
        {f"{number} {name}": _distribution(axis) for name, axis in grid.items() if axis.size > 1}
        for number, grid in enumerate(grids)
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sampler = optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=8, multivariate=True, group=True, constant_liar=True
        )
        study = optuna.create_study(sampler=sampler)
        sign = -1 if maximize else 1
        worst = max((sign * score for *_, score in history if score is not None), default=0) + 1
        for number, setting, score in history:
            place = {
                key: _place(grids[number][n], setting[n])
                for key in spaces[number]
                for n in [key.partition(" ")[2]]
            }
            study.add_trial(
                optuna.trial.create_trial(
                    params={"grid": number, **place},
                    distributions={"grid": which, **spaces[number]},
                    value=worst if score is None else sign * score,
                )
            )

        def ask() -> Setting:
            trial = study.ask({"grid": which})
            number = trial.params["grid"]
            return {
                name: _pick(trial, f"{number} {name}", axis) for name, axis in grids[number].items()
            }

        seen = {_key(setting) for _, setting, _ in history}
        random = draws(grids, "random", seed)
        found: list[Setting] = []
        misses = 0
        while len(found) < size and misses < _DRAWS:
            setting = ask() if misses < _REPEATS else next(random)
            is_new = _key(setting) not in seen and search.trials_of(setting)
            seen.add(_key(setting))
            found += [setting] if is_new else []
            misses = 0 if is_new else misses + 1
    return found


def _key(setting: Setting) -> tuple[tuple[str, str], ...]:
    return tuple(sorted((name, value.text) for name, value in setting.items()))


def _distribution(axis: Axis) -> Any:
    """Numbers are searched by their quantile, which serves every distribution alike."""
    from optuna import distributions

    if axis.choices:
        return distributions.CategoricalDistribution(range(len(axis.choices)))
    return distributions.FloatDistribution(0, 1)


def _place(axis: Axis, value: Any) -> float:
    return axis.choices.index(value) if axis.choices else axis.quantile(value)


def _pick(trial: Any, key: str, axis: Axis) -> Any:
    if axis.size == 1:
        return axis.nth(0)
    if axis.choices:
        return axis.nth(trial.suggest_categorical(key, range(len(axis.choices))))
    return axis.at(trial.suggest_float(key, 0, 1))
