"""The package as users get it: built, and installed away from the checkout."""

import shutil
import site
import subprocess
import sys
import venv

import pytest
from support.tools import REPOSITORY


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.slow_for("wheel")
def test_an_installed_copy_runs_in_a_users_folder(project, source):
    clone, home = project.home / "clone", project.home / "venv"
    parts = ("packer", "plugins", "profiles", "schemas", "workflow")
    for part in parts:
        shutil.copytree(REPOSITORY / part, clone / part)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY / name, clone)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    offline = ["--no-index", "--no-deps"]
    target = str(clone)
    if source == "git":
        who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for step in (["init", "-q"], ["add", "."], [*who, "commit", "-qm", "copy"]):
            subprocess.run(["git", *step], cwd=clone, check=True)
        target = f"git+file://{clone}"
    project.call(*pip, "wheel", *offline, "--no-build-isolation", "-w", project.home, target)
    shutil.rmtree(clone)
    venv.create(home)
    project.call(
        *pip, "--python", home / "bin/python", "install", *offline, *project.home.glob("*.whl")
    )
    # The dependencies are borrowed. A plain path does not bring the checkout's own .pth along.
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    python = home / "bin/python"
    assert str(home) in project.call(python, "-c", "import packer; print(packer.__path__)")

    project.call(home / "bin/sweeppack", "init")
    assert "6 succeeded" in project.call(python, "-m", "snakemake", "--profile", "profiles/local")
    project.script()
    text = project.manifest(parameters={"x": [1, 2]}).read_text()
    assert "wrote" not in project.call(home / "bin/sweeppack", "init")
    assert (project.root / "sweep.yaml").read_text() == text
    project.call(home / "bin/sweeppack", "run", "sweep.yaml")
    assert project.ran() == ["1", "2"]
