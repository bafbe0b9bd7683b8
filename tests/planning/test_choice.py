"""The ILP chooses every plan, and its optimum is the plan's own value."""

import random
from dataclasses import replace

import pytest
from support.sweeps import node, trials

from benchmarks import workloads
from packer._model import CandidateJobs, Goal, Job, Placement, Plan, PlanError
from packer._planning import make_plan, one_after_another, plan_model, with_revised_jobs
from packer._planning.ilp import choice
from packer._planning.ilp.solver import IlpResult
from packer._planning.verify import violations
from planning.brute_force import tiny_case
from planning.exported import optimum_of

pytestmark = pytest.mark.filterwarnings("ignore:PULP_CBC_CMD is deprecated")


def assert_model_gives_the_plans_value(plan, folder):
    plan_model(plan).writeMPS(str(folder / "plan.mps"))
    value, variables, constraints = optimum_of(folder / "plan.mps")
    assert value == pytest.approx(plan.value, rel=1e-8)
    solver = plan.solver
    assert (solver.status, solver.variables, solver.constraints) == (
        "optimal",
        variables,
        constraints,
    )


def job(kind, members, minutes, start=0):
    """Make a job that starts all of these trials at once, on no GPU."""
    placements = tuple(Placement(trial, (), 0) for trial in members)
    return Job("job", kind, start * 60, minutes * 60, placements)


def chosen(sweep, best, *alternatives, minimize="node-hours", finish_by=None, budget=None):
    """Return the plan that the ILP makes of these jobs. Trials of equal resources are a group."""
    groups = list(dict.fromkeys(trial.resources for trial in sweep))
    group_of = {trial.id: groups.index(trial.resources) for trial in sweep}
    candidates = CandidateJobs(tuple(best), alternatives, group_of, finish_by, budget)
    (decided,), solver = choice.choose_jobs([candidates], minimize)
    goal = Goal(minimize, deadline=finish_by, budget=budget)
    plan = Plan(goal, decided.best, candidates=(decided,), solver=solver)
    assert not list(violations(plan, sweep))
    return plan


def test_the_exported_model_gives_the_plans_value_for_every_kind_of_goal(tmp_path):
    objectives = set()
    for number in range(60):
        sweep, nodes, goal = tiny_case(random.Random(number))
        try:
            plan = make_plan(sweep, nodes, goal)
        except PlanError:
            continue
        assert_model_gives_the_plans_value(plan, tmp_path)
        objectives.add(goal.minimize)
    assert len(objectives) == 4


@pytest.mark.parametrize(
    "goal",
    [Goal(), Goal("cost", deadline=7200), Goal("time", budget=14), Goal("gpu-hours", slack=0.1)],
    ids=lambda goal: goal.minimize,
)
def test_a_larger_plan_is_chosen_from_more_jobs_than_its_own(goal, tmp_path):
    workload = workloads.node_types(60, 3, replace(goal, effort=0.2))
    plan = make_plan(workload.trials, workload.nodes, workload.goal)
    assert plan.candidates[0].alternatives
    assert_model_gives_the_plans_value(plan, tmp_path)


def test_a_plan_that_meets_the_bound_at_once_still_competes_with_the_baselines():
    plan = make_plan(trials(8, gb=2), [node(startup=60)], Goal())
    (candidates,) = plan.candidates
    assert plan.optimal
    assert plan.baselines["trial_per_node"].jobs in candidates.alternatives


def test_jobs_of_different_proposals_are_combined_into_a_plan_that_beats_each(tmp_path):
    kind = node(max_count=1)
    sweep = a, b, c, d = [trial for cpus in (1, 2, 3, 4) for trial in trials(1, cpus=cpus)]
    best = [job(kind, [a, b], 10), job(kind, [c], 10, start=10), job(kind, [d], 10, start=20)]
    other = (job(kind, [c, d], 10), job(kind, [a], 10, start=10), job(kind, [b], 10, start=20))
    plan = chosen(sweep, best, other)
    assert [(job.start_s, len(job.placements)) for job in plan.jobs] == [(0, 2), (600, 2)]
    assert_model_gives_the_plans_value(plan, tmp_path)


def test_each_copy_of_a_candidate_gets_trials_of_its_own():
    kind, sweep = node(), trials(6)
    plan = chosen(sweep, [job(kind, [trial], 10) for trial in sweep], (job(kind, sweep[:3], 10),))
    assert [len(job.placements) for job in plan.jobs] == [3, 3]


