"""This machine's GPUs are found, and handed out by their own names."""


def test_detected_cards_keep_nvidia_smis_numbers(project):
    """CUDA's default order of devices differs from nvidia-smi's."""
    project.script("meet(4)")
    project.fake_gpus({"total": 8192}, {"total": 8192})
    project.manifest(
        parameters={"x": [1, 2, 3, 4]}, resources={"gpu_memory": "3GB", "cpus": 0.1}, nodes=None
    )
    project.run()
    seen = sorted(
        (n["env"]["CUDA_VISIBLE_DEVICES"], n["env"]["CUDA_DEVICE_ORDER"]) for n in project.notes()
    )
    assert seen == [("0", "PCI_BUS_ID")] * 2 + [("1", "PCI_BUS_ID")] * 2
    assert project.status(x=1)["gpu_model"] == "Fake GPU"


def test_a_gpu_trial_on_a_machine_with_none_is_refused(project):
    project.manifest(parameters={"x": 1}, resources={"gpu_memory": "1GB"}, nodes=None)
    assert "this-machine has no GPU" in project.call("sweeppack", "run", code=2)
