"""``sweeppack validate``: what needs the planner, beside what the manifest's reader finds."""

from dataclasses import replace

from packer._driver import round as planning
from packer._manifest import FlawedManifest
from packer._model import Diagnostic, InputError, NodeType, PlanError, Sweep
from packer._model.units import format_time
from packer._planning import check_goal
from packer._sizing import segments
from packer._trials import shards


def validate(sweep: Sweep) -> None:
    """Shows the warnings, or raises InputError."""
    if sweep.data and not sweep.data.path.startswith("azureml:"):
        try:
            sweep = shards.with_shards(sweep)
        except shards.MissingData as missing:  # As with inputs, a checkout in CI may not have it.
            sweep = replace(sweep, warnings=(missing.problem, *sweep.warnings))
    _check_limits(sweep)
    planning.warn(sweep)


def with_limits(flawed: FlawedManifest) -> InputError:
    """Adds an impossible deadline or budget to the errors, so that all are told at once."""
    try:
        _check_limits(flawed.sweep)
    except InputError as error:
        problems = (*flawed.problems, *error.problems)
        return InputError(*sorted(p for p in problems if isinstance(p, Diagnostic)))
    return flawed


def _check_limits(sweep: Sweep) -> None:
    nodes = sweep.nodes
    is_detected = not nodes or any("local" in n.backends and not n.cpus for n in nodes)
    with planning.located(sweep):
        # The answer must not depend on this machine, nor on what a run has yet to find out.
        if is_detected or sweep.search or any(trial.resources.auto for trial in sweep.trials):
            _check_longest(sweep)
            return
        trials = planning.fitted(sweep, sweep.trials, nodes)
        if len(segments.split(sweep, trials, nodes)) > 1:
            planning.first_round(sweep, None)
        else:
            check_goal(trials, nodes, sweep.goal)


def _check_longest(sweep: Sweep) -> None:
    needs = {trial.resources for trial in sweep.trials}
    longest = max((n.time for n in needs if n.time_known and "time" not in n.auto), default=0)
    least = min(node.startup + longest / node.speed for node in sweep.nodes or [NodeType("")])
    if (deadline := sweep.goal.deadline) is not None and deadline < least:
        cause = f"the deadline of {format_time(deadline)} is impossible: the longest trial takes "
        fix = "allow that at least; `sweeppack plan` names a value that works"
        raise PlanError(("plan", "deadline"), f"{cause}{format_time(least)}", fix)
