"""``sweeppack import``."""

import json
import subprocess

import pytest
from scipy import stats

from packer._importing import import_sweep
from packer._manifest import Command
from packer._model import InputError
from packer._protocol.spec import EarlyStopping
from packer._trials.expand import load_sweep

AZURE = """\
type: sweep
trial: {{command: "run ${{{{search_space.x}}}}", environment: "azureml:e:1"}}
sampling_algorithm: {{type: random, seed: 3}}
limits: {{max_total_trials: 600}}
search_space: {{x: {x}, other: {{type: uniform, min_value: 0, max_value: 1}}}}
"""
WANDB = "program: t.py\nmethod: random\nrun_cap: 600\nparameters: {{x: {x}, other: {{min: 0.0, max: 1}}}}\n"


def imported(project, source):
    text, warnings = import_sweep(project.write("source.yaml", source))
    return load_sweep(project.write("sweep.yaml", text)), text, " ".join(map(str, warnings))


@pytest.mark.parametrize(
    ("source", "x", "law", "step"),
    [
        (
            AZURE,
            "{type: loguniform, min_value: -6, max_value: -1}",
            stats.loguniform(0.00247875, 0.367879),
            0,
        ),
        (
            AZURE,
            "{type: qloguniform, min_value: 1, max_value: 5, q: 4}",
            stats.loguniform(2.71828, 148.413),
            4,
        ),
        (AZURE, "{type: quniform, min_value: 2, max_value: 9, q: 2}", stats.uniform(2, 7), 2),
        (AZURE, "{type: qnormal, mu: 10, sigma: 3, q: 1}", stats.norm(10, 3), 1),
        (AZURE, "{type: lognormal, mu: 0, sigma: 2}", stats.lognorm(2), 0),
        (AZURE, "{type: randint, upper: 5}", stats.uniform(-0.5, 5), 1),
        (WANDB, "{min: 1, max: 4}", stats.uniform(0.5, 4), 1),
        (
            WANDB,
            "{distribution: log_uniform_values, min: 1e-4, max: 1}",
            stats.loguniform(1e-4, 1),
            0,
        ),
        (
            WANDB,
            "{distribution: inv_log_uniform, min: 1, max: 2}",
            stats.loguniform(0.135335, 0.367879),
            0,
        ),
        (
            WANDB,
            "{distribution: q_log_normal, mu: 2, q: 0.5}",
            stats.lognorm(1, scale=7.38906),
            0.5,
        ),
        (WANDB, "{distribution: normal}", stats.norm(), 0),
        (WANDB, "{distribution: beta, a: 2, b: 5}", stats.beta(2, 5), 0),
        (WANDB, "{values: [0, 1], probabilities: [0.8, 0.2]}", stats.bernoulli(0.2), 1),
    ],
)
def test_values_follow_the_sources_distribution(project, source, x, law, step):
    values = sorted(trial.data["x"] for trial in imported(project, source.format(x=x))[0].trials)
    below = {value: rank / len(values) for rank, value in enumerate(values, 1)}
    assert max(abs(share - law.cdf(value + step / 2)) for value, share in below.items()) < 0.07
    assert not step or all(value % step == 0 and isinstance(value, type(step)) for value in values)


def test_an_azureml_job_keeps_its_settings_and_says_what_it_loses(project):
    sweep, text, warnings = imported(
        project,
        """
        type: sweep
        trial:
          command: >-
            python t.py --data ${{inputs.data}} --n ${{ inputs.n }} $[[--opt ${{inputs.opt}}]]
            --x ${{search_space.x}} --to ${{outputs.model}} --json '{"a": 1}'
          environment: {image: "pytorch:2", conda_file: env.yml}
          distribution: {type: pytorch}
        inputs: {data: {type: uri_folder, path: "azureml:mnist:3", mode: download}, n: 008}
        resources: {instance_type: Standard_NC4as_T4_v3}
        queue_settings: {job_tier: spot}
        sampling_algorithm: bayesian
        search_space: {x: {type: choice, values: [1, "two"]}}
        objective: {goal: Maximize, primary_metric: acc}
        early_termination: {type: bandit, slack_factor: 0.1, evaluation_interval: 2, delay_evaluation: 5}
        limits: {max_total_trials: 2, max_concurrent_trials: 3, trial_timeout: 90}
    """,
    )
    assert sweep.command == (
        "mkdir -p {output_dir}/model && python t.py --data {inputs.data} --n {n}  "
        """--x {x} --to {output_dir}/model --json '{{"a": 1}}'"""
    )
    assert (sweep.trials[0].params["n"].text, sweep.trials[0].resources.timeout) == ("008", 90)
    assert sweep.early_stopping == EarlyStopping(
        policy="bandit", interval=2, delay=5, slack_factor=0.1
    )
    assert (sweep.search.count, sweep.nodes[0].gpus, sweep.nodes[0].max_count) == (2, 1, 3)
    assert "`trial.distribution` has no counterpart" in warnings
    assert "# Not carried over: `trial.distribution`" in text


