"""Trials that share a node do not harm each other."""

import importlib.util
import json
import os
import signal
import sys

import psutil
from support.outcomes import outcome_of
from support.project import overlapping
from support.sweeps import node
from support.tools import require, wait_for

from packer._model import Resources
from packer._model.units import GIB
from packer._runner.process.affinity import CoreAllocator
from packer._sizing.resize import grown


def test_a_daemon_is_gone_before_the_slot_is_reused_and_a_neighbours_is_not(project):
    """Report 5. The daemons leave their session and drop their environment."""
    project.script("""
        import subprocess
        diary = Path(os.environ["DIARY"])
        alive = [p.stem for p in diary.glob("*.pid") if Path("/proc", p.read_text().strip()).exists()]
        subprocess.run(f"setsid env -i sh -c 'trap \\"\\" TERM; sleep 200 & echo $! > {diary}/{args[0]}.pid'", shell=True)
        Path("alive").write_text(" ".join(set(alive) - {"long"}))
        if args == ["long"]:
            meet(8)
            os.kill(int((diary / "long.pid").read_text()), 0)
        if args == ["late"]:
            time.sleep(100)
    """)
    sizes = {"long": {"time": "1h"}, "late": {"timeout": "1s"}, "a": {}, "b": {}, "c": {}}
    project.manifest(
        trials=[{"x": x, "resources": r} for x, r in sizes.items()],
        nodes={"n": project.node(cpus=2)},
    )
    project.run(code=1)
    assert project.status(x="late")["cause"] == "timeout"
    assert project.states().count("succeeded") == 4
    assert {(project.folder(x=x) / "alive").read_text() for x in "abc"} == {""}
    assert not any(psutil.pid_exists(int(path.read_text())) for path in project.diary.glob("*.pid"))


def test_trials_get_cores_of_their_own(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8, 16)))
    cores = CoreAllocator(8)
    with cores.lease(4) as a, cores.lease(3) as b, cores.lease(0.5) as c, cores.lease(0.5) as d:
        assert (a, b, c, d) == ([8, 9, 10, 11], [12, 13, 14], [15], [15])
    with CoreAllocator(4).lease(2) as wider:
        assert len(wider) == 4, "a job that sees more cores than it was given spreads out"


def test_a_trial_that_needs_three_times_its_memory_succeeds_and_no_neighbour_fails(project):
    project.script("""
        held = bytearray(b"x") * ((300 if args == ["hog"] else 70) << 20)
        Path("cpus").write_text(str(len(os.sched_getaffinity(0))))
        if args != ["hog"]:
            meet(4)
        time.sleep(2)
    """)
    project.manifest(
        parameters={"x": ["hog", "a", "b", "c"]},
        resources={"memory": "100MB", "time": "3s"},
        nodes={"n": project.node(memory="420MB")},
    )
    output = project.run()
    assert project.ran() == ["a", "b", "c", "hog", "hog"]
    assert (
        json.loads((project.folder(x="hog") / "attempts/1/status.json").read_text())["cause"]
        == "out-of-memory"
    )
    assert (
        "such as x=hog, needed more memory than declared. Give them `resources: {memory: " in output
    )
    assert (project.folder(x="a") / "cpus").read_text() == "1"


def test_a_trial_may_outgrow_its_memory_while_the_node_has_room(project):
    project.script("held = bytearray(b'x') * (200 << 20); time.sleep(1)")
    project.manifest(
        parameters={"x": [1, 2]},
        resources={"memory": "50MB"},
        nodes={"n": project.node(memory="2GB")},
    )
    project.run()
    assert project.ran() == ["1", "2"]


