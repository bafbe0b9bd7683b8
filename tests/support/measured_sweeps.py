"""Sweeps whose first trials have measurements like those on a real GPU."""

from packer._backends import BACKENDS
from packer._driver.round import preview
from packer._driver.state import SweepState
from packer._model.units import MIB
from packer._trials.expand import load_sweep
from support.gpu import curves
from support.outcomes import outcome_of

MODELS = ["mlp", "resnet18", "transformer-10m", "transformer-160m"]


NODE = {"gpus": 1, "gpu_memory": "80GB", "cpus": 16, "startup": "1s", "slurm": {}}


START_UP = 5


def sweep_of(project, trials, *, resources="auto", node=None, **keys):
    rows = [{"model": model, "seed": seed} for model, n in trials.items() for seed in range(n + 1)]
    nodes = {"n": NODE | (node or {})}
    return load_sweep(
        project.manifest(command="t {args}", trials=rows, resources=resources, nodes=nodes, **keys)
    )


def outcome(model, seconds, *, mps=True, has_sm=True, crowd=1):
    use, sm, watts = curves.readings([curves.MODELS[model]] * crowd, mps)
    usage = {"cpu_s": seconds, "cpu_wait_s": 0, "memory": 900 * MIB, "per_gpu": crowd}
    usage |= {"gpu_memory": 1100 * MIB, "gpu_seen_s": seconds, "gpu_start_s": START_UP}
    usage |= {"gpu_use": use, "gpu_watts": watts} | ({"sm_activity": sm} if has_sm else {})
    status = {"state": "succeeded", "duration_s": seconds, "usage": usage, "node": "n"}
    return outcome_of(status | {"gpu_sharing": "mps" if mps else "time-sliced"}, {})


def plan_on_slurm(sweep, outcomes):
    return preview(SweepState(sweep, outcomes=outcomes), BACKENDS["slurm"]).plan


def plan_after_pilots(sweep, seconds=60, **keys):
    pilots = [trial for trial in sweep.trials if trial.data["seed"] == 0]
    outcomes = {trial.id: outcome(trial.data["model"], seconds, **keys) for trial in pilots}
    return plan_on_slurm(sweep, outcomes)


def most_at_once(plan):
    return max(round(job.peak().cpus) for job in plan.jobs)


def seconds_on_the_curve(model, trials, at_once, mps, seconds=60):
    """Of like trials that run in waves on one card."""
    waves = [min(at_once, trials - done) for done in range(0, trials, at_once)]
    speeds = [curves.speed([curves.MODELS[model]] * wave, mps) for wave in waves]
    return 1 + sum(START_UP + (seconds - START_UP) / speed for speed in speeds)


def on_stand_in(project, model, trials, seconds, resources="auto", **keys):
    project.script(f"Context(1000, {model!r}).work({seconds})")
    project.manifest(
        command="python3 -S train.py {seed}",
        parameters={"seed": list(range(trials))},
        resources=resources,
        nodes={"n": project.node(gpus=1, gpu_memory="32GB", cpus=32, startup="0.1s")},
    )
    return project.fake_gpus({"total": 32768}, **keys)
