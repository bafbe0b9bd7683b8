import os

import pytest

from packer._runner.files import UNTOUCHED
from packer._runner.metrics import parse
from packer._runner.metrics.series import Series
from packer._runner.monitor.failure_cause import error_in


def collect(logs, folders, objective):
    curves = parse.collect([logs], folders, (), objective and parse.ObjectiveReader(objective))
    return {name: curve.last for name, curve in curves.items()}


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("accuracy: 0.5\naccuracy: 0.97\n", {"accuracy": 0.97}),
        ("epoch=3 loss=1e-3, val/top-1=.5.", {"epoch": 3, "loss": 0.001, "val/top-1": 0.5}),
        ("{'loss': 0.25, \"f1\": -1}", {"loss": 0.25, "f1": -1}),
        ("\x1b[1mloss\x1b[0m: tensor(0.5)\racc: 97.5%", {"loss": 0.5, "acc": 97.5}),
        ("loss: 1.e-05, epoch: 3.", {"loss": 1e-05, "epoch": 3}),
        ("loss: 0.1\nloss: nan", {"loss": None}),
        ("Test accuracy: 0.9", {"accuracy": 0.9, "Test accuracy": 0.9}),
        (
            "at: 12:30:01 version=1.2.3 a.py:12 cuda:0 took: 3s day: 2024-01-01 step: 1/9 level: info",
            {},
        ),
    ],
)
def test_printed_metrics(tmp_path, printed, expected):
    (tmp_path / "log").write_text(printed)
    assert collect([tmp_path / "log"], [], "Test accuracy") == expected


def test_the_scripts_own_file_wins(tmp_path):
    (tmp_path / "log").write_text("a: 1 b: 1")
    (tmp_path / "metrics.json").write_text(
        '{"a": [5, 2], "val": {"f1": NaN}, "note": "x", "ok": true, "matrix": [[1, 2], [3, 4]]}'
    )
    assert collect([tmp_path / "log"], [tmp_path], None) == {"a": 2, "b": 1, "val.f1": None}


def test_the_objective_is_found_in_the_middle_of_a_huge_log(tmp_path):
    noise = b"\xff\x00 noise\n" * 1_000_000
    (tmp_path / "log").write_bytes(noise + b"score: 7\n" + noise + b"loss: 1\n")
    assert collect([tmp_path / "log"], [], "score") == {"score": 7, "loss": 1}


def test_a_long_curve_is_thinned_and_keeps_its_extremes_and_its_end():
    curve = Series()
    for step in range(1, 100_000):
        curve.add(-1 if step == 778 else step)
    points = curve.points()
    assert (curve.lowest, points[0], points[-1]) == (-1, (1, 1), (99_999, 99_999))
    assert 200 <= len(points) <= 402


def test_a_file_of_json_lines_counts_however_much_was_printed_unless_it_came_with_the_code(
    tmp_path,
):
    (tmp_path / "log").write_text(" ".join(f"w{n}=1" for n in range(300)))
    (tmp_path / "metrics.json").write_text('{"f1": 0.1}\n{"f1": 0.8}\n{"f1": ')
    found = collect([tmp_path / "log"], [tmp_path], None)
    assert (found["f1"], len(found)) == (0.8, 200)
    os.utime(tmp_path / "metrics.json", (UNTOUCHED, UNTOUCHED))
    assert collect([], [tmp_path], None) == {}


@pytest.mark.parametrize(
    ("log", "sign"),
    [
        ("CUDA out of memory; trying a smaller batch\nValueError: no labels\n", None),
        ("torch.OutOfMemoryError: CUDA out of memory\nAttributeError: in __del__\n", "gpu_memory"),
        ("RuntimeError: CUDA out of memory\nChildFailedError: rank 0\n", "gpu_memory"),
    ],
)
def test_a_warning_about_memory_does_not_explain_a_bug(tmp_path, log, sign):
    (tmp_path / "log").write_text(log)
    assert error_in([tmp_path / "log"]) == sign


def test_runs_in_an_mlflow_store_that_came_with_the_code_are_not_the_trials(project):
    old = project.root / "mlruns/0/old/metrics/acc"
    old.parent.mkdir(parents=True)
    old.write_text("9999999999999 0.1 10\n")
    project.script("""
        import json
        run = Path("mlruns/0/new")
        for folder in ("tags", "metrics"):
            (run / folder).mkdir(parents=True)
        for name, text in json.loads(os.environ["MLFLOW_RUN_CONTEXT"]).items():
            (run / "tags" / name).write_text(text)
        (run / "metrics/acc").write_text("1 0.5 3\\n2 0.9 0\\n")
    """)
    project.manifest(parameters={"x": 1})
    project.run()
    assert project.summary()[0]["acc"] == "0.9", "the last call, though it names no step"
