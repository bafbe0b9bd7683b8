import pytest
from support.manifests import HEAD

from packer._trials.expand import load_sweep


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
def test_a_typo_that_is_valid_yaml_gets_a_warning(project, line):
    assert len(load_sweep(project.write("sweep.yaml", HEAD + line)).warnings) == 1
