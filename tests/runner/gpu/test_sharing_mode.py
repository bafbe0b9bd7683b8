"""Trials share GPUs under MPS by default, and are time-sliced where it does not work."""

import os
import shutil

import pytest
from support.mps_sweeps import GPU, all_connect_then_work, assert_no_daemon, sharing, sweep


@pytest.mark.parametrize("reader", ["nvml", "nvidia-smi", "container"])
def test_slices_use_mps_by_default_and_keep_their_gpus_numbers(project, reader):
    project.script(all_connect_then_work(4))
    spec = GPU | {"container": reader == "container"}
    gpus = sweep(
        project, range(4), spec, spec, node={"max_per_gpu": 2}, nvml=reader != "nvidia-smi"
    )
    assert "time-sliced" not in project.run()
    assert sharing(project, range(4)) == {"mps"}
    envs = [note["env"] for note in project.notes()]
    assert sorted(env["CUDA_VISIBLE_DEVICES"] for env in envs) == ["0", "0", "1", "1"]
    assert not any("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT" in env for env in envs)
    assert not os.path.exists(envs[0]["CUDA_MPS_PIPE_DIRECTORY"])
    assert_no_daemon(gpus)


def test_a_job_that_has_later_gpus_names_them_by_uuid(project):
    project.script(all_connect_then_work(2))
    sweep(project, range(2))
    project.gpus.close()
    project.fake_gpus(GPU, GPU)
    project.env["CUDA_VISIBLE_DEVICES"] = "1"
    project.run()
    assert {note["env"]["CUDA_VISIBLE_DEVICES"] for note in project.notes()} == {"GPU-fake-1"}
    assert sharing(project, range(2)) == {"mps"}


def test_mps_works_in_a_slurm_job(on_slurm):
    on_slurm.script(all_connect_then_work(2))
    gpus = sweep(on_slurm, range(2), resources={"cpus": 0.5})
    on_slurm.run()
    assert sharing(on_slurm, range(2)) == {"mps"}
    assert_no_daemon(gpus)


def test_only_mps_true_fences_memory(project):
    project.script("Context(int(args[0])).work(0.2)")
    sweep(project, [900, 1500], node={"mps": True})
    project.run()
    assert project.ran() == ["1500", "1500", "900"]
    limits = [note["env"]["CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"] for note in project.notes()]
    assert limits == ["0=1024M", "0=1024M", "0=2048M"]


@pytest.mark.parametrize(
    "keys", [{"node": {"mps": False}}, {"resources": {"gpus": 1}}], ids=["off", "whole"]
)
def test_no_daemon_starts_where_it_is_turned_off_or_no_gpu_is_shared(project, keys):
    project.script("Context().work(0.2)")
    gpus = sweep(project, range(2), **keys)
    assert "MPS" not in project.run()
    assert gpus.daemon_pids == []
    assert sharing(project, range(2)) == {"time-sliced" if "node" in keys else None}


@pytest.mark.parametrize("trouble", ["missing", "fails", "server", "pascal", "unreachable"])
def test_where_mps_does_not_work_trials_are_time_sliced_and_the_run_says_so_once(project, trouble):
    if trouble == "missing" and shutil.which("nvidia-cuda-mps-control"):
        pytest.skip("this machine has the real program")
    forget = "del os.environ['CUDA_MPS_PIPE_DIRECTORY']\n" if trouble == "unreachable" else ""
    project.script(forget + "Context().work(1)")
    spec = GPU | {"generation": 6 if trouble == "pascal" else 9}
    gpus = sweep(project, range(3), spec, mps=trouble != "missing")
    gpus.is_broken = trouble == "server"
    if trouble == "fails":
        project.tool("nvidia-cuda-mps-control", "#!/bin/sh\necho Permission denied; exit 1")
    assert project.run().count("share GPUs time-sliced, because MPS does not work") == 1
    assert sharing(project, range(3)) == {"time-sliced"}


def test_a_daemon_that_the_user_has_started_is_used_and_left_running(project, tmp_path):
    project.script(all_connect_then_work(2))
    gpus = sweep(project, range(2))
    project.env |= {"CUDA_MPS_PIPE_DIRECTORY": str(tmp_path), "CUDA_VISIBLE_DEVICES": "0"}
    project.env["CUDA_MPS_LOG_DIRECTORY"] = str(tmp_path)
    project.call("nvidia-cuda-mps-control", "-d")
    project.run()
    assert sharing(project, range(2)) == {"mps"}
    assert len(gpus.daemon_pids) == 1 and gpus.daemon
