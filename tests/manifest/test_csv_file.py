import pytest
from support.manifests import HEAD

from packer._trials.expand import load_sweep


def test_a_csv_file_gives_the_same_trials_as_the_list(project, sweep):
    project.write("t.csv", 'm,lr,layers,resources.time\n"a, b",1e-3,"[8, 8]",5m\nc,0.10,[4],\n')
    inline = 'trials: [{m: "a, b", lr: 1e-3, layers: [8, 8], resources: {time: 5m}}, {m: c, lr: 0.10, layers: [4]}]'
    assert sweep("trials: t.csv").trials == sweep(inline).trials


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
