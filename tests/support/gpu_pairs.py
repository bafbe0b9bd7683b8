"""A check for sweeps of six 2-GPU trials on a node with four GPUs."""

from support.project import overlapping


def assert_in_pairs_on_disjoint_gpus(project):
    """Assert that the six trials ran two at a time, and no two at once on the same GPU."""
    crowds = overlapping(project.spans())
    assert (len(crowds), max(map(len, crowds))) == (6, 2)
    for together in crowds:
        gpus = [gpu for span in together for gpu in span["env"]["CUDA_VISIBLE_DEVICES"].split(",")]
        assert len(set(gpus)) == len(gpus) == 2 * len(together)
