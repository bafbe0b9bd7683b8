"""A job asks SLURM for what it uses."""

import sys
from pathlib import Path

from support.slurm import GPU_TYPE
from support.sweeps import node, trials

from packer._backends.slurm import sbatch
from packer._model import Goal
from packer._planning import make_plan
from packer._results import JobFolder


def test_a_job_asks_for_what_it_uses_and_gets_the_slurm_block(on_slurm):
    on_slurm.script()
    # Another user's job holds the first two GPUs of each node.
    on_slurm.call("sbatch", "-N2", "--gres=gpu:2", "-D/", "-o/dev/null", "--wrap=sleep 300")
    block = {
        "partition": "gpu",
        "account": "lab",
        "constraint": "fast",
        "extra": "--comment=hello --nice=1",
        "setup": ["export LOADED=yes"],
        "wrapper": "env WRAPPED=yes",
    }
    nodes = {"n": on_slurm.node(block, gpus=4, gpu_memory="16GB", cpus=16, memory="64GB")}
    on_slurm.manifest(
        parameters={"x": [1, 2, 3]},
        resources={"gpu_memory": "1GB", "cpus": 0.5, "time": "10m"},
        nodes=nodes,
    )
    on_slurm.run()
    (record,) = on_slurm.cluster.records(on_slurm.root)
    keys = (
        "TresPerNode",
        "CPUs/Task",
        "TimeLimit",
        "MinMemoryCPU",
        "Account",
        "Features",
        "Comment",
    )
    assert [record[key] for key in keys] == [
        f"gres:gpu:{GPU_TYPE}:1",
        "2",
        "00:18:00",
        "500M",
        "lab",
        "fast",
        "hello",
    ]
    seen = {
        tuple(n["env"][k] for k in ("CUDA_VISIBLE_DEVICES", "LOADED", "WRAPPED"))
        for n in on_slurm.notes()
    }
    assert seen == {("2", "yes", "yes")}


def test_what_is_submitted_stays_in_view(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/venv/bin/python")
    block = {"qos": "long", "gpu_type": "t4", "setup": "module load cuda"}
    kind = node(gpus=4, memory=64, startup=120, backends={"slurm": block})
    (job,) = make_plan(trials(20, gb=1, cpus=0.25, memory=2), [kind], Goal()).jobs
    folder = JobFolder(Path("/my work/results/s/.sweeppack/jobs/s-1"))
    flags = "\n".join(sbatch.request(job) + sbatch.identity(folder))
    script = sbatch.script(job, folder, Path("/my work/runner.pyz"), Path("/my work"))
    assert f"{flags}\n\n{script}" == (Path(__file__).parent / "records/sbatch.txt").read_text()
