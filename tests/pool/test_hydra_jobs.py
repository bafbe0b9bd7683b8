"""Hydra's multiruns work through the launcher plugin."""

import json
import sys
from pathlib import Path

import pytest
from hydra.test_utils import launcher_common_tests as common
from support.gpu_pairs import assert_in_pairs_on_disjoint_gpus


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
    assert_in_pairs_on_disjoint_gpus(project)
    for x in range(6):
        assert Path(project.root, f"out/{x}/made.txt").read_text() == f"{x} yes"
        assert f"x: {x}" in Path(project.root, f"out/{x}/.hydra/config.yaml").read_text()
