"""The runner goes by the GPUs that it finds, and not only by the manifest."""

from support.project import overlapping


def _on_cards(project, count, *cards, mps=True):
    nodes = {"n": project.node(gpus=len(cards), gpu_memory="16GB", cpus=32)}
    project.fake_gpus(*cards, mps=mps)
    project.manifest(
        parameters={"x": list(range(count))},
        resources={"gpu_memory": "1GB", "time": "1m"},
        nodes=nodes,
    )


def test_a_cards_real_free_memory_is_what_counts(project):
    """Report 2."""
    project.script("meet(14)")
    _on_cards(project, 16, {"total": 15360, "free": 15000})
    assert "Write `gpu_memory: 15000MB`" in project.run()
    assert max(map(len, overlapping(project.spans()))) == 14


def test_without_mps_a_card_in_exclusive_mode_runs_one_trial_at_a_time(project):
    """Report 3."""
    project.script("time.sleep(0.2)")
    _on_cards(project, 3, {"total": 16384, "mode": "Exclusive_Process"}, mps=False)
    assert "exclusive-process mode" in project.run()
    assert max(map(len, overlapping(project.spans()))) == 1
