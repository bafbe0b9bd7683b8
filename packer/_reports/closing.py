"""The last message of a run."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from packer._model import Sweep, Trial, suggest
from packer._model.units import MIB, count, format_size
from packer._reports.terminal import shown
from packer._results import Outcome, ResultFolder, best_of
from packer._results.io import last_lines

_MOST_FAILURES = 20


def closing_lines(
    sweep: Sweep, trials: Sequence[Trial], outcomes: Mapping[str, Outcome], base: Path
) -> Iterator[str]:
    """``trials`` are the ones that this call was about; paths are shown relative to ``base``."""
    folder = ResultFolder(sweep.results)
    yield f"{sweep.name}: {tally(trials, outcomes)}"
    failed = [t for t in trials if t.id in outcomes and outcomes[t.id].failed]
    for trial in failed[:_MOST_FAILURES]:
        line, log = failure_of(trial, outcomes[trial.id], folder)
        yield f"{line}\n  {shown(log, base)}"
        if trial is failed[0]:
            yield from (f"  | {line}" for line in last_lines(log, 6))
    if len(failed) > _MOST_FAILURES:
        yield f"and {count(len(failed) - _MOST_FAILURES, 'more failed trial')}, in the summary"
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
    why = f"exit code {status['exit_code']}" if status["cause"] == "exit" else status["cause"]
    why += f": {status['detail']}" if "detail" in status else ""
    logs = [folder.trial(trial.id) / name for name in ("stderr.log", "stdout.log")]
    log = next((log for log in logs if last_lines(log, 1)), logs[0])
    return f"Failed ({why}): {trial.describe()[:200]}", log


def _outgrown(trials: Sequence[Trial], outcomes: Mapping[str, Outcome]) -> Iterator[str]:
    needed: dict[str, list[Trial]] = {}
    for trial in trials:
        if (
            (outcome := outcomes.get(trial.id))
            and not outcome.failed
            and outcome.status["attempts"] > 1
        ):
            had, asked = dict(outcome.resources), trial.resources
            if had.get("memory", 0) > asked.memory:  # It may have outgrown even that, unharmed.
                had["memory"] = max(had["memory"], -(-outcome.usage.get("memory", 0) // MIB) * MIB)
            if asked.auto:
                continue
            more = [f"gpus: {had['gpus']:g}"] if had.get("gpus", 0) > asked.gpus else []
            more += [
                f"{key}: {format_size(had[key])}"
                for key in ("gpu_memory", "memory")
                if had.get(key, 0) > getattr(asked, key)
            ]
            if more:
                needed.setdefault(", ".join(more), []).append(trial)
    for line, alike in list(needed.items())[:5]:
        yield (
            f"{count(len(alike), 'trial')}, such as {alike[0].describe()[:100]}, needed more "
            f"memory than declared. Give them `resources: {{{line}}}` in the manifest."
        )


def _best(sweep: Sweep, outcomes: Mapping[str, Outcome], base: Path) -> Iterator[str]:
    if best := best_of(sweep, outcomes):
        where = shown(ResultFolder(sweep.results).trial(best.trial.id), base)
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
