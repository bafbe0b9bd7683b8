"""Measures the planner against its lower bound and its peers: ``python -m benchmarks.packing``.

With ``--ablate``, it measures what each of the planner's phases earns instead.
"""

import argparse
import math
import random
import resource
import statistics
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from benchmarks import peers, workloads
from benchmarks.workloads import Workload
from packer._model import Plan
from packer._planning import make_plan, phases
from packer._planning.effort import Effort

OPTIONAL_PHASES = list(dict.fromkeys(p.name for p in phases.PHASES if p.name != "greedy"))
"""Without the greedy phase there may be no plan at all."""
_DRAWS, _ABLATION_DRAWS = 10, 3
"""Of real times for each workload. Those of 3,000 trials or more get two."""
_HEADINGS = (
    "Workload | Plan | Seconds | Bound | Per node | Per GPU | First come | Longest first | "
    "Assignment ILP | Replay: over first come | Over longest first"
)
_ABLATION_HEADINGS = (
    "Without | Workloads that use it | On paper | At worst | Replayed | Finish | Optima lost"
)


@dataclass(frozen=True)
class PlannerRun:
    """A plan, the CPU time that it took, and the phases that had work to do."""

    plan: Plan
    seconds: float
    phases_used: set[str]


@dataclass(frozen=True)
class Comparison:
    """One workload's plan beside its bound and its peers."""

    workload: Workload
    value: float
    seconds: float
    others: Sequence[float | None]
    """The bound and the peers, in the order of the headings."""
    replay: float
    replay_over_longest: float

    def __str__(self) -> str:
        ratios = [f"{x / self.value:.3f}" if x and x < math.inf else "-" for x in self.others]
        cells = [self.workload.name, f"{self.value:,.2f}", f"{self.seconds:.1f}", *ratios]
        return f"| {' | '.join(cells)} | {self.replay:.3f} | {self.replay_over_longest:.3f} |"


@dataclass(frozen=True)
class PhaseEffect:
    """How much one workload's plan grows without a phase, as parts of the full planner's."""

    on_paper: float
    replayed: float
    finish: float
    optima_lost: int


def run_planner(workload: Workload, without: Collection[str] = ()) -> PlannerRun:
    """Plan a workload with those phases switched off."""
    used = set()

    def watched(phase: phases.Phase) -> phases.Phase:
        """Make the phase note when it spends effort."""

        def run(state: phases.SearchState, effort: Effort) -> None:
            phase.run(state, effort)
            if effort.spent:
                used.add(phase.name)

        return phase._replace(run=run)

    kept = [watched(phase) for phase in phases.PHASES if phase.name not in without]
    with mock.patch.object(phases, "PHASES", kept):
        began = time.process_time()
        plan = make_plan(workload.trials, workload.nodes, workload.goal)
    return PlannerRun(plan, time.process_time() - began, used)


def real_times(workload: Workload, draws: int) -> Iterator[peers.Times]:
    """Draw, so many times over, each trial's real time within 30% of the declared one."""
    for seed in range(draws if len(workload.trials) < 3000 else 2):
        rng = random.Random(seed)
        yield {t.id: t.resources.time * rng.uniform(0.7, 1.3) for t in workload.trials}


def replayed(workload: Workload, plan: Plan, draws: int) -> float:
    """Sum what the plan takes under each draw of real times."""
    return sum(peers.replay(workload, plan, real) for real in real_times(workload, draws))


def compare(workload: Workload, run: PlannerRun, ilp_seconds: float) -> Comparison:
    """Run the peers on a workload, with declared and with real times."""
    plan, draws = run.plan, list(real_times(workload, _DRAWS))
    declared = {trial.id: trial.resources.time for trial in workload.trials}
    ours = replayed(workload, plan, _DRAWS)
    first = sum(peers.greedy(workload, real, longest_first=False) for real in draws)
    longest = sum(peers.greedy(workload, real, longest_first=True) for real in draws)
    others = [
        plan.lower_bound,
        *(baseline.value for baseline in plan.baselines.values()),
        peers.greedy(workload, declared, longest_first=False),
        peers.greedy(workload, declared, longest_first=True),
        peers.assignment_ilp(workload, ilp_seconds) if ilp_seconds else None,
    ]
    return Comparison(workload, plan.value, run.seconds, others, ours / first, ours / longest)


