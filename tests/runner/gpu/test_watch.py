"""No trial's peak of GPU memory is missed."""

from packer._model.units import MIB


def test_a_brief_peak_of_an_mps_client_among_others_is_recorded(project):
    project.script("""
        gpu = Context(300)
        gpu.work(1)
        gpu.allocate(900)
        gpu.work(1)
        gpu.allocate(300)
        gpu.work(1)
    """)
    project.manifest(
        command="python3 -S train.py {x}",
        parameters={"x": list(range(8))},
        resources={"gpu_memory": "1GB", "time": "1m"},
        nodes={"n": project.node(gpus=1, gpu_memory="16GB")},
    )
    project.fake_gpus({"total": 16384})
    assert "container" not in project.run()
    assert {project.status(x=x)["usage"]["gpu_memory"] for x in range(8)} == {900 * MIB}
