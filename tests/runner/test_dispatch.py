"""Trials start in the plan's order, on whichever GPUs have room."""

import math

from support.project import overlapping

from packer._runner.dispatch import Capacity, Dispatcher, Need, QueuedTrial

SLICE, PAIR = Need(0, 0, 8, 1, 0), Need(2, 0, 0, 1, 0)


def dispatcher(*queued):
    return Dispatcher(Capacity(8, math.inf, [16, 16], math.inf), queued)


def started(dispatcher, now):
    return {trial.id: trial.gpus for trial in dispatcher.starts(now)}


def test_a_trial_takes_whichever_gpu_is_free_first():
    queued = [QueuedTrial(str(n), SLICE, 10, (gpu,)) for n, gpu in enumerate([0, 0, 1, 1, 0])]
    rule = dispatcher(*queued)
    assert list(started(rule, 0)) == ["0", "1", "2", "3"]
    rule.finish(queued[3], 2)
    assert started(rule, 2) == {"4": (1,)}


def test_a_wide_trial_is_passed_only_by_what_does_not_delay_it():
    first, wide = QueuedTrial("first", SLICE, 10, (0,)), QueuedTrial("wide", PAIR, 10, (0, 1))
    rule = dispatcher(
        first, wide, QueuedTrial("short", SLICE, 5, (1,)), QueuedTrial("long", SLICE, 50, (1,))
    )
    assert list(started(rule, 0)) == ["first", "short"]


def test_once_the_estimates_prove_wrong_long_trials_go_first():
    def next_after(now):
        queued = [QueuedTrial(str(time), PAIR, time, (0, 1)) for time in (10, 5, 50)]
        rule = dispatcher(*queued)
        started(rule, 0)
        rule.finish(queued[0], now)
        return list(started(rule, now))

    assert (next_after(10), next_after(7)) == (["5"], ["50"])


def test_a_gpu_that_something_else_fills_is_used_only_by_what_fits_or_needs_them_all():
    small, whole = Need(0, 0, 1, 1, 0), Need(1, 0, 0, 1, 0)
    for need, gpus, expected in [
        (SLICE, (0,), {"t": (1,)}),
        (whole, (0,), {"t": (1,)}),
        (small, (0,), {"t": (0,)}),
        (PAIR, (0, 1), {"t": (0, 1)}),
    ]:
        rule = Dispatcher(
            Capacity(8, math.inf, [1, 16], math.inf), [QueuedTrial("t", need, 1, gpus)]
        )
        assert started(rule, 0) == expected


def test_53_fractions_never_run_more_than_six_to_a_card(project):
    """Fractions count against each GPU, and not against the node's total."""
    project.script("meet(48)")
    nodes = {"n": project.node(gpus=8, gpu_memory="16GB", cpus=64, startup="1m")}
    project.manifest(parameters={"x": list(range(53))}, resources={"gpus": 0.15}, nodes=nodes)
    project.run()
    for together in overlapping(project.spans()):
        cards = [span["env"]["CUDA_VISIBLE_DEVICES"] for span in together]
        assert max(map(cards.count, cards)) <= 6
