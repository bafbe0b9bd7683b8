import csv
import io
from dataclasses import replace

from support.outcomes import outcome_of

from packer._model import Objective, Resources, Trial, Value
from packer._results import tables
from packer._trials.expand import load_sweep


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
