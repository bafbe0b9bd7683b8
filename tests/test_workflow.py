"""Snakemake's side, and what only the local profile needs."""

import importlib.util
import json
import shutil
import sys

import pytest
from support.project import overlapping
from support.tools import REPOSITORY, require


def test_a_trials_folder_as_the_target_runs_that_trial_alone(project):
    project.script('Path("model").write_text("kept"); sys.exit(args == ["3"])')
    project.manifest(parameters={"x": [1, 2, 3]})
    good, bad = (f"results/s/trials/{project.folder(x=x).name}" for x in (2, 3))
    project.run(good)
    project.run(f"./{good}/")
    assert project.ran() == ["2"]
    assert (project.root / good / "model").read_text() == "kept", "Snakemake must not clear a log"
    assert project.states() == ["succeeded", "pending", "pending"]
    project.run(bad, code=1)
    project.run(bad, code=1)
    assert project.ran() == ["2", "3", "3"]
    assert "has no trial 'nope'" in project.run("results/s/trials/nope", code=2)


def test_results_go_beside_a_manifest_in_another_folder(project):
    project.script()
    manifest = project.manifest(parameters={"x": [1, 2]})
    target = f"results/s/trials/{project.folder(x=1).name}"
    project.call(*project.command(target, "--config", f"manifest={manifest}"), cwd=project.diary)
    assert project.ran() == ["1"]
    assert not (project.diary / "results").exists()
    project.call(*project.command("--config", f"manifest={manifest}"), cwd=project.diary)
    assert project.states() == ["succeeded"] * 2


def test_a_users_rule_follows_the_summary_and_reruns_only_when_it_changes(project):
    project.script()
    project.manifest(parameters={"x": [1, 2]})
    project.call("sweeppack", "init")
    with (project.root / "workflow/Snakefile").open("a") as file:
        file.write('\nrule rows:\n    input: SWEEP_SUMMARY\n    output: "../rows"\n')
        file.write('    shell: "grep -c succeeded {input} > {output}"\n')
    project.run("../rows")
    assert (project.home / "rows").read_text() == "2\n"
    assert "Nothing to be done" in project.run("../rows")
    project.manifest(parameters={"x": [1, 2, 3]})
    project.run("../rows")
    assert (project.home / "rows").read_text() == "3\n"
    assert "add --profile" in project.call("snakemake", "--cores", "1", code=2)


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


def test_changed_code_is_a_warning_and_no_rerun(project):
    project.script()
    project.manifest(parameters={"x": 1})
    project.run()
    project.script("pass")
    assert "1 result may be stale" in project.run()
    assert project.ran() == ["1"]


def test_an_unchanged_argparse_script_gets_flags_lists_and_nulls(project):
    """Reports 17, 18 and 19."""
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


def test_53_fractions_never_run_more_than_six_to_a_card(project):
    """Report 1."""
    project.script("meet(48)")
    nodes = {"n": project.node(gpus=8, gpu_memory="16GB", cpus=64, startup="1m")}
    project.manifest(parameters={"x": list(range(53))}, resources={"gpus": 0.15}, nodes=nodes)
    project.run()
    for together in overlapping(project.spans()):
        cards = [span["env"]["CUDA_VISIBLE_DEVICES"] for span in together]
        assert max(map(cards.count, cards)) <= 6


def test_device_names_are_handed_on_and_too_few_stop_the_job(project):
    """Report 4."""
    project.script("meet(2)")
    nodes = {"n": project.node(gpus=2, gpu_memory="16GB")}
    project.manifest(parameters={"x": [1, 2]}, resources={"gpus": 1}, nodes=nodes)
    project.env["CUDA_VISIBLE_DEVICES"] = "NoDevFiles"
    assert "the plan needs 2 GPU(s)" in project.run(code=1)
    assert not project.notes()
    project.env["CUDA_VISIBLE_DEVICES"] = "GPU-a,GPU-b"
    project.run()
    assert {note["env"]["CUDA_VISIBLE_DEVICES"] for note in project.notes()} == {"GPU-a", "GPU-b"}


def test_detected_cards_keep_nvidia_smis_numbers(project):
    """Report 4."""
    project.script("meet(4)")
    project.fake_gpus({"total": 8192}, {"total": 8192})
    project.manifest(
        parameters={"x": [1, 2, 3, 4]}, resources={"gpu_memory": "3GB", "cpus": 0.1}, nodes=None
    )
    project.run()
    seen = sorted(
        (n["env"]["CUDA_VISIBLE_DEVICES"], n["env"]["CUDA_DEVICE_ORDER"]) for n in project.notes()
    )
    assert seen == [("0", "PCI_BUS_ID")] * 2 + [("1", "PCI_BUS_ID")] * 2
    assert project.status(x=1)["gpu_model"] == "Fake GPU"


def test_a_gpu_trial_on_a_machine_with_none_is_refused(project):
    project.manifest(parameters={"x": 1}, resources={"gpu_memory": "1GB"}, nodes=None)
    assert "this-machine has no GPU" in project.call("sweeppack", "run", code=2)


@pytest.mark.parametrize("count", [12, 2000])
@pytest.mark.slow_for("2000")
def test_the_review_is_one_screen_and_needs_no_cluster(project, count):
    project.profile = "slurm"
    project.manifest(
        parameters={"x": {"randint": [1, count // 4]}, "size": [1, 2, 3, 4]},
        command="python3 train.py {args}",
        resources={"gpu_memory": "3GB", "time": "17m"},
        overrides=[{"when": {"size": 1}, "resources": {"gpus": 2, "time": "40m"}}],
        nodes={
            "n": project.node(
                gpus=4, gpu_memory="16GB", cpus=32, price=2, startup="5m", max_time="9h"
            )
        },
    )
    output = project.run("--dryrun")
    assert len(output.splitlines()) <= 40
    for part in (
        "Lower bound",
        "A trial per node",
        "A trial per GPU",
        "Sooner",
        "GPU 0",
        "limited by",
        "ceiling",
    ):
        assert part in output
    assert not project.results.parent.exists()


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
