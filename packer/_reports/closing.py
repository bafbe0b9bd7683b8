"""The last message of a run."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from packer._model import Sweep, Trial, suggest
from packer._model.units import count, format_size
from packer._reports.terminal import shown
from packer._results import Outcome, ResultFolder, ranked
from packer._results.io import last_lines

_MOST_FAILURES = 20


def closing_lines(
    sweep: Sweep, trials: Sequence[Trial], outcomes: Mapping[str, Outcome], base: Path
) -> Iterator[str]:
    """``trials`` are the ones that this call was about; paths are shown relative to ``base``."""
    folder = ResultFolder(sweep.results)
    states = Counter(outcomes[t.id].state if t.id in outcomes else "not finished" for t in trials)
    yield f"{sweep.name}: " + ", ".join(f"{n:,} {state}" for state, n in states.most_common())
    failed = [t for t in trials if t.id in outcomes and outcomes[t.id].failed]
    for trial in failed[:_MOST_FAILURES]:
        status = outcomes[trial.id].status
        why = f"exit code {status['exit_code']}" if status["cause"] == "exit" else status["cause"]
        why += f": {status['detail']}" if "detail" in status else ""
        logs = [folder.trial(trial.id) / name for name in ("stderr.log", "stdout.log")]
        log = next((log for log in logs if last_lines(log, 1)), logs[0])
        yield f"Failed ({why}): {trial.describe()[:200]}\n  {shown(log, base)}"
        if trial is failed[0]:
            yield from (f"  | {line}" for line in last_lines(log, 6))
    if len(failed) > _MOST_FAILURES:
        yield f"and {count(len(failed) - _MOST_FAILURES, 'more failed trial')}, in the summary"
    yield from _outgrown(trials, outcomes)
    yield from _best(sweep, outcomes, base)
    if folder.summary.exists():
        yield f"Summary: {shown(folder.summary, base)}"


def _outgrown(trials: Sequence[Trial], outcomes: Mapping[str, Outcome]) -> Iterator[str]:
    needed: dict[str, list[Trial]] = {}
    for trial in trials:
        if (
            (outcome := outcomes.get(trial.id))
            and not outcome.failed
            and outcome.status["attempts"] > 1
        ):
            had, asked = outcome.resources, trial.resources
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
    best = ranked(sweep.trials, outcomes, sweep.objective)[0]
    if not sweep.objective or best.id not in outcomes or outcomes[best.id].failed:
        return
    metric = sweep.objective.metric
    score = outcomes[best.id].metrics.get(metric)
    if score is None:
        seen = sorted(
            {name for outcome in outcomes.values() for name in outcome.metrics} - {metric}
        )
        fix = suggest(metric, seen, f"print a line such as '{metric}: 0.97'")
        names = ", ".join(seen[:15]) or "none"
        yield f"No trial reported a number for '{metric}' (seen: {names}); {fix}"
    else:
        where = shown(ResultFolder(sweep.results).trial(best.id), base)
        yield f"Best: {metric} {score:g} with {best.describe()[:300]}\n  {where}"
