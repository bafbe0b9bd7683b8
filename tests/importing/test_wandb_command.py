import json
import subprocess

import pytest
from support.imports import imported

from packer._manifest import Command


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
