"""What a trial uses in place of CUDA. Errors are worded as PyTorch words them."""

import json
import os
import socket


class Context:
    """This process's hold on its card. ``model`` names a curve in ``curves.py``."""

    def __init__(self, megabytes=500, model="resnet18"):
        self._link = socket.socket(socket.AF_UNIX)
        self._link.connect(os.environ["FAKE_GPU_SOCKET"])
        self._answers = self._link.makefile()
        env = {name: text for name, text in os.environ.items() if name.startswith("CUDA")}
        self._call("connect", os.getpid(), env, megabytes, model)

    def work(self, seconds):
        """Do what takes that long with the card alone."""
        self._call("work", seconds)

    def allocate(self, megabytes):
        self._call("allocate", megabytes)

    def fault(self):
        self._call("fault")

    def _call(self, *request):
        self._link.sendall(json.dumps(request).encode())
        if error := json.loads(self._answers.readline()):
            raise RuntimeError(f"CUDA error: {error}")
