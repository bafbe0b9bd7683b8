import os
import socket
import time
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
GIVEN_GPUS = os.environ.get("CUDA_VISIBLE_DEVICES")
"""As it was before the tests hid every card from their commands."""


def require(present, what):
    """A missing part skips the test on a developer's machine, and fails it in CI."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def wait_for(condition, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
