"""Hydra, torchrun and mpirun."""

import importlib.util
import json
import shutil
import sys
from pathlib import Path

import pytest
from hydra.test_utils import launcher_common_tests as common
from support.project import overlapping
from support.tools import REPOSITORY, require


@pytest.mark.slow
@pytest.mark.parametrize(("launcher_name", "overrides"), [("sweeppack", [])])
class TestHydrasOwnSuite(common.LauncherTestSuite):
    pass


@pytest.mark.slow
@pytest.mark.parametrize(
    ("launcher_name", "overrides"),
    [("sweeppack", ["hydra/sweeper=basic", "hydra.sweeper.max_batch_size=2"])],
)
class TestHydrasBatchedSuite(common.BatchedSweeperTestSuite):
    pass


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task_launcher_cfg", "extra_flags"), [({}, ["-m", "hydra/launcher=sweeppack"])]
)
class TestHydrasIntegrationSuite(common.IntegrationTestSuite):
    pass


def _in_pairs_on_disjoint_gpus(project):
    crowds = overlapping(project.spans())
    assert (len(crowds), max(map(len, crowds))) == (6, 2)
    for together in crowds:
        cards = [
            card for span in together for card in span["env"]["CUDA_VISIBLE_DEVICES"].split(",")
        ]
        assert len(set(cards)) == len(cards) == 2 * len(together)


@pytest.mark.parametrize("where", ["on_slurm", "on_azureml"])
@pytest.mark.slow_for("azureml")
def test_a_multirun_of_2_gpu_jobs_keeps_hydras_folders_and_runs_two_at_a_time(request, where):
    project = request.getfixturevalue(where)
    project.script()
    project.write(
        "app.py",
        """
        import os, time, hydra, probe
        @hydra.main(config_path=".", config_name="config", version_base=None)
        def main(config):
            probe.note("start")
            probe.meet(2)
            open("made.txt", "w").write(f"{config.x} {os.environ['COPIED']}")
            assert os.environ["OWN"] == str(config.x)
            probe.note("end")
        main()
    """,
    )
    launcher = {
        "profile": project.profile,
        "nodes": {"n": project.node(gpus=4, max_count=1, startup="1m")},
        "resources": {"gpus": "${gpus}"},
        "env": {"DIARY": str(project.diary), "COPIED": None, "OWN": "${x}"},
    }
    defaults = [{"override hydra/launcher": "sweeppack"}, "_self_"]
    hydra = {"launcher": launcher, "job": {"chdir": True}, "sweep": {"dir": "out"}}
    project.write(
        "config.yaml", json.dumps({"defaults": defaults, "x": 0, "gpus": 1, "hydra": hydra})
    )
    project.env["COPIED"] = "yes"
    project.call(sys.executable, "app.py", "--multirun", "x=range(6)", "gpus=2")
    _in_pairs_on_disjoint_gpus(project)
    for x in range(6):
        assert Path(project.root, f"out/{x}/made.txt").read_text() == f"{x} yes"
        assert f"x: {x}" in Path(project.root, f"out/{x}/.hydra/config.yaml").read_text()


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
    _in_pairs_on_disjoint_gpus(on_slurm)
    assert all(int(row["total"]) == 2 * int(row["x"]) for row in on_slurm.summary())
