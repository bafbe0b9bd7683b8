"""``resources: auto``, sharing, and advice."""

from dataclasses import replace

import pytest
from support.project import overlapping
from support.sweeps import node

from packer._manifest import load
from packer._model import Goal
from packer._model.units import GIB, MIB
from packer._planning import make_plan
from packer._results import Outcome, ResultFolder
from packer._rounds import measuring, sharing
from packer._rounds.advice import advise
from packer._rounds.pilots import Space


def test_pilots_span_what_may_matter_and_the_sweep_costs_little_more_than_with_exact_sizes(project):
    """The rounds, with a model in place of the trials. ``benchmarks.measuring`` runs real ones."""
    parameters = {"width": [1, 2, 3, 4], "act": ["relu", "gelu"], "seed": list(range(25))}
    trials = load(
        project.manifest(command="t {args}", parameters=parameters, resources="auto")
    ).trials
    nodes = [node(gpus=0, cpus=32, memory=16, startup=30)]
    outcomes, hours, sizes = {}, 0, []
    while todo := [trial for trial in trials if trial.id not in outcomes]:
        stage = measuring.stage(trials, todo, outcomes, nodes)
        sizes.append(len(stage.trials))
        for trial in stage.trials:
            width = trial.data["width"]
            assert (
                stage.measuring or width * 900 * MIB <= trial.resources.memory <= width * 980 * MIB
            )
            usage = {"memory": width * 900 * MIB, "cpu_s": 300 * width}
            outcomes[trial.id] = Outcome(
                {"state": "succeeded", "duration_s": 300 * width, "usage": usage}, {}
            )
        real = [_with(t, time=300 * t.data["width"]) for t in stage.trials]
        hours += make_plan(real, nodes, Goal(effort=0.2)).node_hours
    exact = [
        _with(t, time=300 * t.data["width"], memory=t.data["width"] * 900 * MIB) for t in trials
    ]
    assert sizes == [3, 197]
    assert hours <= 1.15 * make_plan(exact, nodes, Goal(effort=0.2)).node_hours


def _with(trial, **changes):
    return replace(trial, resources=replace(trial.resources, **changes))


@pytest.mark.parametrize("container", [False, True])
@pytest.mark.slow_for("False")
def test_auto_measures_then_packs_and_the_dry_run_says_which(project, container):
    project.script("""
        held = bytearray(b"x") * (int(args[0]) << 20)
        use_gpu(40 * int(args[0]), 0.5, until_seen=args in (["25", "0"], ["100", "0"]))
    """)
    project.manifest(
        command="python3 train.py {x} {seed}",
        parameters={"x": [25, 50, 100], "seed": [0, 1]},
        resources="auto",
        nodes={"n": project.node(gpus=2, gpu_memory="16GB", memory="8GB")},
    )
    project.fake_gpus(*[{"total": 16384, "container": container}] * 2)
    review = project.call("sweeppack", "plan")
    assert (
        "Not measured yet: cpus, gpu_memory, memory, time. This plan is for 2 pilots that span x"
        in review
    )
    assert "Measured on 2 trials, with a 5% margin" in project.run()
    assert len(project.ran()) == 6
    given = project.status(x=50, seed=1)["resources"]
    assert 2000 * MIB <= given["gpu_memory"] <= 2200 * MIB
    assert 50 * MIB <= given["memory"] <= GIB / 10
    assert project.status(x=100, seed=0)["usage"]["gpu_memory"] == 4000 * MIB


@pytest.mark.slow  # It measures real time, and needs a machine that is not busy.
def test_a_gpu_that_is_full_at_three_trials_gets_about_three(project):
    project.script("use_gpu(950, 1, full_at=3)")
    project.manifest(
        command="python3 -S train.py {seed}",
        parameters={"seed": list(range(38))},
        resources={"gpu_memory": "auto", "time": "auto", "cpus": 0.25},
        nodes={"n": project.node(gpus=1, gpu_memory="16GB")},
    )
    project.fake_gpus({"total": 16384})
    assert "Measured throughput of a GPU" in project.run()
    crowds = [len(together) for together in overlapping(project.spans())]
    assert max(crowds) > 10, "memory allows sixteen, and that was tried"
    assert 2 <= max(crowds[-6:]) <= 4


@pytest.mark.parametrize(
    ("slowdowns", "density", "to_try"),
    [
        ({}, 1, (16,)),
        ({16: 1.05}, None, ()),
        ({16: 16 / 3}, 16, (3, 6)),
        ({16: 16 / 3, 3: 1, 6: 2}, 3, ()),
        ({16: 16 / 3, 3: 1.6, 6: 2.1}, 6, ()),
        ({16: 16 / 3, 3: 1.11, 6: 2.07}, 3, ()),
        ({16: 20, 2: 2.04, 4: 4.4}, 1, ()),
    ],
)
def test_sharing_is_as_dense_as_pays(slowdowns, density, to_try):
    verdict = sharing.judge(slowdowns, 16)
    assert (verdict.density, verdict.to_try) == (density, to_try)


