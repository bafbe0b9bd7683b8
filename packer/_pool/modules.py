"""The user's own modules that a call needs, which no node has installed."""

import ast
import contextlib
import functools
import importlib.metadata
import importlib.util
import itertools
import os
import sys
import sysconfig
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

_NEVER_OWN = {"", "None", "__main__", "packer", *sys.stdlib_module_names}
_MOST_DATA = 1 << 20
"""Other files of a package go along if they are this small, as settings and templates are."""


def own_files(names: Iterable[str]) -> dict[str, Path]:
    """By their path under an import root: these modules' files, and those of what they import."""
    files: dict[str, Path] = {}
    waiting = {name.partition(".")[0] for name in names}
    seen = set(_NEVER_OWN)
    while waiting := waiting - seen:
        seen.add(name := min(waiting))
        for place in _places(name):
            for path in _files_of(place):
                files[path.relative_to(place.parent).as_posix()] = path
                waiting.update(_imports(path))
    return files


def named_by(words: Collection[str]) -> set[str]:
    """The user's modules that these dotted names start with, other than the running script."""
    script = Path(getattr(sys.modules["__main__"], "__file__", "")).absolute()
    tops = {word.partition(".")[0] for word in words}
    packages = {word.partition(".")[0] for word in words if "." in word}
    found = set()
    for root in filter(_is_own, (Path(entry).absolute() for entry in sys.path)):
        for path in root.iterdir() if os.access(root, os.R_OK) and root.is_dir() else ():
            if path.stem in (packages if script.is_relative_to(path) else tops) and path != script:
                inside = itertools.chain(path.glob("*.py"), path.glob("*/__init__.py"))
                found |= {path.stem} if path.suffix == ".py" or any(inside) else set()
    return found


def versions(names: Iterable[str]) -> dict[str, str]:
    """Of the installed ones, whether or not they have been imported."""
    tops = {name.partition(".")[0] for name in names} - _NEVER_OWN
    return {top: _version(top) for top in sorted(tops) if not _places(top)}


def _version(top: str) -> str:
    try:
        return importlib.metadata.version(top)
    except importlib.metadata.PackageNotFoundError:
        return " ".join(map(importlib.metadata.version, _distributions().get(top, ())))


_distributions = functools.cache(importlib.metadata.packages_distributions)


def _places(name: str) -> list[Path]:
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return []
    found = spec and (spec.submodule_search_locations or (spec.has_location and [str(spec.origin)]))
    return list(filter(_is_own, (Path(str(place)).absolute() for place in found or ())))


def _is_own(path: Path) -> bool:
    is_installed = {"site-packages", "dist-packages"} & set(path.parts)
    return not is_installed and not path.is_relative_to(sysconfig.get_path("stdlib"))


def _files_of(place: Path) -> Iterator[Path]:
    if place.is_file():
        yield place
        return
    for path in sorted(place.iterdir()) if place.is_dir() else ():
        if path.is_dir():
            if path.name.isidentifier() and path.name != "__pycache__" and any(path.rglob("*.py")):
                yield from _files_of(path)
        elif path.suffix in (".log", ".out", ".pyc"):
            continue
        elif path.is_file() and (path.suffix in (".py", ".so") or path.stat().st_size < _MOST_DATA):
            yield path


def _imports(path: Path) -> Iterator[str]:
    with contextlib.suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(path.read_bytes())) if path.suffix == ".py" else ():
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]
