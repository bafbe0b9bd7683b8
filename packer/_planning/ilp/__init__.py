"""The linear and integer programs: those that propose jobs, and the one that chooses the plan."""
