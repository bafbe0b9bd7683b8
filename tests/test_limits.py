"""Input past a limit is refused before it is expanded, and users' text stays text."""

import csv
import io
import tracemalloc
from dataclasses import replace

import pytest
from support.outcomes import outcome_of

from packer._model import InputError, Objective, Resources, Trial, Value
from packer._results import tables
from packer._trials.expand import load_sweep

HEAD = "version: 1\nname: s\ncommand: run {args}\n"
BOMB = "parameters:\n  a0: &a0 [x, y]\n" + "".join(
    f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 20)
)
GRID = "parameters:\n" + "".join(f"  p{n}: {list(range(10))}\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (GRID, "1,000,000,000,000 trials"),
        (BOMB, "aliases expand"),
        ("parameters: {a: " + "[" * 9999, "nested"),
    ],
    ids=["grid", "aliases", "nesting"],
)
def test_input_past_a_limit_is_refused_unexpanded(project, text, cause):
    path = project.write("sweep.yaml", HEAD + text)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            load_sweep(path)
        assert tracemalloc.get_traced_memory()[1] < 50 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "saved",
    [
        "\ufefflr,name\r\n0.5,naïve\r\n".encode(),
        "lr\tname\r\n0.5\tnaïve\r\n".encode("utf-16"),
        "My sweep;\n;\n lr ; name\n\n0,5;naïve\n;\n".encode(),
        'sep=;\n"lr";"name"\n"0,5";"naïve"'.encode(),
    ],
)
def test_a_csv_file_gives_the_same_trials_however_it_was_saved(project, saved):
    (project.root / "t.csv").write_bytes(saved)
    path = project.root / "sweep.yaml"
    path.write_bytes((HEAD + "trials: t.csv\n").replace("\n", "\r\n").encode("utf-16"))
    assert [trial.describe() for trial in load_sweep(path).trials] == ["lr=0.5 name=naïve"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("n,name\n8,a\n16,b\nTotal,", "4:1: the last row is a total"),
        ('n,name\n8,a\n"1,600",b', "3:1: '1,600' seems to have a thousands separator"),
        ("n;lr\n8;0,5\n1.600;0,1", "3:1: '1.600' seems to have a thousands separator"),
        ("layers\tlr\n64,64\t0.1", "2:1: '64,64' could be a number or a list"),
        ("opt,\nadam,\nsgd,try later\nrms,", "3:1: the cell 'try later' has no header"),
        ("lr;resources.memory\n0,5;1.024MB", "2:2: '1.024MB' seems to have a thousands"),
        ("n,name\n8,a\n#DIV/0!,b", "3:1: #DIV/0! is a spreadsheet's error"),
    ],
)
def test_what_a_spreadsheet_adds_is_not_taken_for_a_value(project, text, cause):
    project.write("t.csv", text)
    with pytest.raises(InputError, match=cause):
        load_sweep(project.write("sweep.yaml", HEAD + "trials: t.csv"))


def test_a_word_among_numbers_is_kept_and_pointed_out(project):
    project.write("t.csv", "```csv\ngamma,Resources.Time\n0.1,1h\nscale,2h\n```\n")
    sweep = load_sweep(project.write("sweep.yaml", HEAD + "trials: t.csv"))
    assert [(t.data, t.resources.time) for t in sweep.trials] == [
        ({"gamma": 0.1}, 3600),
        ({"gamma": "scale"}, 7200),
    ]
    assert "t.csv:4:1: 'scale' is text, among numbers" in str(sweep.warnings[0])


def test_the_summary_holds_no_formula_and_ranks_missing_metrics_last(project):
    trials = [
        Trial(str(n), {"=x": Value.of(x)}, Resources()) for n, x in enumerate(["=1+1", "@a", -3])
    ]
    scores = [{"m": None}, {}, {"m": -9}]
    outcomes = {
        t.id: outcome_of({"state": "succeeded"}, m) for t, m in zip(trials, scores, strict=True)
    }
    sweep = replace(
        load_sweep(project.manifest(parameters={"x": 1})),
        trials=trials,
        objective=Objective("m", True),
    )
    header, *rows = csv.reader(
        io.StringIO(tables(sweep, outcomes, ())[sweep.results / "summary.csv"].decode())
    )
    assert [header[2], *(row[2] for row in rows)] == ["'=x", "-3", "'=1+1", "'@a"]


def test_a_point_among_whole_numbers_is_pointed_out(project):
    project.write("t.csv", "n;name\n8;a\n1.600;b")
    assert "read as a fraction" in str(
        load_sweep(project.write("sweep.yaml", HEAD + "trials: t.csv")).warnings[0]
    )


@pytest.mark.parametrize(
    ("text", "trials", "doubt"),
    [
        ("# opt,act\nadam,relu", ["opt=adam act=relu"], ""),
        ("My sweep\n\nmodel\nvit", ["model=vit"], ""),
        (",lr,token\n0,0.5,[MASK]", ["lr=0.5 token=[MASK]"], ""),
        ("Sweep 3,March\nopt,act", ["Sweep 3=opt March=act"], "remove the line if it is a title"),
        ("prompt\nhi; you\na; b", ["hi=a you=b"], "'prompt' is read as a title"),
        ('lr,n\n"0,1",2', ["lr=0,1 n=2"], "'0,1' is passed on as text"),
    ],
)
def test_a_guess_about_a_csv_file_is_right_or_told(project, text, trials, doubt):
    project.write("t.csv", text)
    sweep = load_sweep(project.write("sweep.yaml", HEAD + "trials: t.csv"))
    assert [trial.describe() for trial in sweep.trials] == trials
    assert [doubt in str(warning) for warning in sweep.warnings] == [True] * bool(doubt)


@pytest.mark.parametrize(
    "line",
    [
        "parameters: {n: [1,000, 10]}",
        "parameters:\n  lr: 0.1, 0.01",
        "parameters: {lr: [0.1 0.01]}",
        "trials: [{lr:0.1}]",
        "parameters: {act: \u201crelu\u201d}",
    ],
)
def test_a_slip_that_is_valid_yaml_gets_a_warning(project, line):
    assert len(load_sweep(project.write("sweep.yaml", HEAD + line)).warnings) == 1


def test_a_command_and_a_path_mean_what_they_would_in_a_shell(project, monkeypatch):
    monkeypatch.setenv("SCRATCH", "/scratch/me")
    text = "version: 1\nname: s\nresults: $SCRATCH/r\nparameters: {x: 1}\ncommand: t \\\n  --x {x}"
    sweep = load_sweep(project.write("sweep.yaml", text))
    assert (sweep.command, str(sweep.results)) == ("t --x {x}", "/scratch/me/r/s")
