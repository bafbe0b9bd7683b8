import json
from dataclasses import replace

import jsonschema
import pytest
from support.sweeps import node, trials
from support.tools import REPOSITORY

from packer._model import Goal, PlanError
from packer._planning import make_plan
from packer._planning.verify import violations


def test_48_small_trials_take_half_a_node_hour():
    plan = make_plan(trials(48, gb=1, cpus=0.25), [node(cpus=6)], Goal())
    public = plan.to_json("s")
    jsonschema.validate(public, json.loads((REPOSITORY / "schemas/plan.schema.json").read_text()))
    assert (public["node_hours"], public["lower_bound"], public["optimal"]) == (0.5, 0.5, True)
    assert public["baselines"] == {"trial_per_node": 8, "trial_per_gpu": 8}
    assert public["makespan_s"] == 600, "among equal plans, the one that ends first"
    assert plan.limited_by.describe().startswith("GPU memory")


def test_a_job_pays_its_startup_and_asks_only_for_the_gpus_that_it_needs():
    sweep = trials(9, gb=1, memory=2) + trials(3, 25, gb=1, memory=2)
    plan = make_plan(sweep, [node(gpus=4, cpus=24, price=4.4, startup=300, max_count=4)], Goal())
    assert (plan.node_hours, plan.gpu_hours, plan.cost, plan.optimal) == (0.5, 0.5, 2.2, True)
    assert [round(other.node_hours, 2) for other in plan.baselines.values()] == [2.83, 0.83]


def test_fractions_are_counted_on_each_card():
    """Report 1: six of 0.15 fit a card, so 48 fit the node although 53 add up to less than 8."""
    plan = make_plan(trials(53, gpus=0.15), [node(gpus=8, startup=60)], Goal())
    (job,) = plan.jobs
    assert sum(placed.start_s == 0 for placed in job.placements) <= 48
    assert job.duration_s == 1260


@pytest.mark.parametrize(("gb", "at_once"), [(8, 2), (16, 4)])
def test_a_slice_is_sized_in_bytes_for_each_kind_of_card(gb, at_once):
    """Report 1."""
    assert make_plan(trials(12, 60, gb=4), [node(gb=gb)], Goal()).node_hours == 12 / at_once


def test_all_kinds_of_trial_share_a_node():
    sweep = trials(1, gpus=2) + trials(1, gpus=1) + trials(8, 5, gb=4) + trials(2, cpus=2)
    plan = make_plan(sweep, [node(gpus=4, cpus=10, startup=60)], Goal())
    assert [job.duration_s for job in plan.jobs] == [660]


def test_each_trial_goes_where_it_is_cheapest():
    nodes = [node("cpu", gpus=0, cpus=4, price=1), node("gpu", cpus=4, price=10)]
    plan = make_plan(trials(4, 60, gb=4) + trials(4, 60), nodes, Goal("cost"))
    assert (plan.cost, {job.node.name for job in plan.jobs}) == (11, {"cpu", "gpu"})


def test_max_time_max_count_and_the_deadline_shape_the_jobs():
    sweep, kind = trials(12, gpus=1), node(startup=300, max_time=2100, max_count=2)
    plan = make_plan(sweep, [kind], Goal())
    assert [(job.start_s, job.duration_s) for job in plan.jobs] == [(0, 2100)] * 2 + [
        (2100, 2100)
    ] * 2
    assert len(make_plan(sweep, [replace(kind, max_count=None)], Goal(deadline=1500)).jobs) == 6
    with pytest.raises(PlanError, match="a deadline of 1h10m works"):
        make_plan(sweep, [kind], Goal(deadline=3600))


def _moved(plan, **change):
    (job,) = plan.jobs
    return replace(
        plan, jobs=(replace(job, placements=tuple(replace(p, **change) for p in job.placements)),)
    )


def _on(plan, **change):
    return replace(
        plan, jobs=tuple(replace(job, node=replace(job.node, **change)) for job in plan.jobs)
    )


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (lambda plan: _moved(plan, start_s=0), "GPU memory overbooked"),
        (lambda plan: _moved(plan, gpus=(1,)), "wrong GPUs"),
        (lambda plan: _on(plan, cpus=1), "CPUs overbooked"),
        (lambda plan: _on(plan, memory=1), ": memory overbooked"),
        (lambda plan: _on(plan, max_per_gpu=1), "max_per_gpu overbooked"),
        (lambda plan: _on(plan, max_time=900), "longer than max_time"),
        (lambda plan: _on(plan, startup=0), "the duration is not"),
        (lambda plan: _on(replace(plan, jobs=plan.jobs * 2), max_count=1), "jobs of n overlap"),
        (lambda plan: replace(plan, jobs=()), "exactly once"),
        (lambda plan: replace(plan, goal=Goal(deadline=900)), "deadline"),
        (lambda plan: replace(plan, goal=Goal(budget=0.1)), "budget"),
    ],
)
def test_the_checker_finds_each_kind_of_damage(damage, fault):
    sweep = trials(4, gb=8, memory=1)
    plan = make_plan(sweep, [node(startup=60, price=1)], Goal())
    assert not list(violations(plan, sweep))
    assert fault in "\n".join(violations(damage(plan), sweep))


def test_times_finer_than_the_planners_tick_do_not_overlap():
    sweep = [t for n in range(9) for t in trials(1, 1 + n / 7 + 4e-9, gpus=1)]
    assert not list(violations(make_plan(sweep, [node(startup=60)], Goal(effort=0.1)), sweep))


def test_a_last_job_is_never_aimed_shorter_than_its_only_trial():
    sweep = [t for n in range(5) for t in trials(1, 40 + n * 0.1234567, gpus=1)]
    assert len(make_plan(sweep, [node(startup=60, max_time=5400)], Goal(effort=0.1)).jobs) == 3
