"""Sweeps of small slices on fake GPUs, for the tests of MPS."""

import psutil

from support.tools import wait_for

GPU = {"total": 16384}


def sweep(project, trials, *specs, node=None, resources=None, nvml=True, mps=True, **keys):
    """Write a manifest of small slices, start the GPUs, and return their machine."""
    specs = specs or [GPU]
    sizes = {"gpus": len(specs), "gpu_memory": "16GB", "cpus": 64, "startup": "1m"}
    project.manifest(
        command="python3 -S train.py {x}",
        parameters={"x": list(trials)},
        resources={"gpu_memory": "1GB", "time": "1m", **(resources or {})},
        nodes={"n": project.node(**sizes, **(node or {}))},
        **keys,
    )
    return project.fake_gpus(*specs, nvml=nvml, mps=mps)


def sharing(project, trials):
    """Return the ways in which those trials shared their GPUs."""
    return {project.status(x=x).get("gpu_sharing") for x in trials}


def assert_no_daemon(gpus):
    """Assert that an MPS daemon was started, and that every one has ended."""

    def is_gone(pid):
        return not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie"

    assert gpus.daemon_pids
    wait_for(lambda: all(map(is_gone, gpus.daemon_pids)), "the daemon's end", 10)


def all_connect_then_work(count, seconds=1.5):
    """Return a script whose trials wait until so many hold a CUDA context, and then work."""
    return f"""
        gpu = Context()
        note("connected")
        meet({2 * count})
        gpu.work({seconds})
    """
