"""``resources: auto`` and advice."""

from dataclasses import replace

import pytest
from support.outcomes import outcome_of
from support.sweeps import node

from packer._model import Goal
from packer._model.units import GIB, MIB
from packer._planning import make_plan
from packer._results import ResultFolder
from packer._sizing import auto
from packer._sizing.advice import advise
from packer._sizing.pilots import ParameterSpace
from packer._trials.expand import load_sweep


def test_pilots_span_what_may_matter_and_the_sweep_costs_little_more_than_with_exact_sizes(project):
    """The rounds, with a model in place of the trials. ``benchmarks.measuring`` runs real ones."""
    parameters = {"width": [1, 2, 3, 4], "act": ["relu", "gelu"], "seed": list(range(25))}
    trials = load_sweep(
        project.manifest(command="t {args}", parameters=parameters, resources="auto")
    ).trials
    nodes = [node(gpus=0, cpus=32, memory=16, startup=30)]
    outcomes, hours, sizes = {}, 0, []
    while todo := [trial for trial in trials if trial.id not in outcomes]:
        stage = auto.size_trials(trials, todo, outcomes, nodes)
        sizes.append(len(stage.trials))
        for trial in stage.trials:
            width = trial.data["width"]
            assert (
                stage.are_pilots or width * 900 * MIB <= trial.resources.memory <= width * 980 * MIB
            )
            usage = {"memory": width * 900 * MIB, "cpu_s": 300 * width}
            outcomes[trial.id] = outcome_of(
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
        Context(40 * int(args[0])).work(1.5)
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
    sweep = load_sweep(project.root / "sweep.yaml")
    outcomes = ResultFolder(sweep.results).outcomes()
    # Other tests take cores away. On an idle machine, these would have had one core, and two.
    for trial, cores in zip(sweep.trials, (1, 2), strict=False):
        status = outcomes[trial.id].status
        status.duration_s = min(status.duration_s, status.usage.cpu_s / cores)
    (advice,) = (line for line in advise(sweep, outcomes, sweep.nodes) if "GIL" in line)
    line = (project.root / "sweep.yaml").read_text().splitlines().index("- x: threads") + 3
    assert f"sweep.yaml:{line}: asked for 2 CPUs, used " in advice
    assert "with 4 busy threads: probably the GIL; use processes, or set `cpus: 1`" in advice


def test_advice_names_the_line_and_the_saving(project):
    project.script("Context(500).work(1.2)")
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


def test_a_models_name_gets_a_pilot_and_a_look_during_start_up_gives_no_advice(project):
    parameters = {"model_name": ["svm", "bert"], "run_name": ["a", "b"], "fold_id": [0, 1]}
    resources = {"gpu_memory": "8GB", "time": "1m"}
    nodes = {"n": project.node(gpus=1, gpu_memory="16GB")}
    sweep = load_sweep(
        project.manifest(
            command="t {args}", parameters=parameters, resources=resources, nodes=nodes
        )
    )
    assert ParameterSpace(sweep.trials).names == ["model_name"]

    def advice(seen):
        usage = {"cpu_s": 60, "gpu_memory": 300 * MIB, "gpu_seen_s": seen}
        outcome = outcome_of({"state": "succeeded", "duration_s": 60, "usage": usage}, {})
        return "".join(advise(sweep, {t.id: outcome for t in sweep.trials}, sweep.nodes))

    assert ("gpu_memory" in advice(1), "gpu_memory" in advice(50)) == (False, True)
