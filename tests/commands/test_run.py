"""`run --first` and `run --detach` do what they say."""

import os
import shutil
import signal

from support.tools import wait_for


def test_a_smoke_run_shows_its_output_counts_and_can_be_repeated_by_hand(project):
    project.script("print('hello', args, os.environ['NAME'], flush=True); gate()")
    project.manifest(parameters={"x": ["it's", "b"]}, env={"NAME": "n-{x}"})
    run = project.start("sweeppack", "run", "--first", "1")
    said = """hello ["it's"] n-it's"""
    wait_for(lambda: said in run.log.read_text(), "live output")
    project.open_gate()
    project.finish(run)
    project.call("sweeppack", "run")
    assert project.ran() == ["b", "it's"]
    lines = project.call(
        "sweeppack", "logs", "sweep.yaml", project.folder(x="it's").name, "--command"
    )
    assert project.call("bash", "-c", lines, cwd="/").strip() == said


def test_a_detached_sweep_outlives_its_terminal(on_slurm):
    on_slurm.script("gate()")
    on_slurm.manifest(
        parameters={"x": [1, 2]}, nodes={"n": on_slurm.node(cpus=1, max_count=1, max_time="1m")}
    )
    shell = on_slurm.start("bash", "-c", "sweeppack run --profile slurm --detach && sleep 300")
    wait_for(lambda: "Detached" in shell.log.read_text(), "the prompt")
    os.killpg(shell.pid, signal.SIGHUP)
    assert "Driven by process" in on_slurm.call("sweeppack", "status")
    on_slurm.open_gate()
    wait_for((on_slurm.results / "summary.csv").exists, "the end")
    assert on_slurm.states() == ["succeeded"] * 2


def test_run_works_from_any_folder_whatever_the_paths_hold(project):
    project.script()
    project.manifest(parameters={"x": 1}, results="out {put}")
    odd = shutil.move(project.root, project.home / "my {odd} prøject's")
    project.call("sweeppack", "run", odd / "sweep.yaml", cwd=project.diary)
    assert (odd / "out {put}/s/summary.csv").exists()
    assert sorted(p.name for p in odd.iterdir()) == [
        "fake_cuda.py",
        "out {put}",
        "probe.py",
        "sweep.yaml",
        "train.py",
    ]
