"""The last message of a run."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from packer._model import Sweep, Trial, suggest
from packer._model.units import MIB, count, format_size
from packer._reports.terminal import shown
from packer._results import Outcome, ResultFolder, best_of
from packer._results.log_tail import last_lines

_MAX_FAILURES = 20


def closing_lines(
    sweep: Sweep, trials: Sequence[Trial], outcomes: Mapping[str, Outcome], base: Path
) -> Iterator[str]:
    """``trials`` are the ones that this call was about; paths are shown relative to ``base``."""
    folder = ResultFolder(sweep.results)
    yield f"{sweep.name}: {tally(trials, outcomes)}"
    failed = [t for t in trials if t.id in outcomes and outcomes[t.id].failed]
    for trial in failed[:_MAX_FAILURES]:
        line, log = failure_of(trial, outcomes[trial.id], folder)
        yield f"{line}\n  {shown(log, base)}"
        if trial is failed[0]:
            yield from (f"  | {line}" for line in last_lines(log, 6))
    if len(failed) > _MAX_FAILURES:
        yield f"and {count(len(failed) - _MAX_FAILURES, 'more failed trial')}, in the summary"
    yield from _outgrown(trials, outcomes)
    yield from _best(sweep, outcomes, base)
    if written := [
        shown(path, base) for path in (folder.summary, folder.settings) if path.exists()
    ]:
        yield f"Summary: {' and '.join(written)}"


def tally(trials: Sequence[Trial], outcomes: Mapping[str, Outcome]) -> str:
    states = Counter(outcomes[t.id].state if t.id in outcomes else "not finished" for t in trials)
    return ", ".join(f"{n:,} {state}" for state, n in states.most_common())


def failure_of(trial: Trial, outcome: Outcome, folder: ResultFolder) -> tuple[str, Path]:
    """A line that says why, and the log to look at."""
    status = outcome.status
    why = f"exit code {status.exit_code}" if status.cause == "exit" else str(status.cause)
    if status.detail:
        why += f": {status.detail}"
    paths = folder.trial(trial.id)
    logs = [paths.stderr, paths.stdout]
    log = next((log for log in logs if last_lines(log, 1)), logs[0])
    return f"Failed ({why}): {trial.describe()[:200]}", log


def _outgrown(trials: Sequence[Trial], outcomes: Mapping[str, Outcome]) -> Iterator[str]:
    needed: dict[str, list[Trial]] = {}
    for trial in trials:
        outcome = outcomes.get(trial.id)
        if outcome and not outcome.failed and (more := _more_than_declared(trial, outcome)):
            needed.setdefault(", ".join(more), []).append(trial)
    for line, alike in list(needed.items())[:5]:
        yield (
            f"{count(len(alike), 'trial')}, such as {alike[0].describe()[:100]}, needed more "
            f"memory than declared. Give them `resources: {{{line}}}` in the manifest."
        )


def _more_than_declared(trial: Trial, outcome: Outcome) -> list[str]:
    """Return the manifest's entries for what a trial was given after running out of memory."""
    had, asked = outcome.status.resources, trial.resources
    if had is None or outcome.status.attempts <= 1 or asked.auto:
        return []
    entries = []
    if had.gpus > asked.gpus:
        entries.append(f"gpus: {had.gpus:g}")
    if had.gpu_memory > asked.gpu_memory:
        entries.append(f"gpu_memory: {format_size(had.gpu_memory)}")
    if had.memory > asked.memory:  # It may have outgrown even that, unharmed.
        used = math.ceil(outcome.usage.memory / MIB) * MIB
        entries.append(f"memory: {format_size(max(had.memory, used))}")
    return entries


def _best(sweep: Sweep, outcomes: Mapping[str, Outcome], base: Path) -> Iterator[str]:
    if best := best_of(sweep, outcomes):
        where = shown(ResultFolder(sweep.results).trial(best.trial.id).result, base)
        yield f"Best: {best.metric} {best.score:g} with {best.words}\n  {where}"
    elif finished := [outcome for outcome in outcomes.values() if not outcome.failed]:
        yield from missing_objective(sweep, finished)


def missing_objective(sweep: Sweep, outcomes: Sequence[Outcome]) -> Iterator[str]:
    if sweep.objective:
        metric = sweep.objective.metric
        seen = sorted({name for outcome in outcomes for name in outcome.metrics} - {metric})
        fix = suggest(metric, seen, f"print a line such as '{metric}: 0.97'")
        names = ", ".join(seen[:15]) or "none"
        yield f"No trial has reported a number for '{metric}' (seen: {names}); {fix}"
