"""Metrics are found in what a script prints, and in its own ``metrics.json``."""

import os

import pytest

from packer._runner.files import UNTOUCHED
from packer._runner.metrics import parse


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
def test_a_printed_name_and_number_is_a_metric_unless_it_is_a_time_a_version_or_a_place(
    tmp_path, printed, expected
):
    (tmp_path / "log").write_text(printed)
    assert collect([tmp_path / "log"], [], "Test accuracy") == expected


def test_the_scripts_own_file_wins_over_what_it_prints(tmp_path):
    (tmp_path / "log").write_text("a: 1 b: 1")
    (tmp_path / "metrics.json").write_text(
        '{"a": [5, 2], "val": {"f1": NaN}, "note": "x", "ok": true, "matrix": [[1, 2], [3, 4]]}'
    )
    assert collect([tmp_path / "log"], [tmp_path], None) == {"a": 2, "b": 1, "val.f1": None}


def test_the_objective_is_found_in_the_middle_of_a_huge_log(tmp_path):
    noise = b"\xff\x00 noise\n" * 1_000_000
    (tmp_path / "log").write_bytes(noise + b"score: 7\n" + noise + b"loss: 1\n")
    assert collect([tmp_path / "log"], [], "score") == {"score": 7, "loss": 1}


def test_a_file_of_json_lines_counts_however_much_was_printed_unless_it_came_with_the_code(
    tmp_path,
):
    (tmp_path / "log").write_text(" ".join(f"w{n}=1" for n in range(300)))
    (tmp_path / "metrics.json").write_text('{"f1": 0.1}\n{"f1": 0.8}\n{"f1": ')
    found = collect([tmp_path / "log"], [tmp_path], None)
    assert (found["f1"], len(found)) == (0.8, 200)
    os.utime(tmp_path / "metrics.json", (UNTOUCHED, UNTOUCHED))
    assert collect([], [tmp_path], None) == {}
