"""Finished trials correct an estimate."""

import pytest

from packer._protocol.pace import Pace


def pace_of(*seconds, recent=None):
    pace = Pace(recent)
    for length in seconds:
        pace.add(length, estimate=10)
    return pace


def test_with_no_trial_an_estimate_stands():
    assert (pace_of().factor, pace_of().safe_factor, pace_of().is_known) == (1, 1, False)


def test_the_factor_is_the_mean_of_the_recent_trials():
    assert (pace_of(10, 10, 40).factor, pace_of(90, 10, 30, recent=2).factor) == (2, 2)


@pytest.mark.parametrize(("seconds", "safe"), [((20, 20), 2.2), ((1, 1, 5), 0.55), ((1, 1, 10), 1)])
def test_the_safe_factor_has_a_margin_and_allows_for_the_slowest(seconds, safe):
    assert pace_of(*seconds).safe_factor == pytest.approx(safe)
