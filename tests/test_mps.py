"""Trials share cards under MPS by default, and are as safe there as without it."""

import os
import shutil
import signal

import psutil
import pytest
from support.project import overlapping
from support.tools import wait_for

CARD = {"total": 16384}


def sweep(project, trials, *cards, node=None, resources=None, nvml=True, mps=True, **keys):
    """Write a manifest of small slices, start the cards, and return their machine."""
    cards = cards or [CARD]
    sizes = {"gpus": len(cards), "gpu_memory": "16GB", "cpus": 64, "startup": "1m"}
    project.manifest(
        command="python3 -S train.py {x}",
        parameters={"x": list(trials)},
        resources={"gpu_memory": "1GB", "time": "1m", **(resources or {})},
        nodes={"n": project.node(**sizes, **(node or {}))},
        **keys,
    )
    return project.fake_gpus(*cards, nvml=nvml, mps=mps)


def sharing(project, trials):
    return {project.status(x=x).get("gpu_sharing") for x in trials}


def assert_no_daemon(gpus):
    def is_gone(pid):
        return not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie"

    assert gpus.daemon_pids
    wait_for(lambda: all(map(is_gone, gpus.daemon_pids)), "the daemon's end", 10)


def all_connect_then_work(count, seconds=1.5):
    return f"""
        gpu = Context()
        note("connected")
        meet({2 * count})
        gpu.work({seconds})
    """


@pytest.mark.parametrize("reader", ["nvml", "nvidia-smi", "container"])
def test_slices_use_mps_by_default_and_keep_their_cards_numbers(project, reader):
    project.script(all_connect_then_work(4))
    card = CARD | {"container": reader == "container"}
    gpus = sweep(
        project, range(4), card, card, node={"max_per_gpu": 2}, nvml=reader != "nvidia-smi"
    )
    assert "time-sliced" not in project.run()
    assert sharing(project, range(4)) == {"mps"}
    envs = [note["env"] for note in project.notes()]
    assert sorted(env["CUDA_VISIBLE_DEVICES"] for env in envs) == ["0", "0", "1", "1"]
    assert not any("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT" in env for env in envs)
    assert not os.path.exists(envs[0]["CUDA_MPS_PIPE_DIRECTORY"])
    assert_no_daemon(gpus)


def test_a_job_that_has_later_cards_names_them_by_uuid(project):
    project.script(all_connect_then_work(2))
    sweep(project, range(2))
    project.gpus.close()
    project.fake_gpus(CARD, CARD)
    project.env["CUDA_VISIBLE_DEVICES"] = "1"
    project.run()
    assert {note["env"]["CUDA_VISIBLE_DEVICES"] for note in project.notes()} == {"GPU-fake-1"}
    assert sharing(project, range(2)) == {"mps"}


def test_mps_works_in_a_slurm_job(on_slurm):
    on_slurm.script(all_connect_then_work(2))
    gpus = sweep(on_slurm, range(2), resources={"cpus": 0.5})
    on_slurm.run()
    assert sharing(on_slurm, range(2)) == {"mps"}
    assert_no_daemon(gpus)


def test_only_mps_true_fences_memory(project):
    project.script("Context(int(args[0])).work(0.2)")
    sweep(project, [900, 1500], node={"mps": True})
    project.run()
    assert project.ran() == ["1500", "1500", "900"]
    limits = [note["env"]["CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"] for note in project.notes()]
    assert limits == ["0=1024M", "0=1024M", "0=2048M"]


@pytest.mark.parametrize(
    "keys", [{"node": {"mps": False}}, {"resources": {"gpus": 1}}], ids=["off", "whole"]
)
def test_no_daemon_starts_where_it_is_turned_off_or_no_card_is_shared(project, keys):
    project.script("Context().work(0.2)")
    gpus = sweep(project, range(2), **keys)
    assert "MPS" not in project.run()
    assert gpus.daemon_pids == []
    assert sharing(project, range(2)) == {"time-sliced" if "node" in keys else None}


@pytest.mark.parametrize("trouble", ["missing", "fails", "server", "pascal", "unreachable"])
def test_where_mps_does_not_work_trials_are_time_sliced_and_the_run_says_so_once(project, trouble):
    if trouble == "missing" and shutil.which("nvidia-cuda-mps-control"):
        pytest.skip("this machine has the real program")
    forget = "del os.environ['CUDA_MPS_PIPE_DIRECTORY']\n" if trouble == "unreachable" else ""
    project.script(forget + "Context().work(1)")
    card = CARD | {"generation": 6 if trouble == "pascal" else 9}
    gpus = sweep(project, range(3), card, mps=trouble != "missing")
    gpus.is_broken = trouble == "server"
    if trouble == "fails":
        project.tool("nvidia-cuda-mps-control", "#!/bin/sh\necho Permission denied; exit 1")
    assert project.run().count("share GPUs time-sliced, because MPS does not work") == 1
    assert sharing(project, range(3)) == {"time-sliced"}


