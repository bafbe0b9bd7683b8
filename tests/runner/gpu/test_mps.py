"""A client of MPS has its GPU work ended before it gets a signal, which spares the others."""

import signal

import pytest
from support.mps_sweeps import assert_no_daemon, sweep
from support.tools import wait_for


def test_stopping_half_of_the_trials_early_costs_the_other_half_nothing(project):
    project.script("""
        gpu = Context()
        note("connected")
        meet(16)
        print("score:", args[0])
        while len(list(Path(os.environ["SWEEPPACK_OUTPUT_DIR"]).parents[3].glob("trials/*/status.json"))) < 4:
            gpu.work(0.5)
    """)
    gpus = sweep(
        project,
        [1, 2, 3, 4, 101, 102, 103, 104],
        objective={"metric": "score", "goal": "maximize"},
        early_stopping={"policy": "bandit", "slack_amount": 50},
    )
    project.run()
    assert project.states() == ["succeeded"] * 4 + ["stopped"] * 4
    assert len(project.ran()) == 8
    assert (gpus.commands.count("terminate_client"), gpus.killed_while_busy) == (4, [])


@pytest.mark.parametrize("way", ["timeout", "memory", "left behind"])
def test_every_other_way_to_end_one_trial_spares_its_neighbour(project, way):
    project.script(f"""
        if args == ["other"]:
            gpu = Context()
            while not list(Path(os.environ["SWEEPPACK_OUTPUT_DIR"]).parents[3].glob("trials/*/status.json")):
                gpu.work(0.2)
        elif {way!r} == "left behind":
            if not os.fork():
                Context().work(100)
            time.sleep(1.5)
        elif not Path("tried").exists():
            Path("tried").touch()
            import threading
            hold = lambda: globals().update(held=bytearray(b"x") * (400 << 20))
            gpu = Context()
            threading.Timer(1, hold if {way!r} == "memory" else int).start()
            gpu.work(100)
    """)
    limit = {"timeout": "2s"} if way == "timeout" else {}
    gpus = sweep(
        project,
        ["ended", "other"],
        node={"memory": "300MB"},
        resources={"memory": "100MB"},
        overrides=[{"when": {"x": "ended"}, "resources": {"memory": "100MB", **limit}}],
    )
    project.run(code=int(way == "timeout"))
    assert project.status(x="other")["attempts"] == 1
    assert (gpus.commands.count("terminate_client"), gpus.killed_while_busy) == (1, [])


@pytest.mark.parametrize("way", ["cancel", "runner killed", "supervisor killed"])
def test_a_job_that_is_ended_releases_its_clients_first_and_leaves_no_daemon(project, way):
    project.script("gpu = Context(); note('connected'); gpu.work(100)")
    gpus = sweep(project, range(3))
    run = project.launch()
    wait_for(lambda: len(project.notes("connected")) == 3, "the trials")
    if way == "cancel":
        project.call("sweeppack", "cancel")
    else:
        run.kill()
        supervisor, runner = sorted(project.runners(), key=lambda process: process.pid)
        (runner if way == "runner killed" else supervisor).send_signal(signal.SIGKILL)
    assert_no_daemon(gpus)
    assert (gpus.commands.count("terminate_client"), gpus.killed_while_busy) == (3, [])


def test_a_resumable_trial_keeps_its_gpu_to_write_a_checkpoint(project):
    project.script("""
        import signal
        told = []
        signal.signal(signal.SIGTERM, lambda *_: told.append(True))
        gpu = Context()
        note("connected")
        while not told:
            gpu.work(0.05)
        gpu.work(0.05)
        note("saved")
    """)
    gpus = sweep(project, range(2), resumable=True)
    project.launch()
    wait_for(lambda: len(project.notes("connected")) == 2, "the trials")
    project.call("sweeppack", "cancel")
    assert (len(project.notes("saved")), gpus.killed_while_busy) == (2, [])
