"""The ``sweeppack`` command. Each command imports what it needs, so that all start quickly."""

import importlib.metadata
import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from packer._manifest import load
from packer._model import InputError
from packer._model.units import count
from packer._reports import say

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
Manifest = Annotated[Path, typer.Argument(metavar="[FILE]", help="The manifest.")]
_DEFAULT = Path("sweep.yaml")


class Backend(StrEnum):
    local = "local"
    slurm = "slurm"
    azureml = "azureml"


def _print_version(wanted: bool) -> None:
    if wanted:
        say(f"sweeppack {importlib.metadata.version('sweeppack')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Pack a sweep's trials onto shared GPUs, and run them here, on SLURM or on AzureML.

    Exit status: 0 when all is well, 1 when trials failed, 2 on bad input.
    """


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path()) -> None:
    """Write sweep.yaml, a Snakefile and the profiles into a project. Overwrites nothing."""
    from packer._cli.scaffold import scaffold

    scaffold(folder)


@app.command()
def validate(files: Annotated[list[Path], typer.Argument(metavar="FILE...")]) -> None:
    """Check manifests, and report every error as file:line:column: cause; fix."""
    bad = False
    for file in files:
        try:
            sweep = load(file)
            from packer import _rounds

            _rounds.validate(sweep)
        except InputError as error:
            say(str(error), "red", stderr=True)
            bad = True
        else:
            _rounds.warn(sweep)
            say(f"{file}: valid, {count(len(sweep.trials), 'trial')}")
    raise typer.Exit(2 if bad else 0)


@app.command()
def plan(
    file: Manifest = _DEFAULT,
    backend: Annotated[
        Backend | None, typer.Option(help="Use only this profile's node types. Default: all.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the plan itself.")] = False,
) -> None:
    """Review the plan for the trials that have no result yet. Runs and writes nothing."""
    sweep = load(file)
    from packer import _rounds

    name = backend.value if backend else None
    if as_json:
        print(json.dumps(_rounds.first_plan(sweep, name).to_json(sweep.name)))
    else:
        _rounds.review(sweep, name, sweep.trials)


@app.command()
def run(
    file: Manifest = _DEFAULT,
    profile: Annotated[
        str, typer.Option(help="local, slurm, azureml, or the folder of a Snakemake profile.")
    ] = "local",
) -> None:
    """Run the trials that have no result yet, through Snakemake."""
    sweep = load(file)
    from packer._cli.launch import launch

    launch(sweep, profile)


@app.command()
def cancel(file: Manifest = _DEFAULT) -> None:
    """Stop the sweep and its jobs. Finished trials are kept, and the next run continues."""
    sweep = load(file)
    from packer import _rounds

    _rounds.cancel(sweep)


def main() -> None:
    try:
        app(prog_name="sweeppack")
    except InputError as error:
        say(str(error), "red", stderr=True)
        sys.exit(2)
