"""A released commit of sweeppack, taken from the repository's history."""

import contextlib
import os
import subprocess
import sys

from support.tools import REPOSITORY, require

RELEASES = ["bd95886"]


def export(commit, folder):
    """Write the commit's files into the folder."""
    archive = subprocess.run(["git", "archive", commit], cwd=REPOSITORY, capture_output=True)
    require(archive.returncode == 0, f"a clone whose history has the commit {commit}")
    subprocess.run(["tar", "--extract"], cwd=folder, input=archive.stdout, check=True)
    return folder


@contextlib.contextmanager
def installed(release, project):
    """Make the project's commands run the release in that folder, and not the present code."""
    present = project.env
    project.env = present | {"PYTHONPATH": os.pathsep.join([str(release), f"{release}/plugins"])}
    assert str(release) in project.call(
        sys.executable, "-c", "import packer; print(packer.__path__)"
    )
    try:
        yield
    finally:
        project.env = present
