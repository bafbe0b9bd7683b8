"""``sweeppack rerun`` and ``run --first``: which trials they mean."""

from collections.abc import Sequence

from packer._driver.trial_states import unfinished
from packer._manifest.tree import meaning
from packer._model import InputError, Sweep, Trial, suggest
from packer._results import ResultFolder
from packer._snapshot.staleness import Staleness
from packer._trials import tpe


def first_trials(sweep: Sweep, count: int) -> tuple[Sweep, list[Trial]]:
    """The first that have no result. A search suggests them if need be."""
    folder = ResultFolder(sweep.results)
    outcomes = folder.outcomes()
    if sweep.to_come and (more := count - len(unfinished(sweep.trials, outcomes))) > 0:
        with folder.lock_if_no_driver() as is_ours:
            sweep = tpe.advance(sweep, outcomes, more, store=True) if is_ours else sweep
    return sweep, unfinished(sweep.trials, outcomes)[:count]


def last_backend(sweep: Sweep) -> str:
    jobs = sorted(ResultFolder(sweep.results).jobs(), key=lambda job: job.path.stat().st_mtime)
    return str(jobs[-1].record["backend"]) if jobs else "local"


def to_rerun(sweep: Sweep, *, stale: bool, where: Sequence[str]) -> list[Trial]:
    outcomes = ResultFolder(sweep.results).outcomes()
    among = Staleness(sweep, outcomes).ids if stale else outcomes
    return [trial for trial in _matching(sweep, where) if trial.id in among]


def _matching(sweep: Sweep, where: Sequence[str]) -> list[Trial]:
    """Values for one name are alternatives; all names must match."""
    wanted: dict[str, list[str]] = {}
    names = ["id", "shard"] if sweep.data else ["id"]
    names += dict.fromkeys(name for trial in sweep.trials for name in trial.params)
    for condition in where:
        name, equals, text = condition.partition("=")
        if not equals:
            raise InputError(f"--where {condition} has no value; write --where {condition}=VALUE")
        if name not in names:
            raise InputError(f"no parameter is named '{name}'; {suggest(name, names)}")
        wanted.setdefault(name, []).append(text)

    def has(trial: Trial, name: str, text: str) -> bool:
        if value := trial.params.get(name):
            same_kind = isinstance(value.data, bool) == isinstance(meaning(text), bool)
            return value.text == text or (same_kind and value.data == meaning(text))
        return text == {"id": trial.id, "shard": trial.shard and str(trial.shard.number)}.get(name)

    found = [t for t in sweep.trials if all(any(has(t, n, x) for x in wanted[n]) for n in wanted)]
    if where and not found:
        raise InputError(f"no trial has {' and '.join(where)}; summary.csv lists the values")
    return found