def test_a_better_job_is_not_chosen_if_it_breaks_the_budget():
    cheap, dear, sweep = node("cheap", price=6), node("dear", price=18), trials(2)
    best, packed = [job(cheap, [trial], 10) for trial in sweep], (job(dear, sweep, 10),)
    assert chosen(sweep, best, packed, budget=2.5).cost == 2
    assert chosen(sweep, best, packed, budget=3).cost == 3


def test_a_cheaper_job_is_not_chosen_more_often_than_max_count_allows_by_the_deadline():
    cheap, dear, sweep = node("cheap", price=6, max_count=2), node("dear", price=12), trials(3)
    best, alternative = [job(dear, [trial], 10) for trial in sweep], (job(cheap, sweep[:1], 10),)
    assert chosen(sweep, best, alternative, minimize="cost", finish_by=600).cost == 4
    assert chosen(sweep, best, alternative, minimize="cost").cost == 3


def test_of_the_plans_that_end_first_the_one_with_fewest_node_hours_is_chosen(tmp_path):
    slow, fast, sweep = node("slow"), node("fast", speed=2), trials(4)
    alternatives = (job(fast, sweep[:1], 5),), (job(fast, sweep[:2], 5),)
    plan = chosen(sweep, [job(slow, sweep, 10)], *alternatives, minimize="time")
    assert (plan.makespan_s, len(plan.jobs)) == (300, 2)
    assert_model_gives_the_plans_value(plan, tmp_path)


@pytest.mark.parametrize("most_variables", [2, 1])
def test_a_model_that_is_not_solved_in_its_effort_gets_fewer_candidates(
    most_variables, monkeypatch, tmp_path
):
    def solve_only_small(model, *arguments, **options):
        if model.numVariables() > most_variables:
            return IlpResult(found=True, bound=0)
        return solve_ilp(model, *arguments, **options)

    solve_ilp = choice.solve_ilp
    monkeypatch.setattr(choice, "solve_ilp", solve_only_small)
    kind, sweep = node(), trials(1)
    slower = [(job(node(f"slow{n}", speed=1 / n), sweep, 10 * n),) for n in (2, 4, 5)]
    plan = chosen(sweep, [job(kind, sweep, 10)], *slower)
    assert plan.solver.variables == most_variables
    assert_model_gives_the_plans_value(plan, tmp_path)


def test_a_model_that_is_easy_only_from_its_start_is_made_smaller(tmp_path):
    """Many full jobs of a few kinds of trial meet the bound, but few other sets of them fit."""
    workload = workloads.planted(9)
    plan = make_plan(workload.trials, workload.nodes, Goal(effort=0.3))
    (candidates,) = plan.candidates
    assert candidates.alternatives and candidates.replaceable
    assert_model_gives_the_plans_value(plan, tmp_path)


def test_revised_jobs_are_chosen_from_again(tmp_path):
    def quicker_alone(job):
        """Let a trial take a tenth of its time if it has its job to itself."""
        if len(job.placements) > 1:
            return job
        (placed,) = job.placements
        trial = replace(placed.trial, resources=replace(placed.trial.resources, time=60))
        return replace(job, duration_s=60, placements=(replace(placed, trial=trial),))

    sweep = trials(4, gb=4)
    plan = make_plan(sweep, [node()], Goal())
    revised = with_revised_jobs(plan, quicker_alone)
    assert (len(plan.jobs), len(revised.jobs)) == (1, 4)
    assert not list(violations(replace(revised, lower_bound=0), sweep))
    assert_model_gives_the_plans_value(revised, tmp_path)


@pytest.mark.parametrize("minimize", ["node-hours", "time"])
def test_plans_that_run_one_after_another_have_one_model(minimize, tmp_path):
    sweep, nodes = trials(5, gb=8), [node(startup=60, max_count=2)]
    plans = [make_plan(some, nodes, Goal(minimize)) for some in (sweep, sweep[:2])]
    whole = one_after_another(plans)
    assert whole.value == pytest.approx(plans[0].value + plans[1].value)
    assert_model_gives_the_plans_value(whole, tmp_path)


def test_a_local_node_with_no_price_costs_nothing_beside_priced_ones(tmp_path):
    nodes = [node("here", max_count=1), node("rented", price=6)]
    plan = make_plan(trials(2, gpus=1), nodes, Goal("cost", deadline=600))
    assert (plan.value, plan.optimal) == (1, True)
    assert_model_gives_the_plans_value(plan, tmp_path)
