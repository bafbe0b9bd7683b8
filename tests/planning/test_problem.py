"""Trials are counted on each GPU, in bytes and in whole ticks."""

import pytest
from support.sweeps import node, trials

from packer._model import Goal
from packer._planning import make_plan
from packer._planning.verify import violations


def test_fractions_are_counted_on_each_gpu():
    """Six of 0.15 fit a GPU, so 48 fit the node although 53 add up to less than 8."""
    plan = make_plan(trials(53, gpus=0.15), [node(gpus=8, startup=60)], Goal())
    (job,) = plan.jobs
    assert sum(placed.start_s == 0 for placed in job.placements) <= 48
    assert job.duration_s == 1260


@pytest.mark.parametrize(("gb", "at_once"), [(8, 2), (16, 4)])
def test_a_slice_is_sized_in_bytes_for_each_kind_of_gpu(gb, at_once):
    assert make_plan(trials(12, 60, gb=4), [node(gb=gb)], Goal()).node_hours == 12 / at_once


def test_times_finer_than_the_planners_tick_do_not_overlap():
    sweep = [t for n in range(9) for t in trials(1, 1 + n / 7 + 4e-9, gpus=1)]
    assert not list(violations(make_plan(sweep, [node(startup=60)], Goal(effort=0.1)), sweep))