def test_a_daemon_that_the_user_has_started_is_used_and_left_running(project, tmp_path):
    project.script(all_connect_then_work(2))
    gpus = sweep(project, range(2))
    project.env |= {"CUDA_MPS_PIPE_DIRECTORY": str(tmp_path), "CUDA_VISIBLE_DEVICES": "0"}
    project.env["CUDA_MPS_LOG_DIRECTORY"] = str(tmp_path)
    project.call("nvidia-cuda-mps-control", "-d")
    project.run()
    assert sharing(project, range(2)) == {"mps"}
    assert len(gpus.daemon_pids) == 1 and gpus.daemon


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


@pytest.mark.parametrize("way", ["cancel", "runner killed", "keeper killed"])
def test_a_job_that_is_ended_releases_its_clients_first_and_leaves_no_daemon(project, way):
    project.script("gpu = Context(); note('connected'); gpu.work(100)")
    gpus = sweep(project, range(3))
    run = project.launch()
    wait_for(lambda: len(project.notes("connected")) == 3, "the trials")
    if way == "cancel":
        project.call("sweeppack", "cancel")
    else:
        run.kill()
        keeper, runner = sorted(project.runners(), key=lambda process: process.pid)
        (runner if way == "runner killed" else keeper).send_signal(signal.SIGKILL)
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


_FAULTS = """
    os.mkdir("made by an earlier attempt")
    gpu = Context()
    note("connected")
    meet(8)
    if args == ["bad"]:
        gpu.work(0.5)
        gpu.fault()
    try:
        gpu.work(1.5)
    except RuntimeError as error:
        {}
    print("score: 1")
"""


@pytest.mark.parametrize(
    ("reaction", "is_logged"),
    [
        ("raise", True),
        ("raise", False),
        ("print(error, 'score: 0'); sys.exit()", True),
        ("time.sleep(200)", True),
    ],
    ids=["fails", "culprit unknown", "reports nonsense", "hangs"],
)
def test_a_fatal_fault_in_one_trial_loses_no_other_result(project, reaction, is_logged):
    project.script(_FAULTS.format(reaction))
    gpus = sweep(project, ["a", "b", "c", "bad"], objective={"metric": "score", "goal": "maximize"})
    gpus.logs_culprits = is_logged
    project.run(code=1)
    assert [(row["state"], row["score"]) for row in project.summary()][:3] == [
        ("succeeded", "1")
    ] * 3
    assert project.ran() == ["a", "a", "b", "b", "bad", "bad", "c", "c"]
    assert (project.status(x="bad")["cause"], sharing(project, ["bad"])) == (
        "exit",
        {"time-sliced"},
    )
    assert sharing(project, "abc") == {"mps" if is_logged else "time-sliced"}
    assert "this trial runs again" in (project.folder(x="a") / "attempts/1/stderr.log").read_text()


def test_faults_are_not_blamed_on_the_card(project):
    project.script("""
        gpu = Context()
        note("connected")
        meet(16)
        if os.environ["CUDA_VISIBLE_DEVICES"] == "1" and "CUDA_MPS_PIPE_DIRECTORY" in os.environ:
            gpu.fault()
        gpu.work(0.5)
    """)
    gpus = sweep(project, range(8), CARD, CARD, node={"max_per_gpu": 4})
    gpus.logs_culprits = False
    assert "Every trial fails" not in project.run()
    assert sum(project.status(x=x)["gpus"] == ["1"] for x in range(8)) >= 3


def test_on_an_exclusive_card_the_culprit_runs_with_the_card_to_itself(project):
    project.script(_FAULTS.format("raise").replace("gpu.fault()", "note('end'); gpu.fault()"))
    sweep(project, ["a", "b", "c", "bad"], CARD | {"mode": "Exclusive_Process"})
    project.run(code=1)
    assert project.ran() == ["a", "a", "b", "b", "bad", "bad", "c", "c"]
    assert project.status(x="bad")["usage"]["per_gpu"] == 1


@pytest.mark.parametrize("reaction", ["raise", "print(error); time.sleep(200)", "print(error)"])
def test_a_refused_client_is_not_a_failed_trial_and_does_not_stay_on_the_cpu(project, reaction):
    project.script(f"""
        try:
            Context().work(1)
        except RuntimeError as error:
            {reaction}
    """)
    gpus = sweep(project, range(3))
    gpus.refusals = 2
    project.run()
    assert (len(project.ran()), sharing(project, range(3))) == (5, {"mps"})


def test_restarts_end_where_the_sites_daemon_refuses_every_client(project, tmp_path):
    project.script("""
        try:
            Context().work(1)
        except RuntimeError as error:
            print(error); time.sleep(2)
    """)
    gpus = sweep(project, range(2))
    project.env |= {"CUDA_MPS_PIPE_DIRECTORY": str(tmp_path), "CUDA_VISIBLE_DEVICES": "0"}
    project.env["CUDA_MPS_LOG_DIRECTORY"] = str(tmp_path)
    project.call("nvidia-cuda-mps-control", "-d")
    gpus.is_broken = True
    project.run()
    assert len(project.ran()) <= 8


def test_trials_beyond_the_client_limit_are_time_sliced(project):
    project.script(all_connect_then_work(52, seconds=0.05))
    gpus = sweep(project, range(52), resources={"gpu_memory": "100MB"})
    project.run()
    assert (gpus.most_clients, gpus.refused) == (48, 0)
    assert max(map(len, overlapping(project.spans()))) == 52
