"""Trials end with the runner, however that ends."""

import signal

import psutil
from support.tools import wait_for


def test_killing_the_runner_leaves_no_trial_behind(project):
    project.script("gate()")
    project.manifest(parameters={"x": [1, 2]})
    run = project.launch()
    for number, choose in enumerate((lambda ps: ps[:1], lambda ps: ps[1:], lambda ps: ps), 1):
        wait_for(lambda n=number: len(project.notes()) == 2 * n, "the trials")
        assert (
            sum(
                psutil.pid_exists(note["pid"]) and psutil.Process(note["pid"]).status() != "zombie"
                for note in project.notes()
            )
            == 2
        )
        for process in choose(project.runners()):
            process.send_signal(signal.SIGKILL)
    project.open_gate()
    project.finish(run)
    assert not project.processes()
