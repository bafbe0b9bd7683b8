"""A profile's settings, not its folder's name, say which backend it selects."""

import shutil
import sys

import pytest
from support.tools import REPOSITORY

from packer import Pool
from packer._backends import BACKENDS, backend_named
from packer._backends.profiles import backend_of_profile
from packer._model import InputError


@pytest.mark.parametrize("name", BACKENDS)
def test_a_renamed_profile_keeps_its_backend(tmp_path, name):
    shutil.copytree(REPOSITORY / "profiles" / name, tmp_path / "mine")
    assert backend_of_profile(tmp_path / "mine") is backend_of_profile(name) is BACKENDS[name]


@pytest.mark.parametrize("config", ["[backend=slurm]", "{backend: slurm}"])
def test_a_profile_may_name_its_backend_in_its_own_config(tmp_path, config):
    (tmp_path / "config.yaml").write_text(f"executor: sweeppack\nconfig: {config}")
    assert backend_of_profile(tmp_path).name == "slurm"


def test_an_unknown_backend_is_an_error():
    with pytest.raises(InputError, match="unknown backend 'slrum'; did you mean 'slurm'"):
        backend_named("slrum")


@pytest.mark.parametrize(("name", "python"), [("local", sys.executable), ("azureml", "python3")])
def test_a_pool_follows_the_backend_of_a_renamed_profile(tmp_path, monkeypatch, name, python):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(REPOSITORY / "profiles" / name, "laptop")
    nodes = {"here": {"cpus": 2, "local": {}}, "cloud": {"cpus": 2, "azureml": {}}}
    pool = Pool("laptop", nodes=nodes)
    (job,) = pool.plan(abs, [-1])["jobs"]
    assert name in nodes[job["node"]]
    with pool._calls(abs, [(-1,)], {}) as calls:
        assert calls.sweep.command[0] == python
