"""The packer beside its lower bound and other ways to pack: ``python -m benchmarks.packing``."""

import argparse
import math
import random
import resource
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import peers, workloads
from benchmarks.workloads import Workload
from packer._planning import make_plan

_REPLAYS = 10
_HEADINGS = (
    "Workload | Plan | Seconds | Bound | Per node | Per GPU | First come | Longest first | "
    "Assignment ILP | Replay: over first come | Over longest first"
)


@dataclass(frozen=True)
class Row:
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


def measure(workload: Workload, ilp_seconds: float) -> Row:
    began = time.perf_counter()
    plan = make_plan(workload.trials, workload.nodes, workload.goal)
    seconds = time.perf_counter() - began
    declared = {trial.id: trial.resources.time for trial in workload.trials}
    ours = first = longest = 0.0
    for seed in range(_REPLAYS if len(declared) < 3000 else 2):
        rng = random.Random(seed)
        real = {name: time * rng.uniform(0.7, 1.3) for name, time in declared.items()}
        ours += peers.replay(workload, plan, real)
        first += peers.greedy(workload, real, longest_first=False)
        longest += peers.greedy(workload, real, longest_first=True)
    others = [
        plan.lower_bound,
        *(baseline.value for baseline in plan.baselines.values()),
        peers.greedy(workload, declared, longest_first=False),
        peers.greedy(workload, declared, longest_first=True),
        peers.assignment_ilp(workload, ilp_seconds) if ilp_seconds else None,
    ]
    return Row(workload, plan.value, seconds, others, ours / first, ours / longest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of the public data")
    parser.add_argument("--only", default="", help="a part of the names of the workloads to run")
    parser.add_argument("--ilp-seconds", type=float, default=10, help="for the assignment ILP")
    parser.add_argument("--planted", type=int, default=150, help="sweeps with a known optimum")
    options = parser.parse_args()
    groups = {"Sweeps": list(workloads.sweeps())}
    groups["Planted"] = [workloads.planted(seed) for seed in range(options.planted)]
    if options.data:
        groups["Trace"] = [workloads.trace(options.data), workloads.trace(options.data, 2, 86400)]
        groups["Bin packing"] = list(workloads.bin_packing(options.data))
    for title, group in groups.items():
        rows = []
        print(f"\n{title}\n\n| {_HEADINGS} |\n{'|---' * 11}|")
        for workload in group:
            if options.only in workload.name:
                rows.append(measure(workload, options.ilp_seconds))
                print(rows[-1], flush=True)
        if known := [(row.value, row.workload.optimum) for row in rows if row.workload.optimum]:
            gaps = [value / optimum - 1 for value, optimum in known]
            print(
                f"\nKnown optimum: reached on {sum(gap < 1e-6 for gap in gaps)} of {len(gaps)}; "
                f"{statistics.mean(gaps):.2%} above on average, {max(gaps):.2%} "
                f"({max(value - optimum for value, optimum in known):.2f} node-hours) at worst; "
                f"{sum(gap > 0.03 for gap in gaps)} over 3%."
            )
        if rows:
            replays = [row.replay for row in rows]
            print(
                f"\nReplay: {statistics.mean(replays):.3f} on average, {max(replays):.3f} at "
                f"worst; behind first come on {sum(r > 1.0005 for r in replays)} of {len(rows)}."
            )
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB.")


if __name__ == "__main__":
    main()
