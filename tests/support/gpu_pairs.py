"""A check for sweeps of six 2-GPU trials on a node with four GPUs."""

from support.project import overlapping


def in_pairs_on_disjoint_gpus(project):
    crowds = overlapping(project.spans())
    assert (len(crowds), max(map(len, crowds))) == (6, 2)
    for together in crowds:
        cards = [
            card for span in together for card in span["env"]["CUDA_VISIBLE_DEVICES"].split(",")
        ]
        assert len(set(cards)) == len(cards) == 2 * len(together)
