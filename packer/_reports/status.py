"""A sweep's progress, in words."""

from collections.abc import Iterator, Mapping
from typing import Any

from packer._model.units import format_time

_MAX_JOBS = 8


def status_lines(status: Mapping[str, Any]) -> Iterator[str]:
    counts = ", ".join(f"{status[key]:,} {key}" for key in ("running", "waiting", "failed"))
    early = f" ({status['stopped']:,} stopped early)" if status["stopped"] else ""
    yield f"{status['name']}: {status['done']:,} of {status['total']:,} done{early}, {counts}"
    if best := status["best"]:
        params = " ".join(f"{name}={value}" for name, value in best["params"].items())
        yield f"Best so far: {best['metric']} {best['value']:g} with {params[:200]} ({best['id']})"
    used, planned = status["node_hours_used"], status["node_hours_planned"]
    if planned:
        yield f"Node-hours: {used:.3g} used, {planned:.3g} planned"
    labels = {"over_trial_per_node": "a trial per node", "over_trial_per_gpu": "a trial per GPU"}
    saving = status["saving"]
    if parts := [
        f"{saving[key]:.1f}x over {label}" for key, label in labels.items() if saving[key]
    ]:
        yield f"Saving, by the trials' times alone: {', '.join(parts)}"
    if status["time_left_s"] is not None:
        left = format_time(max(1, status["time_left_s"])) + " in this round" * status["more_rounds"]
        yield f"Time left: about {left}, queue wait aside"
    for job in status["jobs"][:_MAX_JOBS]:
        yield f"  {job['name']}: {job['state']}, {job['where']}"
    if len(status["jobs"]) > _MAX_JOBS:
        yield f"  and {len(status['jobs']) - _MAX_JOBS} more jobs"
    if status["driver"]:
        yield f"Driven by {status['driver']}"
    elif status["jobs"] or status["waiting"]:
        yield "No driver is running; `sweeppack run` " + (
            "takes over" if status["jobs"] else "runs the rest"
        )
