"""Times HiGHS and CBC on the ILPs that the planner poses: ``python -m benchmarks.solvers``."""

import argparse
import time
from collections import Counter
from typing import Any
from unittest import mock

import pulp

from benchmarks import workloads
from packer._planning import make_plan


def posed_models(planted: int) -> list[dict[str, Any]]:
    """Collect up to ten models of each name from the small benchmark sweeps."""
    models: dict[str, list[dict[str, Any]]] = {}
    solve = pulp.LpProblem.solve

    def record(model: pulp.LpProblem, solver: Any) -> Any:
        answer = solve(model, solver)
        models.setdefault(model.name, []).append(model.toDict())
        return answer

    with mock.patch.object(pulp.LpProblem, "solve", record):
        for workload in [*workloads.sweeps(), *map(workloads.planted, range(planted))]:
            if len(workload.trials) <= 300:
                make_plan(workload.trials, workload.nodes, workload.goal)
    return [model for alike in models.values() for model in alike[:10]]


def main() -> None:
    """Solve each model with both solvers, from no start, and print a table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="the limit for one solve")
    options = parser.parse_args()
    solvers = {"HiGHS": pulp.HiGHS, "CBC": pulp.PULP_CBC_CMD}
    seconds: dict[tuple[str, str], float] = {}
    closed: Counter[tuple[str, str]] = Counter()
    models = posed_models(40)
    for data in models:
        for name, solver in solvers.items():
            model = pulp.LpProblem.fromDict(data)[1]
            began = time.perf_counter()
            model.solve(solver(msg=False, threads=1, timeLimit=options.seconds))
            spent, key = time.perf_counter() - began, (model.name, name)
            seconds[key] = seconds.get(key, 0) + spent
            if spent < options.seconds:
                closed[key] += 1
    print("| Model | Count | Closed by HiGHS | By CBC | CBC's time over HiGHS's |")
    print("|---" * 5 + "|")
    for name, count in Counter(data["parameters"]["name"] for data in models).items():
        ratio = seconds[name, "CBC"] / seconds[name, "HiGHS"]
        print(
            f"| {name} | {count} | {closed[name, 'HiGHS']} | {closed[name, 'CBC']} | {ratio:.2f} |"
        )


if __name__ == "__main__":
    main()