@pytest.mark.parametrize(
    ("macro", "expected"),
    [
        ("args", ["--on=True", "--net={ 'act': 'a b', 'n': 2 }"]),
        ("args_no_hyphens", ["on=True", "net={ 'act': 'a b', 'n': 2 }"]),
        ("args_no_boolean_flags", ["--on", "--net={ 'act': 'a b', 'n': 2 }"]),
        ("args_json", ['{ "on": true, "net": { "act": "a b", "n": 2 } }']),
        ("envvar:GIVEN", ["x y"]),
    ],
)
def test_wandb_macros_give_the_script_what_the_agent_would(project, macro, expected):
    nested = {"parameters": {"act": {"value": "a b"}, "n": {"values": [2]}}}
    source = {
        "method": "grid",
        "command": ["${env}", "printf", "%s\\n", f"${{{macro}}}"],
        "parameters": {"on": {"values": [True]}, "net": nested},
    }
    sweep = imported(project, json.dumps(source))[0]
    line = Command(sweep.command).render(sweep.trials[0]).shell
    env = {**project.env, "GIVEN": "x y"}
    assert (
        subprocess.check_output(["bash", "-c", line], text=True, env=env).splitlines() == expected
    )


def test_what_cannot_be_imported_is_refused_with_the_reason(project):
    with pytest.raises(InputError, match=r"source.yaml:4:17: the distribution 'zipf' is unknown"):
        imported(project, WANDB.format(x="{distribution: zipf}"))
    with pytest.raises(InputError, match="only the W&B Launch job j"):
        imported(project, "job: j\nmethod: grid\nparameters: {}")


def test_json_arguments_are_json_whatever_the_values(project):
    values = {"layers": [[64, 64]], "w": [None, 0.1], "s": ['a"b', 1], "output_dir": ["out"]}
    source = {
        "method": "grid",
        "command": ["printf", "%s", "${args_json}"],
        "parameters": {name: {"values": listed} for name, listed in values.items()},
    }
    sweep = imported(project, json.dumps(source))[0]
    lines = (Command(sweep.command).render(trial).shell for trial in sweep.trials)
    assert [json.loads(subprocess.check_output(["bash", "-c", line])) for line in lines] == [
        {"layers": [64, 64], "w": w, "s": s, "output_dir": "out"}
        for w in values["w"]
        for s in values["s"]
    ]


def test_an_azureml_script_keeps_its_lines_and_pasted_arguments(project):
    source = {
        "type": "sweep",
        "search_space": {"x": {"type": "choice", "values": [1]}},
        "inputs": {"more": "--epochs 3 --amp"},
        "trial": {
            "command": "pip install a\n# Train.\nt.py {search_space.x} \\\n 2\n--y ${{inputs.more}}",
            "environment": {"image": "i", "conda_file": {"dependencies": ["a"]}},
        },
    }
    sweep, _, warnings = imported(project, json.dumps(source))
    assert sweep.command == "pip install a\n# Train.\nt.py {x} 2 --y --epochs 3 --amp"
    assert "conda specification is written inline" in warnings
    with pytest.raises(InputError, match="holds a distribution of its own, 'C'"):
        imported(project, AZURE.format(x="{type: choice, values: [{C: {type: uniform}}]}"))
