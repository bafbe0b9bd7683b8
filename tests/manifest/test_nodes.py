from packer._model.units import GIB


def test_node_types_can_come_from_a_shared_file(project, sweep):
    project.write("lab.yaml", "big: {cpus: 8, gpus: 2, gpu_memory: 8GB, slurm: {account: 0042}}")
    (kind,) = sweep("nodes: lab.yaml").nodes
    assert (kind.gpu_memory, kind.backends["slurm"]) == (8 * GIB, {"account": "0042"})