def test_only_busy_threads_in_one_process_get_the_gil_advice(project):
    project.script("""
        import multiprocessing, threading
        def spin():
            while time.thread_time() < (0.6 if args == ["threads"] else 1.2):
                sum(range(1000))
        kind = multiprocessing.Process if args == ["processes"] else threading.Thread
        workers = [kind(target=(lambda: time.sleep(2)) if args == ["sleep"] else spin) for _ in range(4)]
        for worker in workers:
            worker.start()
    """)
    kinds = ("threads", "processes", "sleep")
    project.manifest(
        trials=[
            {"x": x, "resources": {"cpus": 2, "time": f"{3 + n}s"}} for n, x in enumerate(kinds)
        ],
        nodes={"n": project.node(cpus=2)},
    )
    project.run()
    sweep = load(project.root / "sweep.yaml")
    outcomes = ResultFolder(sweep.results).outcomes()
    # Other tests take cores away. On an idle machine, these would have had one core, and two.
    for trial, cores in zip(sweep.trials, (1, 2), strict=False):
        status = outcomes[trial.id].status
        status["duration_s"] = min(status["duration_s"], status["usage"]["cpu_s"] / cores)
    (advice,) = (line for line in advise(sweep, outcomes, sweep.nodes) if "GIL" in line)
    line = (project.root / "sweep.yaml").read_text().splitlines().index("- x: threads") + 3
    assert f"sweep.yaml:{line}: asked for 2 CPUs, used " in advice
    assert "with 4 busy threads: probably the GIL; use processes, or set `cpus: 1`" in advice


def test_advice_names_the_line_and_the_saving(project):
    project.script("use_gpu(500, 1.2)")
    resources = {"gpu_memory": "1GB", "memory": "4GB", "time": "1h", "cpus": 0.5}
    project.manifest(
        parameters={"x": [1, 2, 3, 4]},
        resources=resources,
        nodes={"n": project.node(gpus=1, gpu_memory="16GB", memory="8GB")},
    )
    project.fake_gpus({"total": 16384})
    output = project.run()
    for words in (
        "asked for 4GB of memory, used",
        ", to save up to",
        "declared 1h, took",
        "limited by memory, not by the GPU",
    ):
        assert words in output


def test_mps_is_started_for_the_job_limits_each_trial_and_is_stopped(project):
    project.script("meet(2)")
    project.manifest(
        parameters={"x": [1, 2]},
        resources={"gpu_memory": "2GB"},
        nodes={"n": project.node(gpus=1, gpu_memory="16GB", mps=True)},
    )
    project.fake_gpus({"total": 16384, "mode": "Exclusive_Process"})
    project.tool(
        "nvidia-cuda-mps-control", '#!/bin/sh\necho "$1$(cat) $CUDA_MPS_PIPE_DIRECTORY" >> $0.log'
    )
    project.run()
    ((limit, card, pipe),) = {
        tuple(
            note["env"][name]
            for name in (
                "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT",
                "CUDA_VISIBLE_DEVICES",
                "CUDA_MPS_PIPE_DIRECTORY",
            )
        )
        for note in project.notes()
    }
    assert (limit, card) == ("0=2048M", "GPU-fake-0")
    assert (
        project.home / "bin/nvidia-cuda-mps-control.log"
    ).read_text() == f"-d {pipe}\nquit {pipe}\n"


def test_a_models_name_gets_a_pilot_and_a_look_during_start_up_gives_no_advice(project):
    parameters = {"model_name": ["svm", "bert"], "run_name": ["a", "b"], "fold_id": [0, 1]}
    resources = {"gpu_memory": "8GB", "time": "1m"}
    nodes = {"n": project.node(gpus=1, gpu_memory="16GB")}
    sweep = load(
        project.manifest(
            command="t {args}", parameters=parameters, resources=resources, nodes=nodes
        )
    )
    assert Space(sweep.trials).names == ["model_name"]

    def advice(seen):
        usage = {"cpu_s": 60, "gpu_memory": 300 * MIB, "gpu_seen_s": seen}
        outcome = Outcome({"state": "succeeded", "duration_s": 60, "usage": usage}, {})
        return "".join(advise(sweep, {t.id: outcome for t in sweep.trials}, sweep.nodes))

    assert ("gpu_memory" in advice(1), "gpu_memory" in advice(50)) == (False, True)
