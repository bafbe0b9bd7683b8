"""The phases together reach optima that are known."""

import random

import pytest
from support.sweeps import node, trials

from benchmarks import peers, workloads
from packer._model import Goal
from packer._planning import make_plan
from packer._planning.effort import Effort
from packer._planning.problem import HOUR, TrialGroups
from packer._planning.search.job_edits import compact


@pytest.mark.parametrize("seed", range(8))
def test_full_nodes_cut_into_trials_are_put_together_again(seed):
    workload = workloads.planted(seed)
    plan = make_plan(workload.trials, workload.nodes, workload.goal)
    assert plan.lower_bound == pytest.approx(workload.optimum)
    assert plan.value <= workload.optimum * 1.03


def test_triplets_that_fill_their_gpus_exactly_are_found():
    rng, sweep = random.Random(0), []
    for _ in range(20):
        first = rng.randint(380, 490)
        second = rng.randint(250, (1000 - first) // 2)
        sweep += [t for gb in (first, second, 1000 - first - second) for t in trials(1, 60, gb=gb)]
    plan = make_plan(sweep, [node(gb=1000, max_time=3600)], Goal())
    assert (plan.node_hours, plan.optimal) == (20, True)


def test_a_plan_in_which_cpus_and_gpus_interlock_is_found():
    sweep = [
        *trials(2, 30, gpus=1, cpus=1),
        *trials(3, 20, gb=6, cpus=3),
        *trials(1, 60, gb=10, cpus=4),
    ]
    problem = TrialGroups(sweep, [node(gpus=2, cpus=8)]).problem("node-hours")
    in_turn = compact(problem.groups, problem.options[0], [], problem.groups.sizes, Effort(0))
    assert in_turn.duration > HOUR
    (job,) = make_plan(sweep, [node(gpus=2, cpus=8)], Goal()).jobs
    assert (job.duration_s, {placed.trial.id for placed in job.placements}) == (
        3600,
        {t.id for t in sweep},
    )


def test_a_plan_replayed_with_its_own_times_costs_what_it_says():
    workload = workloads.mixed(60, 1, "minutes")
    plan = make_plan(workload.trials, workload.nodes, Goal(effort=0.2))
    declared = {trial.id: trial.resources.time for trial in workload.trials}
    assert peers.replay(workload, plan, declared) == pytest.approx(plan.node_hours, rel=0.01)
    assert plan.node_hours < peers.greedy(workload, declared, longest_first=False)
