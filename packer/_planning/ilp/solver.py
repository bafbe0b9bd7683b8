"""The solver's two doors: LPs that grow a column at a time, and ILPs through PuLP."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import highspy
import numpy as np
import pulp
from numpy.typing import NDArray

from packer._planning.effort import Effort

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


@dataclass(frozen=True)
class LpSolution:
    cost: float
    amounts: Floats
    duals: Floats


class MasterLp:
    """Minimises cost, with each row at least its demand.

    It talks to HiGHS directly, since PuLP would build the model anew for every solve.
    """

    def __init__(self, rows: int) -> None:
        self._highs: Any = highspy.Highs()  # type: ignore[no-untyped-call]
        options: dict[str, Any] = {
            "output_flag": False,
            "threads": 1,
            "presolve": "off",
            "simplex_strategy": 0,
        }
        for name, value in options.items():
            self._highs.setOptionValue(name, value)
        self._rows = np.arange(rows, dtype=np.int32)
        self._endless = np.full(rows, np.inf)
        self._highs.addRows(rows, np.zeros(rows), self._endless, 0, [], [], [])
        self.columns = self._entries = 0

    def add(self, cost: float, rows: Sequence[int], coefficients: Sequence[float]) -> None:
        self._highs.addCol(cost, 0, np.inf, len(rows), rows, coefficients)
        self.columns += 1
        self._entries += len(rows)

    def demand(self, amounts: Floats) -> None:
        self._highs.changeRowsBounds(len(self._rows), self._rows, amounts, self._endless)

    def allow(self, columns: NDArray[np.bool_]) -> None:
        size = len(columns)
        upper = np.where(columns, np.inf, 0)
        self._highs.changeColsBounds(size, np.arange(size, dtype=np.int32), np.zeros(size), upper)

    def solve(self, effort: Effort) -> LpSolution | None:
        self._highs.run()
        info, found = self._highs.getInfo(), self._highs.getSolution()
        size = len(self._rows) + self._entries / 40
        effort.spend(200 + 3 * size + max(0, info.simplex_iteration_count) * (4 + 0.12 * size))
        if self._highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return None
        duals = np.maximum(np.array(found.row_dual), 0)
        return LpSolution(info.objective_function_value, np.array(found.col_value), duals)


@dataclass(frozen=True)
class IlpResult:
    found: bool
    """The variables hold a solution."""
    bound: float
    """Proven: no solution is cheaper. Infinite if there is none."""


class _Highs(pulp.HiGHS):  # type: ignore[misc]
    def findSolutionValues(self, lp: pulp.LpProblem) -> tuple[int, int]:
        """PuLP's own fails on a stop at the node limit, and calls any plan optimal."""
        values = list(lp.solverModel.getSolution().col_value)
        for variable in lp.variables():
            variable.varValue = values[variable.index] if values else 0
        return pulp.LpStatusUndefined, pulp.LpSolutionNoSolutionFound


def solve_ilp(model: pulp.LpProblem, effort: Effort, nodes: int | None = None) -> IlpResult:
    """Minimises, visiting at most that many branch-and-bound nodes, or else while work is left."""
    options: dict[str, Any] = {
        "mip_heuristic_run_feasibility_jump": False,
        "mip_heuristic_run_rins": False,
        "mip_heuristic_run_rens": False,
        "mip_heuristic_run_root_reduced_cost": False,
        "mip_allow_restart": False,
        "mip_pscost_minreliable": 0,
        "mip_pool_soft_limit": 20,
    }
    if nodes:
        options["mip_max_nodes"] = nodes
    else:
        # HiGHS asks whether to stop at fixed points of its search, so counting them is repeatable.
        stride = model.numVariables() * (1 + model.numVariables() / 1000)

        def ask(event: int, message: str, progress: Any, answer: Any, data: None) -> None:
            effort.spend(stride * (1 if progress.mip_node_count else 5))
            answer.user_interrupt = not effort.left

        options["callbackTuple"] = ask, None
        options["callbacksToActivate"] = [highspy.cb.HighsCallbackType.kCallbackMipInterrupt]
    solver = _Highs(msg=False, threads=1, gapRel=0, gapAbs=1e-9, **options)
    model.solve(solver)
    highs = model.solverModel
    info = highs.getInfo()
    size = highs.getNumRow() + highs.getNumNz() / 10
    steps = max(0, info.simplex_iteration_count) if nodes else 0
    effort.spend(3000 + 250 * size + steps * (60 + 0.5 * size))
    if highs.getModelStatus() == highspy.HighsModelStatus.kInfeasible:
        return IlpResult(False, np.inf)
    found = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
    return IlpResult(found, info.mip_dual_bound if np.isfinite(info.mip_dual_bound) else -np.inf)
