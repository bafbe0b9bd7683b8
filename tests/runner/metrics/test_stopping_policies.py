"""Each early-stopping policy has its documented meaning."""

import math

import pytest

from packer._protocol.spec import EarlyStopping
from packer._runner.metrics.stopping_policies import Policy, Reports


def _stopped(settings, curves, maximize=True):
    """Which of these would be stopped at their last report."""
    policy = Policy(EarlyStopping(**settings), maximize)
    records = [Reports(policy) for _ in curves]
    for record, curve in zip(records, curves, strict=True):
        for value in curve:
            record.add(value)
    return [
        number
        for number, own in enumerate(records)
        if own.latest
        and policy.should_stop(
            own.scores[own.latest],
            [r.scores[own.latest] for r in records if r is not own and own.latest in r.scores],
        )
    ]


@pytest.mark.parametrize(
    ("settings", "curves", "expected"),
    [
        ({"policy": "bandit", "slack_factor": 0.2}, [[0.8], [0.67], [0.66], [0.7, 0.1]], [2]),
        ({"policy": "bandit", "slack_amount": 0.2}, [[0.8], [0.61], [0.59], [math.nan]], [2, 3]),
        ({"policy": "median"}, [[0, 1], [0.4, 0.4], [0.1, 0.3], [0.45, 0], [0.6, 0.6]], [2]),
        ({"policy": "median", "delay": 2}, [[1], [2], [3]], []),
        ({"policy": "median", "interval": 2}, [[1, 1, 9], [2, 2, 0], [3, 3, 0]], [0]),
        ({"policy": "truncation", "percent": 40}, [[9, 1], [2, 2], [3, 3], [4, 4], [0, 5]], [0, 1]),
        ({"policy": "halving", "delay": 2}, [[0, n] for n in range(6)], [0, 1, 2, 3]),
    ],
)
def test_each_policy_has_its_documented_meaning(settings, curves, expected):
    assert _stopped(settings, curves) == expected


def test_a_loss_is_judged_the_other_way_round():
    assert _stopped(
        {"policy": "bandit", "slack_factor": 0.2}, [[1], [1.19], [1.21]], maximize=False
    ) == [2]
