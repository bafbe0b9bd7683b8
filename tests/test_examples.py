"""The examples run as they are."""

import importlib.util
import shutil
import sys

import pytest
from support.tools import REPOSITORY, require


def test_the_pytorch_example_learns(project):
    require(importlib.util.find_spec("torch"), "PyTorch")
    shutil.copytree(REPOSITORY / "examples/digits", project.root, dirs_exist_ok=True)
    path = project.root / "sweep.yaml"
    path.write_text(
        path.read_text().replace("count: 16", "count: 2").replace("name: digits", "name: s")
    )
    del project.env["CUDA_VISIBLE_DEVICES"]
    project.call(sys.executable, "-m", "packer", "run")
    assert float(project.summary()[0]["accuracy"]) > 0.9


@pytest.mark.parametrize("profile", ["slurm", "azureml"])
def test_the_example_has_a_node_type_for_each_profile(project, profile):
    shutil.copy(REPOSITORY / "sweep.yaml", project.root)
    shutil.copytree(REPOSITORY / "examples/iris", project.root / "examples/iris")
    project.profile = profile
    assert "iris-svm: 12 trials in 1 job" in project.run("--dryrun")
