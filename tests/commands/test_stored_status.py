"""`status` keeps its answer for a sweep at rest, and never gives one that no longer holds."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest
from support.project import Project

from packer._commands.opening import open_sweep
from packer._commands.status import StatusMemory, status
from packer._commands.stored_status import answer_file, dependencies, status_answer
from packer._commands.stored_status.answer_file import stored_answer
from packer._results import ResultFolder
from packer._results.damage import warn_anew
from packer._results.outcome_files import OutcomeFiles

CACHE = Path("results/s/.sweeppack/status.cache")
MANIFEST = Path("sweep.yaml")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("finished"))
    project.write("lib/train.sh", 'echo "score: $1"')
    project.write("trials.csv", "x\n1\n2\n3\n")
    project.write("nodes.yaml", "n: {cpus: 8, local: {}}")
    project.write("data/rows.txt", "a row")
    project.write(".gitignore", "data/")
    project.manifest(
        command="sh lib/train.sh {x} {inputs.rows} $SOME_FLAG",
        trials="trials.csv",
        nodes="nodes.yaml",
        inputs={"rows": str(project.root / "data")},
        objective={"metric": "score", "goal": "maximize"},
    )
    project.run()
    project.close()
    return project


@pytest.fixture
def first(finished, tmp_path, monkeypatch):
    """The first answer in a copy of the finished sweep, which is the working folder."""
    monkeypatch.chdir(shutil.copytree(finished.root, tmp_path / "copy"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    warn_anew()
    return status_answer(MANIFEST)


def replace_in(name, old, new):
    """Edit a file in place, and hide that as well as a program can."""
    path, before = Path(name), os.stat(name)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def winner():
    folders = Path("results/s/trials").iterdir()
    return max(folders, key=lambda folder: (folder / "params.json").read_text())


def job():
    return next(Path("results/s/.sweeppack/jobs").iterdir())


def found():
    return json.loads(status_answer(MANIFEST).json)


def test_the_answer_is_kept_whatever_logs_appear_and_from_wherever_it_is_asked(first, monkeypatch):
    assert "3 of 3 done" in first.text
    Path("run.log").write_text("a line")
    assert stored_answer(MANIFEST) == first
    monkeypatch.chdir("lib")
    assert stored_answer(".." / MANIFEST) == first


@pytest.mark.parametrize(
    ("change", "done", "total", "best"),
    [
        (lambda: replace_in("sweep.yaml", "maximize", "minimize"), 3, 3, 1),
        (lambda: replace_in("trials.csv", "3", "4"), 2, 3, 2),
        (lambda: replace_in(winner() / "metrics.json", "3", "9"), 3, 3, 9),
        (lambda: shutil.rmtree(winner()), 2, 3, 2),
        (lambda: ResultFolder(Path("results/s")).set_aside(winner().name), 2, 3, 2),
    ],
    ids=["manifest", "table", "metrics", "deleted", "set aside"],
)
def test_a_change_shows_in_the_next_answer(first, change, done, total, best):
    assert stored_answer(MANIFEST) == first
    change()
    after = found()
    assert (after["done"], after["total"], after["best"]["value"]) == (done, total, best)
    assert json.loads(stored_answer(MANIFEST).json) == after


@pytest.mark.parametrize(
    "change",
    [
        lambda: replace_in("nodes.yaml", "8", "4"),
        lambda: replace_in("lib/train.sh", "score", "SCORE"),
        lambda: replace_in(".gitignore", "data", "lib/"),
        lambda: Path("lib/new.sh").touch(),
        lambda: (job() / "receipt.json").unlink(),
        lambda: (job() / "events.jsonl").write_text(""),
        lambda: Path("results/s/search.json").write_text("{}"),
        lambda: CACHE.write_bytes(CACHE.read_bytes().replace(b"3 of 3", b"2 of 3")),
        lambda: CACHE.write_bytes(b""),
    ],
    ids=["nodes", "code", "ignored", "new", "receipt", "events", "search", "garbled", "empty"],
)
def test_no_answer_outlives_a_file_that_it_follows_from(first, change):
    assert stored_answer(MANIFEST) == first
    change()
    assert stored_answer(MANIFEST) is None


def test_no_answer_outlives_an_input_or_a_variable(first, finished, monkeypatch):
    monkeypatch.setenv("SOME_FLAG", "a secret")
    assert stored_answer(MANIFEST) is None
    status_answer(MANIFEST)
    assert stored_answer(MANIFEST) and b"a secret" not in CACHE.read_bytes()
    added = finished.write("data/more.txt", "a row")
    after = stored_answer(MANIFEST)
    added.unlink()
    assert after is None


def test_no_answer_outlives_the_choice_of_gpus(first, monkeypatch):
    assert stored_answer(MANIFEST)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,6")
    assert stored_answer(MANIFEST) is None


def test_no_answer_outlives_a_link_that_turns_to_a_file_of_the_same_size_and_time(tmp_path):
    link, files = tmp_path / "link", [tmp_path / "a", tmp_path / "b"]
    link.symlink_to(files[0])
    for _ in range(100):  # Until both fall in one tick of the clock, if it has ticks.
        for file in files:
            file.write_text(file.name)
        if len({file.stat().st_ctime_ns for file in files}) == 1:
            break
    of_link = dependencies.Dependencies(files=[str(link)])
    before = dependencies.Stamp(of_link).digest
    link.unlink()
    link.symlink_to(files[1])
    assert dependencies.Stamp(of_link).digest != before


def test_damage_that_stays_is_named_every_time(first, capsys):
    shutil.rmtree(job())
    Path("results/s/summary.csv").unlink()
    (winner() / "status.json").write_text("{")
    for _ in range(2):
        warn_anew()
        assert found()["done"] == 2
        assert "status.json is cut short" in capsys.readouterr().err


def test_nothing_is_stored_or_reused_while_a_driver_runs(first):
    lock = ResultFolder(Path("results/s").absolute()).lock
    lock.acquire()
    assert found()["driver"]
    lock.release()
    assert status_answer(MANIFEST) == first


def test_a_copy_and_another_manifest_get_answers_of_their_own(first):
    assert stored_answer(shutil.copytree(".", "../other") / MANIFEST) is None
    assert stored_answer(Path(shutil.copy(MANIFEST, "twin.log"))) is None


def test_results_that_lie_elsewhere_are_found(first):
    shutil.move("results", "../elsewhere")
    MANIFEST.write_text(f"{MANIFEST.read_text()}results: ../elsewhere\n")
    assert found()["done"] == 3
    assert stored_answer(MANIFEST)


def test_the_answer_for_a_read_only_folder_goes_to_the_users_cache(first, monkeypatch):
    write = answer_file.write_atomically

    def write_outside_results(path, content, durable):  # Root, as in CI, may write anywhere.
        if "results" in path.parts:
            raise OSError(errno.EROFS, "Read-only file system")
        write(path, content, durable=durable)

    CACHE.unlink()
    monkeypatch.setattr(answer_file, "write_atomically", write_outside_results)
    assert status_answer(MANIFEST) == first == stored_answer(MANIFEST)
    assert not CACHE.exists()


def test_nothing_is_stored_if_a_file_changes_while_the_manifest_is_read(first, monkeypatch):
    own_modules = dependencies._own_modules

    def edit_first():
        replace_in(MANIFEST, "maximize", "minimize")
        return own_modules()

    CACHE.unlink()
    with monkeypatch.context() as patch:
        patch.setattr(dependencies, "_own_modules", edit_first)
        assert found()["best"]["value"] == 3
    assert found()["best"]["value"] == 1


def test_a_later_look_reads_only_what_is_new_and_agrees_with_a_first_one(first, monkeypatch):
    sweep, memory, events = open_sweep(MANIFEST), StatusMemory(), job() / "events.jsonl"
    lines = events.read_bytes().splitlines(keepends=True)
    events.write_bytes(b"".join(lines[:2]))
    before = status(sweep, memory)
    events.write_bytes(b"".join(lines))
    replace_in(winner() / "metrics.json", "3", "9")
    read, asked = OutcomeFiles.read, []
    monkeypatch.setattr(
        OutcomeFiles, "read", lambda files, key: asked.append(key) or read(files, key)
    )
    after = status(sweep, memory)
    assert asked == [winner().name]
    assert after == status(sweep)
    assert after["best"]["value"] == 9 and after["node_hours_used"] > before["node_hours_used"]


def test_changed_code_marks_the_results_as_stale_at_once(first):
    assert found()["stale"] == 0
    replace_in("lib/train.sh", "score", "SCORE")
    assert found()["stale"] == 3


def test_the_run_of_a_large_sweep_leaves_the_answer(project):
    project.manifest(command=["true", "{x}"], parameters={"x": list(range(200))})
    project.run()
    assert "200 of 200 done" in stored_answer(project.root / MANIFEST).text
