"""The snapshot holds the code, and leaves out what is ignored."""

from packer._snapshot.snapshot import Snapshot
from packer._trials.expand import load_sweep


def test_an_ignored_output_folder_is_there_but_empty_and_a_package_named_results_is_code(project):
    project.write(".gitignore", "outputs/\ndata/\n")
    for name in ("outputs/old.pt", "data/a.csv", "results/__init__.py", "results/s/summary.csv"):
        project.write(name, "")
    snapshot = Snapshot(load_sweep(project.manifest(parameters={"x": 1})))
    assert (snapshot.folders, snapshot.left_out) == (["outputs", "results"], ["data/", "outputs/"])
    assert list(snapshot.files) == [".gitignore", "results/__init__.py", "sweep.yaml"]
