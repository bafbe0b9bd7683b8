"""Solves an exported model as someone outside would: from the file, with another solver."""

import pulp


def optimum_of(path):
    """Return the optimum of an MPS file by CBC, and its numbers of variables and constraints."""
    _, model = pulp.LpProblem.fromMPS(str(path))
    model.solve(pulp.PULP_CBC_CMD(msg=False, timeLimit=60))
    assert model.sol_status == pulp.LpSolutionOptimal
    return model.objective.value() or 0, model.numVariables(), model.numConstraints()
