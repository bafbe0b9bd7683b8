"""A plan names the resource that limits it."""

import pytest
from support.sweeps import node, trials

from packer._model import Bottleneck, Goal, LimitingResource
from packer._planning import make_plan


@pytest.mark.parametrize(
    ("resources", "limits", "fullest"),
    [
        ({"gpus": 1}, {}, LimitingResource.GPUS),
        ({"gpus": 0.25, "gb": 1}, {}, LimitingResource.GPU_COMPUTE),
        ({"gb": 4}, {}, LimitingResource.GPU_MEMORY),
        ({"gb": 1}, {"max_per_gpu": 2}, LimitingResource.MAX_PER_GPU),
        ({"gb": 1, "cpus": 2}, {"cpus": 8}, LimitingResource.CPUS),
        ({"gb": 1, "memory": 4}, {"memory": 8}, LimitingResource.MEMORY),
    ],
)
def test_the_fullest_resource_is_the_bottleneck(resources, limits, fullest):
    plan = make_plan(trials(8, **resources), [node(startup=60, speed=2, **limits)], Goal())
    assert plan.limited_by == Bottleneck(fullest, 1)
    assert plan.limited_by.describe() == f"{fullest.value} (100% in use)"


def test_a_trial_that_spans_a_mostly_idle_job_is_the_bottleneck():
    plan = make_plan(trials(1, 60, gb=4) + trials(1, 12, gb=4), [node(startup=60)], Goal())
    assert plan.limited_by == Bottleneck(LimitingResource.GPU_MEMORY, 0.3, is_longest_trial=True)
    words = "the longest trial; the fullest resource is GPU memory (30% in use)"
    assert plan.limited_by.describe() == words
