"""What is code, what makes a result stale, and what an attempt takes over from the last."""

import json
import os

import pytest
from support.outcomes import outcome_of
from support.tools import wait_for

from packer._protocol.status import TrialHistory
from packer._results import ResultFolder
from packer._runner.trial_folder import TrialFolder
from packer._runner.unpacked_code import UnpackedCode
from packer._snapshot.snapshot import Snapshot
from packer._snapshot.staleness import Staleness
from packer._trials.expand import load_sweep


@pytest.mark.parametrize(
    ("name", "text", "is_stale"),
    [
        ("train.py", "edited", True),
        ("conf/new.yaml", "a: 1", True),
        ("run.log", "more", False),
        ("analysis.py", "new", False),
        ("other.yaml", "version: 1\nname: b\ncommand: edited", False),
        ("config.yaml", "version: 1\nname: b\ncommand: c\nlr: 2", True),
        ("top.csv", "made by a rule", False),
    ],
)
def test_only_what_may_bear_on_a_result_makes_it_stale(project, name, text, is_stale):
    for existing in ("train.py", "run.log", "top.csv", ".snakemake/metadata/dG9wLmNzdg=="):
        project.write(existing, "")
    project.write("other.yaml", "version: 1\nname: b\ncommand: c")
    project.write("config.yaml", "version: 1\nname: b\ncommand: c\nlr: 1")
    sweep = load_sweep(project.manifest(parameters={"x": 1}))
    (before := Snapshot(sweep)).write()
    outcome = outcome_of({"state": "succeeded", "code_hash": before.code_hash}, {})
    project.write(name, text)
    stale = Staleness(sweep, {sweep.trials[0].id: outcome})
    assert bool(stale.ids) == is_stale == (f"changed since: {name}" in "".join(stale.notes()))


@pytest.mark.parametrize(
    ("keys", "name", "start", "is_stale"),
    [
        ({"command": "./a.out {x}"}, "a.out", "", True),
        ({"command": "bash run.sh {x}"}, "a.out", "\x7fELF", True),
        ({"command": "python3 parse.py --from=old.log {x}"}, "old.log", "", True),
        ({"parameters": {"x": "data/README.md"}}, "data/README.md", "", True),
        ({"command": "python3 train.py {x} 2> run.err | tee run.log"}, "run.log", "", False),
        ({"command": "python3 train.py {x} 2> run.err"}, "run.err", "", False),
        ({}, "slurm-12.out", "", False),
    ],
)
def test_a_file_named_like_a_log_counts_if_trials_run_or_read_it(
    project, keys, name, start, is_stale
):
    project.write(name, f"{start}old")
    sweep = load_sweep(project.manifest(**{"parameters": {"x": 1}} | keys))
    (before := Snapshot(sweep)).write()
    outcome = outcome_of({"state": "succeeded", "code_hash": before.code_hash})
    project.write(name, f"{start}new")
    assert bool(Staleness(sweep, {sweep.trials[0].id: outcome}).ids) == is_stale


def test_an_ignored_output_folder_is_there_but_empty_and_a_package_named_results_is_code(project):
    project.write(".gitignore", "outputs/\ndata/\n")
    for name in ("outputs/old.pt", "data/a.csv", "results/__init__.py", "results/s/summary.csv"):
        project.write(name, "")
    snapshot = Snapshot(load_sweep(project.manifest(parameters={"x": 1})))
    assert (snapshot.folders, snapshot.left_out) == (["outputs", "results"], ["data/", "outputs/"])
    assert list(snapshot.files) == [".gitignore", "results/__init__.py", "sweep.yaml"]


@pytest.fixture
def attempt(project, tmp_path):
    archive = Snapshot(load_sweep(project.manifest(parameters={"x": 1}))).write()
    code = UnpackedCode(ResultFolder(project.results).code / archive, tmp_path / "code", {})

    def begin(code_hash, resumable=False):
        space = TrialFolder(ResultFolder(project.results), "t")
        space.begin(code, code_hash, {}, resumable)
        return space

    return begin


@pytest.mark.parametrize(
    ("code_hash", "resumable", "goes_on", "counts_as"),
    [("old", False, True, "old"), ("new", False, False, "new"), ("new", True, True, "old")],
)
def test_new_code_never_passes_off_the_old_codes_checkpoint_as_its_own(
    attempt, code_hash, resumable, goes_on, counts_as
):
    (attempt("old").cwd / "checkpoint").touch()
    space = attempt(code_hash, resumable)
    assert (space.cwd / "checkpoint").exists() == goes_on == (len(space.streams[0]) == 2)
    assert (space.result / "attempts/1/checkpoint").exists() != goes_on
    assert space.code_hash == counts_as
    space.mark_failed()
    space = attempt(code_hash, resumable)
    assert ((space.cwd / "checkpoint").exists(), space.code_hash) == (goes_on, counts_as)
    assert len(space.streams[0]) == 1, "a failed attempt's metrics do not count"


def test_links_between_a_trials_files_and_what_discard_spares_arrive_whole(attempt):
    space = attempt("code")
    (space.output / "ckpt").mkdir()
    for name in ("1.pt", "best.pt"):
        (space.output / "ckpt" / name).write_text(name)
    (space.output / "last.pt").symlink_to(space.output / "ckpt/best.pt")
    space.discard(["ckpt/", "!ckpt/best.pt"])
    space.end(outcome_of({"state": "succeeded"}).status, {}, TrialHistory())
    assert os.listdir(space.result / "ckpt") == ["best.pt"]
    assert (space.result / "last.pt").read_text() == "best.pt"


def test_a_trial_that_slurm_requeues_gets_one_term_and_keeps_its_earlier_metrics(on_slurm):
    on_slurm.script("""
        import signal
        terms = []
        signal.signal(signal.SIGTERM, lambda *_: terms.append(1))
        if Path("terms").exists():
            sys.exit(print("score: 1"))
        print("score: 9")
        note("waiting")
        while not terms:
            time.sleep(0.05)
        time.sleep(1)
        Path("terms").write_text(str(len(terms)))
    """)
    objective = {"metric": "score", "goal": "maximize", "take": "best"}
    on_slurm.manifest(parameters={"x": 1}, objective=objective)
    run = on_slurm.launch()
    wait_for(lambda: on_slurm.notes("waiting"), "the trial")
    on_slurm.cluster.ask("scontrol", "requeue", *on_slurm.cluster.live())
    assert "Best: score 9" in on_slurm.finish(run)
    assert (on_slurm.folder(x=1) / "terms").read_text() == "1"
    assert on_slurm.status(x=1)["continued"]


def test_a_broken_manifest_can_still_cancel_and_a_refused_rerun_moves_nothing(project):
    project.script("args == ['2'] and gate()")
    project.manifest(parameters={"x": [1, 2]})
    run = project.launch()
    wait_for((project.folder(x=1) / "status.json").exists, "a result")
    project.manifest(parameters={"x": [1, 2]}, resources={"gpus": 8})
    assert json.loads(project.call("sweeppack", "status", "--json").splitlines()[-1])["done"] == 1
    assert "cancelled 1 job" in project.call("sweeppack", "cancel")
    project.finish(run, 1)
    project.call("sweeppack", "status", code=2)
    project.manifest(parameters={"x": [1, 2]})
    project.call("sweeppack", "rerun", "--where", "x=1", "--profile", "slurm", code=2)
    assert project.status(x=1)["state"] == "succeeded"
