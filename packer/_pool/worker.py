"""Runs one call on a node. It travels with the call, so it imports nothing of sweeppack.

``python worker.py <task>`` reads ``store/<task>`` and writes ``result.pkl`` or ``error.pkl``.
"""

from __future__ import annotations

import json
import os
import pickle
import sys
import traceback
import types
from pathlib import Path
from typing import Any, ClassVar

_HERE = Path(__file__).absolute().parent
_SCRIPT = types.ModuleType("__main__")
"""Stands for the caller's script, where ``multiprocessing`` looks its functions up by name."""


class _Loader(pickle.Unpickler):
    _shared: ClassVar[dict[str, Any]] = {}

    def persistent_load(self, name: str) -> Any:
        if name not in self._shared:
            self._shared[name] = _load(name)
        return self._shared[name]

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if not module.startswith("cloudpickle") or not name.endswith("_setstate"):
            return found

        def set_up(thing: Any, state: Any) -> None:
            found(thing, state)
            if thing.__module__ == "__main__":
                setattr(_SCRIPT, thing.__qualname__, thing)

        return set_up


def _load(name: str) -> Any:
    with (_HERE / "store" / name).open("rb") as file:
        return _Loader(file).load()


def _call(task: str) -> Any:
    origin = json.loads((_HERE / "origin.json").read_bytes())
    python = "{}.{}".format(*sys.version_info)
    if python != origin["python"]:
        raise RuntimeError(
            f"the node runs Python {python} ({sys.executable}), and a function sent from "
            f"{origin['python']} cannot be read there; use an environment with that version, "
            "or name its interpreter with Pool(python=...)"
        )
    try:
        function, arguments, options = _load(task)
        return function(*arguments, **options)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"the node's Python ({sys.executable}) has no module '{error.name}'; install it in "
            "that environment, or with Pool(setup='pip install ...')",
            name=error.name,
        ) from error


def _save(name: str, content: bytes) -> None:
    Path(os.environ["SWEEPPACK_OUTPUT_DIR"], name).write_bytes(content)


def main() -> None:
    sys.path[:1] = [str(_HERE / "modules")]
    sys.modules["_worker"], sys.modules["__main__"] = sys.modules["__main__"], _SCRIPT
    task = sys.argv.pop()
    try:
        result = _call(task)
        import cloudpickle

        _save("result.pkl", cloudpickle.dumps(result))
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        text = traceback.format_exc()
        try:
            import cloudpickle

            packed = cloudpickle.dumps(error)
        except Exception:
            packed = b""
        _save("error.pkl", pickle.dumps((text, packed), 4))
        sys.exit(1)


if __name__ == "__main__":
    main()
