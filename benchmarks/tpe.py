"""Our search in rounds of 8, beside Optuna's own and random draws: ``python -m benchmarks.tpe``."""

import itertools
import math
import statistics
from collections.abc import Callable, Sequence

import optuna

from packer._manifest.sampling import draws
from packer._model import Location, Resources, Trial
from packer._model.axis import Axis, Search, Setting
from packer._trials.tpe_sampler import Observation, suggest

Function = Callable[[Sequence[float]], float]
Bounds = Sequence[tuple[float, float]]
_BATCH, _TRIALS, _SEEDS = 8, 96, 10


def branin(point: Sequence[float]) -> float:
    x, y = point
    bowl = (y - 5.1 / (4 * math.pi**2) * x**2 + 5 / math.pi * x - 6) ** 2
    return bowl + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x) + 10


def rosenbrock(point: Sequence[float]) -> float:
    return sum(100 * (b - a * a) ** 2 + (1 - a) ** 2 for a, b in itertools.pairwise(point))


def _grid(bounds: Bounds) -> dict[str, Axis]:
    where = Location("")
    return {str(n): Axis(where, "uniform", (), low, high) for n, (low, high) in enumerate(bounds)}


def _value(function: Function, setting: Setting) -> float:
    return function([value.data for value in setting.values()])


def ours(function: Function, bounds: Bounds, seed: int) -> float:
    search = Search([_grid(bounds)], _TRIALS, seed, _BATCH, lambda s: [Trial("", s, Resources())])
    history: list[Observation] = []
    while len(history) < _TRIALS:
        for setting in suggest(search, history, False, _BATCH):
            history.append(Observation(0, setting, _value(function, setting)))
    return min(score for _, _, score in history if score is not None)


def optunas(function: Function, bounds: Bounds, seed: int) -> float:
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    for _ in range(_TRIALS // _BATCH):
        asked = []
        for trial in (study.ask() for _ in range(_BATCH)):
            asked.append((trial, [trial.suggest_float(str(n), *b) for n, b in enumerate(bounds)]))
        for trial, point in asked:
            study.tell(trial, function(point))
    return study.best_value


def at_random(function: Function, bounds: Bounds, seed: int) -> float:
    drawn = itertools.islice(draws([_grid(bounds)], "random", seed), _TRIALS)
    return min(_value(function, setting) for setting in drawn)


def main() -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print(f"Best of {_TRIALS} trials, mean ± standard error over {_SEEDS} seeds\n")
    print("| Function | sweeppack | Optuna | Random |\n" + "|---" * 4 + "|")
    for function, bounds in ((branin, [(-5, 10), (0, 15)]), (rosenbrock, [(-2, 2)] * 4)):
        cells = []
        for method in (ours, optunas, at_random):
            found = [method(function, bounds, seed) for seed in range(_SEEDS)]
            cells.append(
                f"{statistics.fmean(found):.2f} ± {statistics.stdev(found) / _SEEDS**0.5:.2f}"
            )
        print(f"| {function.__name__}, {len(bounds)}-D | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
