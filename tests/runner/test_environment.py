"""A trial that starts ranks of its own, with torchrun or mpirun, meets no other trial's."""

import importlib.util
import json
import shutil
import sys

import pytest
from support.gpu_pairs import assert_in_pairs_on_disjoint_gpus
from support.tools import REPOSITORY, require


def test_four_distributed_trials_in_one_slurm_job_each_sum_their_own_ranks(on_slurm):
    """No two get the same port, and none sees the SLURM variables that Lightning acts on."""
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


@pytest.mark.parametrize("launcher", ["mpirun", pytest.param("torchrun", marks=pytest.mark.slow)])
def test_six_2_gpu_trials_each_do_an_all_reduce(on_slurm, launcher):
    on_slurm.script("""
        import subprocess
        meet(2)
        subprocess.run(args[1:], check=True)
    """)
    if launcher == "mpirun":
        require(shutil.which("mpirun"), "Open MPI (Debian: openmpi-bin)")
        on_slurm.write(
            "rank.py",
            """
            import sys
            from mpi4py import MPI
            total = MPI.COMM_WORLD.allreduce(int(sys.argv[1]))
            if not MPI.COMM_WORLD.rank:
                print("total:", total)
        """,
        )
        start = "mpirun --allow-run-as-root --mca btl self,vader --mca oob_tcp_if_include lo -np {resources.gpus} python3"
    else:
        require(importlib.util.find_spec("torch"), "PyTorch")
        shutil.copy(REPOSITORY / "examples/distributed/train.py", on_slurm.root / "rank.py")
        start = "torchrun --nproc-per-node {resources.gpus}"
    on_slurm.manifest(
        command=f"python3 train.py {{x}} {start} rank.py {{x}}",
        parameters={"x": [1, 2, 3, 4, 5, 6]},
        resources={"gpus": 2, "time": "1m"},
        env={"GLOO_SOCKET_IFNAME": "lo"},
        nodes={"n": on_slurm.node(gpus=4, max_count=1, startup="1m")},
    )
    on_slurm.run()
    assert_in_pairs_on_disjoint_gpus(on_slurm)
    assert all(int(row["total"]) == 2 * int(row["x"]) for row in on_slurm.summary())


def test_an_unchanged_argparse_script_gets_flags_lists_and_nulls(project):
    """Values keep their text, a false flag or a null is left out, and variants are not crossed."""
    project.script("""
        import argparse, json
        parser = argparse.ArgumentParser()
        parser.add_argument("--amp", action="store_true")
        parser.add_argument("--layers", nargs="+", type=int)
        parser.add_argument("--momentum", default="unset")
        parser.add_argument("--tag", default="unset")
        Path("seen").write_text(json.dumps(list(vars(parser.parse_args()).values())))
    """)
    path = project.manifest(command="python3 train.py {--amp} {--layers} {--momentum} {--tag}")
    grids = "[{amp: true, layers: [[64, 64]], momentum: 1e-2, tag: [695e0514, 008, 3.10]}, {amp: false, tag: null}]"
    path.write_text(f"{path.read_text()}parameters: {grids}\n")
    project.run()
    seen = [json.loads(path.read_text()) for path in project.results.glob("trials/*/seen")]
    expected = [[True, [64, 64], "1e-2", tag] for tag in ("695e0514", "008", "3.10")]
    assert sorted(seen, key=str) == sorted([*expected, [False, None, "unset", "unset"]], key=str)
    assert json.loads((project.folder(tag=8) / "params.json").read_text())["momentum"] == 0.01
