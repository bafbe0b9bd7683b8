"""``sweeppack status``: read from the result folder, in any terminal."""

import statistics
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from packer._backends import TransientError, backend_for
from packer._model import InputError, Sweep
from packer._reports import say
from packer._results import JobFolder, Outcome, ResultFolder, best_of
from packer._results.activity import JobActivity, planned_spans
from packer._results.io import read_object
from packer._sizing.savings import saving


def status(sweep: Sweep) -> dict[str, Any]:
    folder = ResultFolder(sweep.results)
    holder = folder.holder()
    ended = set() if holder else refresh(sweep, folder)
    jobs = {job: JobActivity.of(job, alive=job.name not in ended) for job in folder.jobs()}
    outcomes = folder.outcomes()
    for key in folder.queued_again(outcomes):
        del outcomes[key]
    running = {s.trial for job in jobs.values() for s in job.spans if s.end is None}
    states = Counter(
        "running" if t.id in running else outcomes[t.id].state if t.id in outcomes else "waiting"
        for t in sweep.trials
    )
    states["waiting"] += sweep.to_come
    best = best_of(sweep, outcomes)
    saved = None if sweep.is_flawed else saving(sweep, outcomes, list(jobs.values()))
    submitted = {job.name for job in jobs}
    queue = read_object(folder.queue) if holder else {}
    queued = [seconds for name, seconds in queue.get("jobs", {}).items() if name not in submitted]
    # Where no time was known, the plan's is a placeholder, which says nothing.
    planned = sum(queued) + sum(
        job.hours * 3600 if job.record.get("guessed") else job.record.get("planned_s", 0)
        for job in jobs.values()
    )
    in_hand = {key for job in jobs.values() if job.is_open for key in job.record["trials"]}
    unplanned = (
        {t.id for t in sweep.trials} - outcomes.keys() - in_hand - {*queue.get("trials", ())}
    )
    return {
        "version": 1,
        "name": sweep.name,
        "driver": holder,
        "total": states.total(),
        "done": states["succeeded"] + states["stopped"],
        **{key: states[key] for key in ("succeeded", "stopped", "failed", "running", "waiting")},
        "best": best
        and {
            "id": best.trial.id,
            "params": best.params,
            "metric": best.metric,
            "value": best.score,
        },
        "node_hours_used": round(sum(job.hours for job in jobs.values()), 6),
        "node_hours_planned": round(planned / 3600, 6),
        "saving": {
            "over_trial_per_node": saved and saved.over("trial_per_node"),
            "over_trial_per_gpu": saved and saved.over("trial_per_gpu"),
        },
        "time_left_s": _time_left(jobs, queued, outcomes),
        "more_rounds": bool(unplanned or sweep.to_come),
        "jobs": [
            {"name": a.name, "backend": a.record["backend"], "where": a.record.get("where")}
            | {"state": "running" if a.is_running else "queued"}
            for a in jobs.values()
            if a.is_open
        ],
    }


def refresh(sweep: Sweep, folder: ResultFolder) -> set[str]:
    """With no driver to do it, asks the backends. Returns the jobs that have ended."""
    ended = set()
    open_jobs = folder.open_jobs()
    for name in sorted({job.record["backend"] for job in open_jobs}):
        mine = [job for job in open_jobs if job.record["backend"] == name]
        try:
            with folder.lock_if_no_driver() as is_ours:
                states = backend_for(name, sweep).states(mine) if is_ours else {}
        except (TransientError, InputError) as error:
            say(
                f"This may be out of date, since {name} could not be asked: {error}",
                "yellow",
                stderr=True,
            )
        else:
            ended |= {job for job, state in states.items() if not state.alive}
    return ended


def _time_left(
    jobs: Mapping[JobFolder, JobActivity], queued: Sequence[float], outcomes: Mapping[str, Outcome]
) -> float | None:
    """Each open job's planned length, less what is done of it, at the pace so far."""
    paces: dict[str, list[float]] = {}
    for outcome in outcomes.values():
        if outcome.is_timed and outcome.resources:
            pace = outcome.seconds / outcome.resources["time"]
            paces.setdefault(outcome.status.get("job", ""), []).append(pace)
    known = [j.name for j in jobs.values() if not j.record.get("guessed")]
    usual = statistics.median([pace for name in known for pace in paces.get(name, ())] or [1])
    guesses = [p for j in jobs.values() if j.is_open for p in paces.get(j.name, ())]
    left = []
    for folder, job in jobs.items():
        if job.is_open and (planned := planned_spans(folder)):
            if job.name not in known and not guesses:
                return None
            pace = usual if job.name in known else statistics.median(guesses)
            times = {span.trial: ((span.end or 0) - span.start) * pace for span in planned}
            whole = sum(times.values()) or 1
            ages = {s.trial: time.time() - s.start for s in job.spans if s.end is None}
            rest = [max(0, t - ages.get(key, 0)) for key, t in times.items() if key not in outcomes]
            length = max(span.end or 0 for span in planned) * pace
            left.append(max([length * sum(rest) / whole, *rest]))
    if not left:
        return None
    return round(max(*left, (sum(left) + sum(queued) * pace) / len(left)), 1)
