import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from packer._manifest import Command
from packer._manifest.shell_scanner import CommandError
from packer._model import Resources, Trial, Value
from packer._protocol.codec import from_json, to_json
from packer._protocol.spec import CommandSpec
from packer._runner.environment import command_line

SHOW = "printf '%s\\0'"


def received(command, **params):
    trial = Trial("t", {name: Value.of(value) for name, value in params.items()}, Resources(gpus=2))
    rendered = from_json(
        CommandSpec, json.loads(json.dumps(to_json(Command(command).render(trial))))
    )
    argv = command_line(rendered, {"output_dir": "/out put's", "inputs.d": "/d"})
    done = subprocess.run(
        argv, capture_output=True, check=True, env={"V": "shell's", "PATH": "/usr/bin:/bin"}
    )
    return done.stdout.decode().split("\0")[:-1]


@settings(max_examples=60)
@given(
    st.lists(
        st.sampled_from([*"'\"\\ \t\n;&|<>*?~#!{}é日", "$(echo x)", "`echo x`", "$V", "{x}"])
    ).map("".join)
)
def test_a_value_is_one_piece_of_text_wherever_it_stands(text):
    line = SHOW + """ {x} "{x}" '{x}' a{x}b "it's {x}" '"{x}' "$(printf %s. {x})" $V{x}"""
    expected = [
        text,
        text,
        text,
        f"a{text}b",
        f"it's {text}",
        f'"{text}',
        f"{text}.",
        f"shell's{text}",
    ]
    assert received(line, x=text) == expected
    assert received(["printf", "%s\\0", "{x}", "a{x}"], x=text) == [text, f"a{text}"]
    assert received("# it's a comment\ncat <<END\n'{x}\nEND\n" + SHOW + " {x}", x=text) == [
        f"'{text}\n{text}"
    ]


@pytest.mark.parametrize(
    "form", [lambda word: f"{SHOW} {word}", lambda word: ["printf", "%s\\0", word]]
)
def test_options_are_written_as_argparse_wants_them(form):
    """True is a bare flag, false and null are left out, and a list gives separate words."""
    params = {"amp": True, "ema": False, "decay": None, "layers": [64, 64], "a": -1, "b": -1e-5}
    assert received(form("{args}"), **params) == [
        "--amp",
        "--layers",
        "64",
        "64",
        "--a",
        "-1",
        "--b=-1e-05",
    ]
    assert received(form("{--layers}"), **params) == ["--layers", "64", "64"]
    assert received(form("{layers}"), **params) == ["[64,64]"]


def test_paths_and_resources_are_filled_in_and_the_shells_braces_are_kept():
    line = (
        SHOW
        + " {output_dir}/m {inputs.d} {resources.gpus} ${V} ${U:-${V}} {{x}} {--absent} $(( {n} * 2 ))"
    )
    assert received(line, n=4) == ["/out put's/m", "/d", "2", "shell's", "shell's", "{x}", "8"]


@pytest.mark.parametrize(
    "line", ["awk '{print $1}'", "echo 'open", "echo \\{x}", "cat <<'E'\n{x}\nE"]
)
def test_a_command_that_cannot_be_filled_in_is_refused(line):
    with pytest.raises(CommandError):
        Command(line)
