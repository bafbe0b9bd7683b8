"""Puts the stand-in where commands find it."""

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


def install(env, cards, *, nvml=True, mps=True):
    """Start the cards, lead the variables in ``env`` to them, and return their ``Machine``."""
    library = _library_folder()
    folder = Path(tempfile.mkdtemp(dir=library))
    for name in ["nvidia-smi", "nvidia-cuda-mps-control"] if mps else ["nvidia-smi"]:
        (folder / name).write_text(f"#!{sys.executable} -IS\n{(_HERE / 'programs.py').read_text()}")
        (folder / name).chmod(0o755)
    env["PATH"] = f"{folder}:{env['PATH']}"
    env["LD_LIBRARY_PATH"] = str(library)
    env["FAKE_GPU_SOCKET"] = str(folder / "socket")
    if not nvml:
        env["FAKE_GPU_WITHOUT_NVML"] = "1"
    env.pop("CUDA_VISIBLE_DEVICES", None)
    return Machine(folder / "socket", cards)
