import json
import math
import subprocess
import textwrap

import pytest
from jsonschema import Draft202012Validator
from support.tools import REPOSITORY

from packer._model import InputError
from packer._model.units import GIB, parse_size, parse_time
from packer._trials.expand import load_sweep

HEAD = "version: 1\nname: s\ncommand: run {args}\n"


@pytest.fixture
def sweep(project):
    return lambda text, head=HEAD: load_sweep(
        project.write("sweep.yaml", head + textwrap.dedent(text))
    )


def settings(sweep):
    return [trial.data for trial in sweep.trials]


def ids(sweep):
    return [trial.id for trial in sweep.trials]


def test_a_grid_is_every_combination(sweep):
    found = settings(sweep("parameters: {a: [1, 2], b.c: [x, y], d: 3}"))
    assert found == [{"a": a, "b.c": b, "d": 3} for a in (1, 2) for b in "xy"]


def test_a_list_of_grids_is_their_union(sweep):
    """Report 19."""
    found = sweep("parameters: [{opt: sgd, momentum: [0, 0.5, 0.9]}, {opt: adam}, {opt: adam}]")
    assert settings(found)[2:] == [{"opt": "sgd", "momentum": 0.9}, {"opt": "adam"}]


def test_values_have_yaml_1_2_meaning_and_keep_their_spelling(sweep):
    """Report 17."""
    typed = ["1e-2", "695e0514", "008", "3.10", "3.1", "no", "on", "2024-01-01", "1:30", "true"]
    trials = sweep(f"parameters:\n  a: [{', '.join(typed)}]").trials
    assert [trial.params["a"].text for trial in trials] == typed
    meant = [0.01, "695e0514", 8, 3.1, 3.1, "no", "on", "2024-01-01", "1:30", True]
    assert [trial.data["a"] for trial in trials] == meant


def test_explicit_trials_are_crossed_with_parameters_and_win_over_overrides(sweep):
    found = sweep("""
        parameters: {seed: [0, 1]}
        trials: [{m: a}, {m: b, resources: {time: 3m}}, {m: c}]
        exclude: [{m: c, seed: 0}]
        resources: {time: 1m, cpus: 2}
        overrides: [{when: {m: [b, c]}, resources: {time: 2m, memory: 1GB}}]
    """)
    sizes = {(t.data["m"], t.data["seed"]): t.resources for t in found.trials}
    assert {key: size.time for key, size in sizes.items()} == {
        ("a", 0): 60, ("a", 1): 60, ("b", 0): 180, ("b", 1): 180, ("c", 1): 120,
    }  # fmt: skip
    assert (sizes["b", 0].cpus, sizes["b", 0].memory) == (2, GIB)


def test_a_csv_file_gives_the_same_trials_as_the_list(project, sweep):
    project.write("t.csv", 'm,lr,layers,resources.time\n"a, b",1e-3,"[8, 8]",5m\nc,0.10,[4],\n')
    inline = 'trials: [{m: "a, b", lr: 1e-3, layers: [8, 8], resources: {time: 5m}}, {m: c, lr: 0.10, layers: [4]}]'
    assert sweep("trials: t.csv").trials == sweep(inline).trials


@pytest.mark.parametrize("method", ["random", "sobol"])
def test_draws_follow_their_distributions_and_a_larger_count_keeps_them(sweep, method):
    text = """
        parameters: {u: {uniform: [-1, 1]}, g: {loguniform: [1e-4, 1]}, n: {randint: [1, 3]}}
        sampling: {method: %s, count: %d, seed: %d}
    """
    many = sweep(text % (method, 512, 0))
    assert (
        ids(many)[:10] == ids(sweep(text % (method, 10, 0))) != ids(sweep(text % (method, 10, 1)))
    )
    rows = settings(many)
    assert {row["n"] for row in rows} == {1, 2, 3}
    assert all(-1 <= row["u"] <= 1 and 1e-4 <= row["g"] <= 1 for row in rows)
    decades = [sum(math.floor(math.log10(row["g"])) == d for row in rows) for d in range(-4, 0)]
    assert decades == pytest.approx([128] * 4, abs=0 if method == "sobol" else 30)


def test_sampling_a_small_space_gives_distinct_trials(sweep):
    text = "parameters: {a: [1, 2, 3], b: [1, 2]}\nexclude: [{a: 3}]\nsampling: {method: random, count: %d}"
    assert len(set(ids(sweep(text % 3)))) == 3
    assert len(ids(sweep(text % 5))) == len(ids(sweep(text % 50))) == 4


def test_ids_never_change(sweep):
    """Users' stored results are found by these."""
    text = "parameters: {a: {loguniform: [1e-3, 1]}, b: [x, y]}\nsampling: {method: %s, count: 1}"
    assert ids(sweep("parameters: {a: 1e-4, b: [[1, 2]], c: true}")) == ["5b336d70b815"]
    assert ids(sweep(text % "random")) == ["1a20901f76e9"]
    assert ids(sweep(text % "sobol")) == ["7688a27384ce"]


def test_an_id_depends_on_what_the_script_gets_and_nothing_else(sweep):
    base = ids(sweep("parameters: {a: 1, b: 2}"))
    assert ids(sweep("parameters: {b: 2, a: 1}\nresources: {cpus: 2}\nenv: {COPIED: }")) == base
    for change in ("env: {A: b}", "inputs: {d: data}"):
        assert ids(sweep("parameters: {a: 1, b: 2}\n" + change)) != base
    assert ids(sweep("parameters: {a: 1, b: 2}", HEAD.replace("run", "other"))) != base


def test_units():
    assert {parse_size(text) for text in ("1G", "1GB", "1GiB", "1 gb", "1024M")} == {GIB}
    assert {parse_time(text) for text in ("5400s", "90m", "1h30m", "1.5h", "1:30:00")} == {5400}
    assert parse_time("2-00:00:00") == 2 * 86400


