"""A script looks broken while all of its trials, and enough of them, fail at once."""

from packer._protocol.script_health import ScriptHealth


def after_failures(count, seconds=1, estimate=60, is_trusted=False):
    script = ScriptHealth(is_trusted)
    for number in range(count):
        script.add_failure(str(number), seconds, estimate)
    return script


def test_it_takes_eight_failures():
    assert [after_failures(count).looks_broken for count in (7, 8)] == [False, True]


def test_a_trusted_script_never_looks_broken():
    assert not after_failures(100, is_trusted=True).only_fails


def test_a_failure_is_instant_within_a_tenth_of_a_long_estimate():
    assert after_failures(8, seconds=100, estimate=3600).looks_broken
    slow = after_failures(8, seconds=100, estimate=600)
    assert slow.only_fails and not slow.looks_broken


def test_a_trial_that_far_outlasts_the_failures_clears_the_script():
    script = after_failures(8)
    script.add_running(7)
    assert script.looks_broken
    script.add_running(9)
    assert script.is_cleared and not script.looks_broken


def test_a_failure_that_was_the_gpus_fault_is_taken_back():
    script = after_failures(8)
    script.forget_failure("0")
    assert not script.looks_broken
