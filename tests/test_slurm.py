"""On real SLURM daemons."""

import sys
from collections import Counter
from pathlib import Path

from support.project import overlapping
from support.slurm import GPU_TYPE
from support.sweeps import node, trials

from packer._backends.slurm import sbatch
from packer._model import Goal
from packer._planning import make_plan
from packer._results import JobFolder


def test_slices_pairs_and_cpu_trials_share_nodes_and_nothing_is_overbooked(on_slurm):
    """Report 12."""
    on_slurm.script("time.sleep(2)")
    sizes = {"slice": {"gpu_memory": "4GB"}, "pair": {"gpus": 2, "cpus": 2}, "cpu": {"cpus": 2}}
    counts = {"slice": 16, "pair": 2, "cpu": 4}
    on_slurm.manifest(
        command="python3 train.py {x} {n}",
        trials=[{"x": x, "n": n, "resources": sizes[x]} for x in sizes for n in range(counts[x])],
        resources={"time": "5m", "memory": "1GB"},
        nodes={
            "n": on_slurm.node(gpus=4, gpu_memory="16GB", cpus=16, memory="64GB", max_time="9m")
        },
    )
    on_slurm.run()
    assert Counter(on_slurm.ran()) == counts
    records = on_slurm.cluster.records(on_slurm.root)
    assert len(records) == 2
    spans, shared = on_slurm.spans(), 0
    for record in records:
        assert (record["TresPerNode"], record["NumTasks"]) == (f"gres:gpu:{GPU_TYPE}:4", "1")
        inside = [
            span for span in spans if span["env"]["SWEEPPACK_SLURM_JOB_ID"] == record["JobId"]
        ]
        assert inside
        for together in overlapping(inside):
            memory = Counter()
            for span in together:
                cards = [card for card in span["env"]["CUDA_VISIBLE_DEVICES"].split(",") if card]
                assert len(set(cards)) == {"slice": 1, "pair": 2, "cpu": 0}[span["argv"][0]]
                memory.update(dict.fromkeys(cards, 4 if len(cards) == 1 else 16))
            assert max(memory.values(), default=0) <= 16
            assert sum(sizes[s["argv"][0]].get("cpus", 1) for s in together) <= int(
                record["NumCPUs"]
            )
            shared = max(
                shared,
                *Counter(
                    s["env"]["CUDA_VISIBLE_DEVICES"] for s in together if s["argv"][0] == "slice"
                ).values(),
                0,
            )
    assert shared == 4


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


def test_max_count_limits_the_jobs_at_once(on_slurm):
    on_slurm.script("time.sleep(1)")
    on_slurm.manifest(
        parameters={"x": [1, 2, 3]}, nodes={"n": on_slurm.node(cpus=1, max_time="1m", max_count=1)}
    )
    on_slurm.run()
    assert len(on_slurm.cluster.records(on_slurm.root)) == 3
    assert max(map(len, overlapping(on_slurm.spans()))) == 1


def test_a_request_that_slurm_refuses_is_reported_before_any_job(on_slurm):
    on_slurm.script()
    on_slurm.manifest(parameters={"x": 1}, nodes={"n": on_slurm.node({"partition": "nope"})})
    assert "invalid partition" in on_slurm.run(code=2)
    assert not on_slurm.cluster.records(on_slurm.root)


def test_what_is_submitted_stays_in_view(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/venv/bin/python")
    block = {"qos": "long", "gpu_type": "t4", "setup": "module load cuda"}
    kind = node(gpus=4, memory=64, startup=120, backends={"slurm": block})
    (job,) = make_plan(trials(20, gb=1, cpus=0.25, memory=2), [kind], Goal()).jobs
    folder = JobFolder(Path("/my work/results/s/.sweeppack/jobs/s-1"))
    flags = "\n".join(sbatch.request(job) + sbatch.identity(folder))
    script = sbatch.script(job, folder, Path("/my work/runner.pyz"), Path("/my work"))
    assert f"{flags}\n\n{script}" == (Path(__file__).parent / "records/sbatch.txt").read_text()
