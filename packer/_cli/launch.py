"""``sweeppack run``: the Snakemake call, with the package's own workflow and profiles."""

import os
from pathlib import Path

import snakemake.cli

from packer._assets import asset
from packer._model import BACKENDS, InputError, Sweep, suggest
from packer._results import ResultFolder
from packer._workflow import Call


def launch(sweep: Sweep, profile: str) -> None:
    bundled = profile.removeprefix("profiles/").rstrip("/")
    if (Path(profile) / "config.yaml").is_file():
        folder = Path(profile).absolute()
    elif bundled in BACKENDS:
        folder = asset(f"profiles/{bundled}")
    else:
        raise InputError(f"there is no profile '{profile}'; {suggest(bundled, BACKENDS)}")
    Call.handed_over = sweep, Path.cwd()
    os.environ["PATH"] = os.pathsep.join(map(os.path.abspath, os.get_exec_path()))
    # Snakemake keeps its own files in the working folder, so that is not the user's.
    results = ResultFolder(sweep.results)
    results.create()
    os.chdir(results.state)
    snakefile = asset("workflow/Snakefile")
    snakemake.cli.main(["--snakefile", str(snakefile), "--profile", str(folder)])
