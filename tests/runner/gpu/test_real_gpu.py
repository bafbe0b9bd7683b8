"""What only a real GPU can show. ``pytest -m gpu`` runs these, with PyTorch on the first GPU."""

import sys

import psutil
import pytest
from support.tools import GIVEN_GPUS

from packer._model.units import MIB
from packer._runner.gpu.discovery import given_gpus

pytestmark = pytest.mark.gpu

_STARTS_WORK = """\
import torch
matrix = torch.randn(2048, 2048, device="cuda")
def work(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        (matrix @ matrix).sum().item()
work(0.1)
note("connected")
"""


@pytest.fixture
def on_gpu(project):
    gpus = given_gpus({} if GIVEN_GPUS is None else {"CUDA_VISIBLE_DEVICES": GIVEN_GPUS})
    if not gpus:
        pytest.fail("this machine has no GPU")
    project.env["CUDA_VISIBLE_DEVICES"] = gpus[0].device
    before = _mps_processes()
    yield project
    assert _mps_processes() <= before, "a daemon has outlived its job"


def _mps_processes():
    found = psutil.process_iter(["name", "status"])
    return {p.pid for p in found if "cuda-mps" in p.info["name"] and p.info["status"] != "zombie"}


def _sweep(project, trials, *lines, mps="auto", **keys):
    project.script(_STARTS_WORK + "\n".join(lines))
    project.manifest(
        command=f"{sys.executable} train.py {{x}}",
        parameters={"x": trials},
        resources={"gpu_memory": "1500MB", "time": "1m"},
        nodes={"n": {"gpus": 1, "cpus": 8, "mps": mps, "local": {}}},
        **keys,
    )


def test_stopping_half_of_the_mps_clients_spares_the_others_and_all_are_measured(on_gpu):
    _sweep(
        on_gpu,
        [1, 2, 3, 4, 101, 102, 103, 104],
        "meet(16); print('score:', args[0]); work(3)",
        objective={"metric": "score", "goal": "maximize"},
        early_stopping={"policy": "bandit", "slack_amount": 50},
    )
    on_gpu.run()
    assert on_gpu.states() == ["succeeded"] * 4 + ["stopped"] * 4
    assert len(on_gpu.ran()) == 8
    for x in (101, 102, 103, 104):
        status = on_gpu.status(x=x)
        assert status["gpu_sharing"] == "mps"
        assert 200 * MIB < status["usage"]["gpu_memory"] < 1500 * MIB
        assert status["usage"]["gpu_use"] > 30 < status["usage"]["gpu_watts"]


def test_an_illegal_address_in_one_trial_loses_no_other_result(on_gpu):
    _sweep(
        on_gpu,
        ["a", "b", "c", "bad"],
        "meet(8)",
        "class TooLong:",
        "    __cuda_array_interface__ = dict(shape=(1 << 34,), typestr='<f4', data=(matrix.data_ptr(), False), version=2)",
        "if args == ['bad']:",
        "    work(0.5); torch.as_tensor(TooLong(), device='cuda')[-4:].sum().item()",
        "work(2)",
    )
    on_gpu.run(code=1)
    assert [on_gpu.status(x=x)["state"] for x in "abc"] == ["succeeded"] * 3
    culprit = on_gpu.status(x="bad")
    assert (culprit["attempts"], culprit["gpu_sharing"]) == (2, "time-sliced")


def test_mps_true_holds_a_trial_to_its_memory(on_gpu):
    line = "torch.empty(int(args[0]) << 20, dtype=torch.uint8, device='cuda')"
    _sweep(on_gpu, [10, 1500], line, mps=True)
    on_gpu.run()
    assert on_gpu.ran() == ["10", "1500", "1500"]