def test_node_types_can_come_from_a_shared_file(project, sweep):
    project.write("lab.yaml", "big: {cpus: 8, gpus: 2, gpu_memory: 8GB, slurm: {account: 0042}}")
    (kind,) = sweep("nodes: lab.yaml").nodes
    assert (kind.gpu_memory, kind.backends["slurm"]) == (8 * GIB, {"account": "0042"})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("paramters: {a: 1}", ":4:1: unknown key 'paramters' in the manifest; did you mean 'parameters'?"),
        ("resources: {gpu_mem: 1GB}", ":4:13: unknown key 'gpu_mem' in resources; did you mean 'gpu_memory'?"),
        ("resources: {memory: 4}", ":4:21: resources.memory is 4, with no unit; write 4MB or 4GB"),
        ("resources: {time: 1:30}", "which is not a time"),
        ("resources: {time: 0s}", "write a time above zero"),
        ("resources: {gpus: 1.5}", "a whole number, or a fraction below 1"),
        ("name: again", ":4:1: duplicate key 'name' (also on line 2)"),
        ("parameters: {a: []}", "a list of at least 1"),
        ("parameters: {a: {unifrom: [0, 1]}}", "did you mean 'uniform'?"),
        ("parameters: {a: {uniform: [0, 1]}}", "a grid cannot list its values"),
        ("parameters: {a: {randint: [3, 1]}}", "reversed"),
        ("parameters: {a: {loguniform: [0, 1]}}", "more than 0"),
        ("parameters: {a: 1}\nsampling: {method: sobol}", "needs a count"),
        ("parameters: {a: 1}\ntrials: [{a: 2}]", "in both parameters and trials"),
        ("parameters: {lr: 1}\nexclude: [{lrr: 1}]", "did you mean 'lr'?"),
        ("parameters: {a: 1}\nexclude: [{a: 1}]", "no trial is left"),
        ("objective: {metric: a, goal: maximise}", "did you mean 'maximize'?"),
        ("nodes: {n: {mps: 'true', local: {}}}", "cannot be 'true'; remove the quotes"),
        ("env: {A-B: 1}", "not a valid name"),
        ("link: ../data", "not a path under the code folder"),
        ("code: nowhere", "does not exist"),
        ("trials: nowhere.csv", ":4:9: cannot read"),
        ("plan: {minimize: cost}\nnodes: {n: {cpus: 1}}", "needs prices"),
        ("resources: {cpus: 4}\nnodes: {n: {cpus: 2}}", ":4:19: no node fits 1 trial (4 CPUs): n has 2 CPUs"),
        ("resources: {time: 1h}\nnodes: {n: {cpus: 2, startup: 1m, max_time: 1h}}", "needs 1h1m"),
        ("parameters:\n\ta: 1", "indent with spaces"),
        ("parameters: {a: [1, 2\nb: 1", "opens on line 4"),
        ("setup: !!python/object:os.system x", "is not supported"),
    ],
)  # fmt: skip
def test_bad_input_names_the_place_the_cause_and_the_fix(sweep, text, expected):
    with pytest.raises(InputError) as error:
        sweep(text)
    assert expected in str(error.value)
    assert len(error.value.problems) == 1


def test_validate_reports_every_error_of_every_file_at_once(project):
    project.write("good.yaml", HEAD)
    project.write(
        "a.yaml", HEAD.replace("args", "lrr") + "parameters: {lr: 1}\nretrys: 1\nplan: {slack: 5}"
    )
    project.write(
        "b.yaml", HEAD + "resources: {time: 2h}\nnodes: {n: {cpus: 1}}\nplan: {deadline: 1h}"
    )
    output = project.call("sweeppack", "validate", "a.yaml", "b.yaml", "good.yaml", code=2)
    places = [line.split(" ")[0] for line in output.splitlines()]
    assert places == ["a.yaml:3:10:", "a.yaml:5:1:", "a.yaml:6:15:", "b.yaml:6:18:", "good.yaml:"]
    assert "the longest trial takes 2h with the startup; a deadline of 2h works" in output


@pytest.mark.parametrize("path", sorted(REPOSITORY.glob("schemas/*.json")), ids=lambda p: p.name)
def test_the_schemas_are_valid_and_describe_every_key(path):
    def undescribed(part):
        if isinstance(part, dict):
            yield from (k for k, v in part.get("properties", {}).items() if "description" not in v)
            for child in part.values():
                yield from undescribed(child)

    schema = json.loads(path.read_text())
    Draft202012Validator.check_schema(schema)
    assert not list(undescribed(schema))


def test_check_jsonschema_takes_the_examples_and_refuses_a_typo(project):
    command = ["check-jsonschema", "--schemafile", REPOSITORY / "schemas/manifest.schema.json"]
    examples = [REPOSITORY / "sweep.yaml", *REPOSITORY.glob("examples/*/sweep.yaml")]
    assert subprocess.run([*command, *examples]).returncode == 0
    assert subprocess.run([*command, project.write("a.yaml", HEAD + "retrys: 1")]).returncode == 1


@pytest.mark.parametrize("nodes", [None, {"n": {"cpus": 1}}])
def test_an_impossible_deadline_is_told_with_the_other_errors(project, nodes):
    keys = {"resources": {"time": "1h"}, "plan": {"deadline": "1m"}, "nodes": nodes}
    project.manifest(command="t {y}", parameters={"x": 1}, **keys)
    output = project.call("sweeppack", "validate", "sweep.yaml", code=2)
    assert "unknown placeholder {y}" in output
    assert "the deadline of 1m is impossible: the longest trial takes 1h" in output
