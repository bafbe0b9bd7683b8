"""``sweeppack run``: the Snakemake call, with the package's own workflow and profiles."""

import os
from collections.abc import Sequence
from pathlib import Path

import snakemake.cli

from packer._assets import asset
from packer._model import BACKENDS, InputError, Sweep, Trial, suggest
from packer._results import ResultFolder
from packer._snakemake.invocation import Invocation, RunRequest


def profile_folder(profile: str) -> Path:
    bundled = profile.removeprefix("profiles/").rstrip("/")
    if (Path(profile) / "config.yaml").is_file():
        return Path(profile).absolute()
    if bundled not in BACKENDS:
        raise InputError(f"there is no profile '{profile}'; {suggest(bundled, BACKENDS)}")
    return asset(f"profiles/{bundled}")


def launch(
    sweep: Sweep,
    folder: Path,
    only: Sequence[Trial] | None,
    *,
    echoes: bool = False,
    again: bool = False,
) -> None:
    Invocation.handed_over = RunRequest(sweep, Path.cwd(), only, echoes, again)
    os.environ["PATH"] = os.pathsep.join(map(os.path.abspath, os.get_exec_path()))
    # Snakemake keeps its own files in the working folder, so that is not the user's.
    results = ResultFolder(sweep.results)
    results.create()
    os.chdir(results.state)
    snakefile = asset("workflow/Snakefile")
    snakemake.cli.main(["--snakefile", str(snakefile), "--profile", str(folder)])
