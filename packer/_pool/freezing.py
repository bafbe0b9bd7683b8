"""Calls as files, each named by all that could change its result."""

import contextlib
import copyreg
import dis
import hashlib
import io
import pickle
import re
import sys
import types
from pathlib import Path
from typing import Any, BinaryIO

import cloudpickle

from packer._protocol.files import write_atomically

_LARGE = 64 << 10
"""From this many bytes on, an object is stored once, however many calls hold it."""
_DOTTED = re.compile(r"[^\W\d]\w*(\.\w+)*")
_OF_CODE = (
    *("code", "consts", "names", "varnames", "freevars", "cellvars", "flags"),
    *("argcount", "posonlyargcount", "kwonlyargcount", "exceptiontable"),
)


class Freezer:
    def __init__(self, store: Path) -> None:
        self.store = store
        self.modules: set[str] = set()
        """Those that the calls refer to or import."""
        self.words: set[str] = set()
        """Texts that could name a module, as Hydra's ``_target_`` does."""
        self._names: dict[int, tuple[object, str]] = {}

    def share(self, thing: object) -> str:
        """Stores it. Wherever it turns up later, only its name is stored."""
        if id(thing) not in self._names:
            self._names[id(thing)] = thing, self.freeze(thing)
        return self._names[id(thing)][1]

    def freeze(self, thing: object) -> str:
        digest = _Digest()
        _Fingerprinter(digest, self, thing).dump(thing)
        name = digest.hash.hexdigest()[:24]
        if not (self.store / name).exists():
            content = io.BytesIO()
            _Pickler(content, self, thing).dump(thing)
            write_atomically(self.store / name, content.getvalue())
        return name

    def name_of(self, thing: object) -> str | None:
        return self.share(thing) if id(thing) in self._names or _is_large(thing) else None


class _Digest:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.write = self.hash.update


def _is_large(thing: Any) -> bool:
    kind = type(thing)
    if kind in (bytes, bytearray, str):
        return len(thing) >= _LARGE
    if kind in (list, dict):
        return len(thing) >= _LARGE // 8
    if kind.__module__.partition(".")[0] in ("numpy", "pandas", "scipy", "torch", "pyarrow"):
        with contextlib.suppress(Exception):
            size = thing.numel() if hasattr(thing, "numel") else thing.size
            return isinstance(size, int) and size >= _LARGE // 8
    return False


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: BinaryIO | _Digest, freezer: Freezer, root: object) -> None:
        super().__init__(file, protocol=5)
        self.freezer, self.root = freezer, root

    def persistent_id(self, thing: object) -> object:
        return None if thing is self.root else self.freezer.name_of(thing)

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, types.ModuleType):
            self.freezer.modules.add(thing.__name__)
        elif isinstance(thing, type | types.FunctionType):
            self.freezer.modules.add(str(thing.__module__))
            if isinstance(thing, type):
                _keep_identity(thing)
                # pickle notes this on a class at its first instance; it must not seem a change.
                copyreg._slotnames(thing)  # type: ignore[attr-defined]
        return super().reducer_override(thing)


class _Fingerprinter(_Pickler):
    """Leaves out what differs between two runs of one script: line numbers, the order of sets."""

    def persistent_id(self, thing: object) -> object:
        if isinstance(thing, types.CodeType):
            self._note_imports(thing)
            return [getattr(thing, f"co_{part}") for part in _OF_CODE]
        if type(thing) is str and len(thing) < 200 and _DOTTED.fullmatch(thing):
            self.freezer.words.add(thing)
        if type(thing) is dict and "__firstlineno__" in thing:  # A class's, from Python 3.13 on.
            return [item for item in thing.items() if item[0] != "__firstlineno__"]
        if type(thing).__module__ == "torch.storage":  # Its pickle holds its address.
            return _storage_digest(thing)
        if isinstance(thing, set | frozenset) and all(type(item) is str for item in thing):
            return (
                [type(thing).__name__, *sorted(thing)] if type(thing) in (set, frozenset) else None
            )
        return super().persistent_id(thing)

    def _note_imports(self, code: types.CodeType) -> None:
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for level, step in zip(steps, steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                package = getattr(sys.modules["__main__"], "__package__", None)
                self.freezer.modules.add(package if level.argval and package else step.argval)


def _storage_digest(storage: Any) -> bytes:
    torch = sys.modules["torch"]
    raw = getattr(storage, "_untyped_storage", storage).cpu()
    content = torch.empty(0, dtype=torch.uint8).set_(raw).numpy()
    return hashlib.sha256(content).digest() + str(getattr(storage, "dtype", "")).encode()


def thaw(content: bytes) -> Any:
    """What a node sent back. Its copy of a class must not replace the methods of ours."""
    live = set(getattr(cloudpickle.cloudpickle, "_DYNAMIC_CLASS_TRACKER_BY_CLASS", ()))

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            found = super().find_class(module, name)
            if module.startswith("cloudpickle") and name == "_class_setstate":
                return lambda cls, state: cls if cls in live else found(cls, state)
            return found

    return Unpickler(io.BytesIO(content)).load()


def _keep_identity(cls: type) -> None:
    """cloudpickle knows a class from ``__main__`` by a random id.

    With one that follows from its name, a stored result still comes back as an instance of it.
    """
    inner = cloudpickle.cloudpickle
    by_class = getattr(inner, "_DYNAMIC_CLASS_TRACKER_BY_CLASS", None)
    is_current = getattr(sys.modules["__main__"], cls.__qualname__, None) is cls
    if cls.__module__ == "__main__" and is_current and by_class is not None:
        by_class[cls] = f"__main__.{cls.__qualname__}"
        inner._DYNAMIC_CLASS_TRACKER_BY_ID[by_class[cls]] = cls
