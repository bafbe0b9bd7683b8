"""Sweeps for the tests against the AzureML stand-in."""

from support.tools import wait_for

HELD = 'if int(args[0]) > 2: gate()\nprint("score:", args[0])'


def held_sweep(project, **more):
    """Two trials end at once, and four wait for the gate."""
    project.script(HELD)
    project.manifest(parameters={"x": [1, 2, 3, 4, 5, 6]}, **more)
    driver = project.launch()
    wait_for(lambda: len(project.notes()) == 6, "the trials")
    wait_for(lambda: len(list(project.results.glob("trials/*/status.json"))) == 2, "results")
    return driver


def only_job(project):
    (job,) = project.azure.jobs.values()
    return job
