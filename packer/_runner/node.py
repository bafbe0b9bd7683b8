"""The node, made ready for trials: GPUs counted, code unpacked, ``setup`` run."""

from __future__ import annotations

import json
import math
import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any, Mapping

from .dispatch import Capacity
from .environment import SHELL, Ports
from .files import STATE, Events, Fatal, read_json
from .gpus import given_cards
from .tracking import Tracker
from .workspace import Code


class Node:
    def __init__(self, spec: Mapping[str, Any], root: Path, scratch: Path, events: Events) -> None:
        self.spec, self.root, self.scratch, self.events = spec, root, scratch, events
        self.host = socket.gethostname()
        self.ports = Ports()
        wanted = spec["node"]["gpus"]
        cards = given_cards() if wanted else []
        if len(cards) < wanted:
            listed = os.environ.get("CUDA_VISIBLE_DEVICES", "not set")
            raise Fatal(
                f"the plan needs {wanted} GPU(s) and {self.host} gave {len(cards)} "
                f"(CUDA_VISIBLE_DEVICES: {listed}); correct node type '{spec['node']['name']}'"
            )
        self.cards = cards[:wanted]
        self.env = dict(os.environ)
        if "CUDA_VISIBLE_DEVICES" not in self.env:
            self.env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
        # Last on the path: `python` still works where only `python3` or no environment is active.
        self.env["PATH"] = os.pathsep.join([*os.get_exec_path(), os.path.dirname(sys.executable)])
        self.paths = {f"inputs.{name}": path for name, path in spec["inputs"].items()}
        self.code = Code(
            root / STATE / "code" / spec["code"]["archive"], scratch / "code", spec["links"]
        )
        self.tracker = Tracker(self.env, events)
        if spec["setup"]:
            self._set_up(spec["setup"])

    def capacity(self) -> Capacity:
        node = self.spec["node"]
        cards = [node["gpu_memory"] or math.inf for _ in self.cards]
        limits = (node[key] or math.inf for key in ("cpus", "memory", "max_per_gpu"))
        cpus, memory, per_gpu = limits
        return Capacity(cpus, memory, cards, per_gpu)

    def _set_up(self, lines: str) -> None:
        """What it exports, and the files that it makes, are there for every trial."""
        saved = self.scratch / "environment.json"
        dump = f"import json, os; json.dump(dict(os.environ), open({json.dumps(str(saved))}, 'w'))"
        for key, path in self.paths.items():
            lines = lines.replace("{" + key + "}", shlex.quote(path))
        script = f"set -e\n{lines}\n{shlex.quote(sys.executable)} -I -c {shlex.quote(dump)}"
        env = {**self.env, **self.spec["setup_env"]}
        sys.stdout.flush()
        done = subprocess.run(
            [SHELL, "-c", script], cwd=self.code.folder, env=env, stdin=subprocess.DEVNULL
        )
        if done.returncode:
            raise Fatal(f"`setup` exited with {done.returncode} on {self.host}")
        self.env = read_json(saved) or self.env
        self.code.index()
