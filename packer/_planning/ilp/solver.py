"""Calls HiGHS: directly for LPs that grow a column at a time, and through PuLP for ILPs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import highspy
import numpy as np
import pulp
from numpy.typing import NDArray

from packer._planning.effort import Charge, Effort
from packer._planning.problem import Floats

SOLVER_NAME = "HiGHS"
_ILP_OPTIONS = {
    # On models as small as ours, these cost more time than they save.
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_allow_restart": False,
    "mip_pscost_minreliable": 0,
    "mip_pool_soft_limit": 20,
}


@dataclass(frozen=True)
class LpSolution:
    """An LP's optimum: its cost, each column's amount and each row's dual value."""

    cost: float
    amounts: Floats
    duals: Floats


class MasterLp:
    """The LP of column generation: it minimises cost, with each row at least its demand.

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
        self._no_limit = np.full(rows, np.inf)
        self._highs.addRows(rows, np.zeros(rows), self._no_limit, 0, [], [], [])
        self._entries = self._new_columns = 0

    def add_column(self, cost: float, rows: Sequence[int], coefficients: Sequence[float]) -> None:
        """Add a column with these coefficients in these rows."""
        self._highs.addCol(cost, 0, np.inf, len(rows), rows, coefficients)
        self._entries += len(rows)
        self._new_columns += 1

    def set_demand(self, amounts: Floats) -> None:
        """Set the least value of each row."""
        self._highs.changeRowsBounds(len(self._rows), self._rows, amounts, self._no_limit)

    def allow(self, columns: NDArray[np.bool_]) -> None:
        """Let these columns be used, and hold the others at zero."""
        size = len(columns)
        upper = np.where(columns, np.inf, 0)
        self._highs.changeColsBounds(size, np.arange(size, dtype=np.int32), np.zeros(size), upper)

    def solve(self, effort: Effort) -> LpSolution | None:
        """Solve the LP from its last basis. Return None if it has no optimum."""
        self._highs.run()
        info, found = self._highs.getInfo(), self._highs.getSolution()
        size = len(self._rows) + self._entries / 40
        iterations = max(0, info.simplex_iteration_count)
        effort.charge(Charge.LP_SOLVE, (size + 33) * (iterations + 25) + 250 * self._new_columns)
        self._new_columns = 0
        if self._highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return None
        duals = np.maximum(np.array(found.row_dual), 0)
        return LpSolution(info.objective_function_value, np.array(found.col_value), duals)


@dataclass(frozen=True)
class IlpResult:
    """How far the solver got with an ILP."""

    found: bool
    """Whether the variables hold a solution."""
    bound: float
    """No solution is cheaper than this. It is infinite if there is none."""
    is_optimal: bool = False


class HighsSolver(pulp.HiGHS):  # type: ignore[misc]
    """PuLP's interface to HiGHS, with a warm start, and safe at the node limit."""

    warm_start = False
    """Whether the variables' present values are the solution to start from."""

    def callSolver(self, lp: pulp.LpProblem) -> None:
        """Hand HiGHS the start, if there is one, and run it."""
        if self.warm_start:
            start = highspy.HighsSolution()
            start.col_value = [variable.varValue for variable in lp.variables()]
            lp.solverModel.setSolution(start)
        lp.solverModel.run()

    def findSolutionValues(self, lp: pulp.LpProblem) -> tuple[int, int]:
        """Copy the solution into the variables, and leave the status to the caller.

        PuLP's own method fails at the node limit, and calls any solution optimal.
        """
        values = list(lp.solverModel.getSolution().col_value)
        for variable in lp.variables():
            variable.varValue = values[variable.index] if values else 0
        return pulp.LpStatusUndefined, pulp.LpSolutionNoSolutionFound


def solve_ilp(
    model: pulp.LpProblem, effort: Effort, most_nodes: int, *, warm_start: bool = False
) -> IlpResult:
    """Minimise, visiting at most that many branch-and-bound nodes."""
    solver = HighsSolver(
        msg=False, threads=1, gapRel=0, gapAbs=1e-9, mip_max_nodes=most_nodes, **_ILP_OPTIONS
    )
    solver.warm_start = warm_start
    model.solve(solver)
    highs = model.solverModel
    info = highs.getInfo()
    size = highs.getNumRow() + highs.getNumNz() / 10
    iterations = max(0, info.simplex_iteration_count)
    effort.charge(Charge.ILP_SOLVE, 500 * size + iterations * (size + 120))
    if highs.getModelStatus() == highspy.HighsModelStatus.kInfeasible:
        return IlpResult(found=False, bound=np.inf)
    found = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
    bound = info.mip_dual_bound if np.isfinite(info.mip_dual_bound) else -np.inf
    return IlpResult(found, bound, highs.getModelStatus() == highspy.HighsModelStatus.kOptimal)
