"""Puts the stand-in where a project's commands find it."""

import atexit
import functools
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from support.gpu.machine import Machine
from support.tools import require

_HERE = Path(__file__).parent


@functools.cache
def _library_folder():
    """Compile NVML's stand-in. The folder's path is also short enough for sockets."""
    require(shutil.which("cc"), "a C compiler")
    folder = Path(tempfile.mkdtemp(prefix="gpu-", dir="/tmp"))
    atexit.register(shutil.rmtree, folder)
    command = ["cc", "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", _HERE / "nvml.c"]
    subprocess.run(command, check=True)
    return folder


def install(project, cards, nvml, mps):
    """Start the cards for this project, and return their ``Machine``."""
    folder = _library_folder()
    path = Path(tempfile.mkdtemp(dir=folder), "socket")
    program = f"#!{sys.executable} -IS\n{(_HERE / 'programs.py').read_text()}"
    project.tool("nvidia-smi", program)
    if mps:
        project.tool("nvidia-cuda-mps-control", program)
    project.env |= {"FAKE_GPU_SOCKET": str(path), "LD_LIBRARY_PATH": str(folder)}
    if not nvml:
        project.env["FAKE_GPU_WITHOUT_NVML"] = "1"
    project.env.pop("CUDA_VISIBLE_DEVICES", None)
    return Machine(path, cards)
