import pytest
from support.manifests import HEAD

from packer._trials.expand import load_sweep


@pytest.mark.parametrize(
    ("text", "trials", "expected"),
    [
        ("# opt,act\nadam,relu", ["opt=adam act=relu"], ""),
        ("My sweep\n\nmodel\nvit", ["model=vit"], ""),
        (",lr,token\n0,0.5,[MASK]", ["lr=0.5 token=[MASK]"], ""),
        ("Sweep 3,March\nopt,act", ["Sweep 3=opt March=act"], "remove the line if it is a title"),
        ("prompt\nhi; you\na; b", ["hi=a you=b"], "'prompt' is read as a title"),
        ('lr,n\n"0,1",2', ["lr=0,1 n=2"], "'0,1' is passed on as text"),
    ],
)
def test_a_guess_about_a_csv_file_is_right_or_told(project, text, trials, expected):
    project.write("t.csv", text)
    sweep = load_sweep(project.write("sweep.yaml", HEAD + "trials: t.csv"))
    assert [trial.describe() for trial in sweep.trials] == trials
    assert [expected in str(warning) for warning in sweep.warnings] == [True] * bool(expected)