def phase_effects(workload: Workload, names: Sequence[str]) -> dict[str, PhaseEffect]:
    """Plan a workload without each of those phases in turn, skipping those that it does not use."""
    full = run_planner(workload)
    others = {n: run_planner(workload, [n]).plan for n in names if n in full.phases_used}
    changed = {name: plan for name, plan in others.items() if plan.jobs != full.plan.jobs}
    effects = dict.fromkeys(others, PhaseEffect(0, 0, 0, 0))
    full_replayed = replayed(workload, full.plan, _ABLATION_DRAWS) if changed else 0
    for name, plan in changed.items():
        effects[name] = PhaseEffect(
            on_paper=plan.value / full.plan.value - 1,
            replayed=replayed(workload, plan, _ABLATION_DRAWS) / full_replayed - 1,
            finish=plan.makespan_s / full.plan.makespan_s - 1,
            optima_lost=_is_optimum(workload, full.plan.value) - _is_optimum(workload, plan.value),
        )
    return effects


def _is_optimum(workload: Workload, value: float) -> bool:
    return workload.optimum is not None and value < workload.optimum * (1 + 1e-6)


def print_ablation(all_workloads: Sequence[Workload], names: Sequence[str]) -> None:
    """Print what each phase earns, as means over all the workloads."""
    effects: defaultdict[str, list[PhaseEffect]] = defaultdict(list)
    for workload in all_workloads:
        for name, effect in phase_effects(workload, names).items():
            effects[name].append(effect)
    print(f"\n{len(all_workloads)} workloads\n\n| {_ABLATION_HEADINGS} |\n{'|---' * 7}|")
    for name in names:
        used, count = effects[name], len(all_workloads)
        cells = [
            f"`{name}`",
            str(len(used)),
            f"{sum(effect.on_paper for effect in used) / count:+.2%}",
            f"{max((effect.on_paper for effect in used), default=0):+.1%}",
            f"{sum(effect.replayed for effect in used) / count:+.2%}",
            f"{sum(effect.finish for effect in used) / count:+.1%}",
            str(sum(effect.optima_lost for effect in used)),
        ]
        print(f"| {' | '.join(cells)} |")


def print_comparisons(
    groups: Mapping[str, Sequence[Workload]], without: Collection[str], ilp_seconds: float
) -> None:
    """Print a table and a summary for each group of workloads."""
    for title, group in groups.items():
        if not group:
            continue
        print(f"\n{title}\n\n| {_HEADINGS} |\n{'|---' * 11}|")
        rows = []
        for workload in group:
            rows.append(compare(workload, run_planner(workload, without), ilp_seconds))
            print(rows[-1], flush=True)
        _print_summary(rows)


def _print_summary(rows: Sequence[Comparison]) -> None:
    """Print the gaps to the known optima, the replays and the time."""
    known = [(row.value, row.workload.optimum) for row in rows if row.workload.optimum]
    if known:
        gaps = [value / optimum - 1 for value, optimum in known]
        print(
            f"\nKnown optimum: reached on {sum(gap < 1e-6 for gap in gaps)} of {len(gaps)}; "
            f"{statistics.mean(gaps):.2%} above on average, {max(gaps):.2%} "
            f"({max(value - optimum for value, optimum in known):.2f} node-hours) at worst; "
            f"{sum(gap > 0.03 for gap in gaps)} over 3%."
        )
    replays = [row.replay for row in rows]
    print(
        f"\nReplay: {statistics.mean(replays):.3f} on average, {max(replays):.3f} at "
        f"worst; behind first come on {sum(r > 1.0005 for r in replays)} of {len(rows)}."
    )
    print(f"\nPlanning: {sum(row.seconds for row in rows):.0f} s of CPU time.")


def main() -> None:
    """Run the benchmark that the command line asks for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of the public data")
    parser.add_argument("--only", default="", help="a part of the names of the workloads to run")
    parser.add_argument("--ilp-seconds", type=float, default=10, help="for the assignment ILP")
    parser.add_argument("--planted", type=int, default=150, help="sweeps with a known optimum")
    parser.add_argument(
        "--without", action="append", default=[], choices=OPTIONAL_PHASES, help="a phase to skip"
    )
    parser.add_argument(
        "--ablate", action="store_true", help="skip each phase in turn, or each of --without"
    )
    options = parser.parse_args()
    groups = {
        title: [workload for workload in group if options.only in workload.name]
        for title, group in workloads.by_title(options.planted, options.data).items()
    }
    if options.ablate:
        all_workloads = [workload for group in groups.values() for workload in group]
        if not all_workloads:
            parser.error(f"no workload's name contains {options.only!r}")
        print_ablation(all_workloads, options.without or OPTIONAL_PHASES)
    else:
        print_comparisons(groups, options.without, options.ilp_seconds)
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB.")


if __name__ == "__main__":
    main()
