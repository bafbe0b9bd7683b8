"""Neither a refusal by MPS nor a neighbour's fault costs a trial its result."""

import pytest
from support.mps_sweeps import GPU, all_connect_then_work, sharing, sweep
from support.project import overlapping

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


def test_faults_are_not_blamed_on_the_gpu(project):
    project.script("""
        gpu = Context()
        note("connected")
        meet(16)
        if os.environ["CUDA_VISIBLE_DEVICES"] == "1" and "CUDA_MPS_PIPE_DIRECTORY" in os.environ:
            gpu.fault()
        gpu.work(0.5)
    """)
    gpus = sweep(project, range(8), GPU, GPU, node={"max_per_gpu": 4})
    gpus.logs_culprits = False
    assert "Every trial fails" not in project.run()
    assert sum(project.status(x=x)["gpus"] == ["1"] for x in range(8)) >= 3


def test_on_an_exclusive_gpu_the_faulting_trial_runs_with_the_gpu_to_itself(project):
    project.script(_FAULTS.format("raise").replace("gpu.fault()", "note('end'); gpu.fault()"))
    sweep(project, ["a", "b", "c", "bad"], GPU | {"mode": "Exclusive_Process"})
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