def test_gpu_memory_grows_to_a_whole_card_then_a_larger_one_and_then_ends():
    nodes, need, steps = (
        [node("small", gb=16), node("large", gb=40)],
        Resources(gpu_memory=3 * GIB),
        [],
    )
    while need:
        steps.append((need.gpus, need.gpu_memory // GIB))
        where = "small" if need.gpu_memory <= 16 * GIB else "large"
        status = {
            "cause": "out-of-memory",
            "exhausted": "gpu_memory",
            "attempts": len(steps),
            "node": where,
        }
        need = grown(need, outcome_of(status, {}), nodes)
    assert steps == [(0, 3), (0, 6), (1, 16), (1, 40)]


def test_a_trial_that_no_card_can_hold_fails_as_out_of_memory(project):
    project.script(
        "sys.exit('torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB')"
    )
    project.manifest(
        parameters={"x": 1},
        resources={"gpu_memory": "8GB"},
        nodes={"n": project.node(gpus=1, gpu_memory="16GB")},
    )
    assert "Failed (out-of-memory)" in project.run(code=1)
    assert (project.status(x=1)["attempts"], project.status(x=1)["resources"]["gpus"]) == (2, 1)


def _on_cards(project, count, *cards, mps=True):
    nodes = {"n": project.node(gpus=len(cards), gpu_memory="16GB", cpus=32)}
    project.fake_gpus(*cards, mps=mps)
    project.manifest(
        parameters={"x": list(range(count))},
        resources={"gpu_memory": "1GB", "time": "1m"},
        nodes=nodes,
    )


def test_a_cards_real_free_memory_is_what_counts(project):
    """Report 2."""
    project.script("meet(14)")
    _on_cards(project, 16, {"total": 15360, "free": 15000})
    assert "Write `gpu_memory: 15000MB`" in project.run()
    assert max(map(len, overlapping(project.spans()))) == 14


def test_without_mps_a_card_in_exclusive_mode_runs_one_trial_at_a_time(project):
    """Report 3."""
    project.script("time.sleep(0.2)")
    _on_cards(project, 3, {"total": 16384, "mode": "Exclusive_Process"}, mps=False)
    assert "exclusive-process mode" in project.run()
    assert max(map(len, overlapping(project.spans()))) == 1


def test_a_card_on_which_everything_fails_is_not_fed(project):
    project.script("""
        if os.environ["CUDA_VISIBLE_DEVICES"] == "1":
            sys.exit("uncorrectable ECC error encountered")
        time.sleep(0.2)
    """)
    project.manifest(
        parameters={"x": list(range(10))},
        resources={"gpus": 1},
        nodes={"n": project.node(gpus=2, startup="1m")},
    )
    assert "Every trial fails on GPU 1" in project.run()
    assert sum(note["env"]["CUDA_VISIBLE_DEVICES"] == "1" for note in project.notes()) == 3


def test_a_trial_that_prints_without_end_does_not_grow_the_runner(project):
    project.script("""
        for _ in range(300):
            sys.stdout.buffer.write(bytes(range(256)) * 4096)
        print("\\nscore: 7")
        note("printed")
        gate()
    """)
    project.manifest(parameters={"x": 1}, objective={"metric": "score", "goal": "maximize"})
    run = project.launch()
    wait_for(lambda: project.notes("printed"), "the output")
    assert max(p.memory_info().rss for p in project.runners()) < 60 << 20
    project.open_gate()
    assert "Best: score 7" in project.finish(run)
    (project.folder(x=1) / "stdout.log").unlink()


def test_four_distributed_trials_in_one_slurm_job_each_sum_their_own_ranks(on_slurm):
    """Reports 7 and 8: these are the variables that Lightning looks at."""
    require(importlib.util.find_spec("torch"), "PyTorch")
    on_slurm.write(
        "train.py",
        """
        import os, sys, torch, torch.distributed as dist
        assert not [name for name in os.environ if name.startswith("SLURM") and name != "SLURM_CONF"]
        assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"
        dist.init_process_group("gloo")
        total = torch.tensor(int(sys.argv[1]))
        dist.all_reduce(total)
        print("total:", int(total))
        dist.barrier()
        dist.destroy_process_group()
    """,
    )
    on_slurm.manifest(
        command=f"{sys.executable} -m torch.distributed.run --nproc-per-node 2 train.py {{x}}",
        parameters={"x": [1, 10, 100, 1000]},
        env={"GLOO_SOCKET_IFNAME": "lo"},
        resources={"cpus": 2},
    )
    on_slurm.run()
    assert len(on_slurm.cluster.records(on_slurm.root)) == 1
    assert sorted(int(row["total"]) for row in on_slurm.summary()) == [2, 20, 200, 2000]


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


def test_daemons_of_very_short_trials_are_ended_too(project):
    daemon = "(setsid sleep 200 & echo $! >> $DIARY/pids); (setsid env -i sleep 200 & echo $! >> $DIARY/pids)"
    project.manifest(
        command=f"{daemon}; echo {{x}}",
        parameters={"x": {"randint": [1, 80]}},
        nodes={"n": project.node(cpus=1)},
    )
    project.run()
    assert not any(map(psutil.pid_exists, map(int, (project.diary / "pids").read_text().split())))
