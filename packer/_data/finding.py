"""Which files a path, a folder or a pattern stands for."""

import glob
import itertools
import os
import re
import urllib.parse
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packer._data.formats import KINDS, DataError, ending, kind_of
from packer._model.data import Partition

_NULL = "__HIVE_DEFAULT_PARTITION__"


class NoTable(DataError):
    pass


@dataclass(frozen=True)
class FoundFiles:
    files: dict[Path, Partition]
    """In natural order, so that part-2 comes before part-10."""
    doubts: list[tuple[str, str]]
    """Causes and fixes, for warnings."""


def find_files(path: str, ours: Collection[Path] = ()) -> FoundFiles:
    """``ours`` are files and folders that no folder or pattern is taken to mean."""
    named, inside = set[Path](), set[Path]()
    is_pattern = not os.path.exists(path)
    for top in map(Path, glob.glob(path, recursive=True) if is_pattern else [path]):
        if top.is_file():
            named.add(top)
        else:
            inside.update(_visible(top))
    if not os.path.isfile(path):
        mine = {file for file in named | inside for own in ours if file.is_relative_to(own)}
        named, inside = named - mine, inside - mine
    tables = {file for file in inside if kind_of(file.name)}
    texts = {file for file in tables if ending(file.name).lower().startswith(".txt")}
    files = sorted(named | (tables - texts or tables), key=_natural)
    if not files:
        raise NoTable(f"there is no table at {path}", "check the path")
    for file in files:
        if not kind_of(file.name):
            raise DataError(f"{file} is of no known format", f"name it {', '.join(KINDS)} or .gz")
        if kind_of(file.name) != kind_of(files[0].name):
            raise DataError(f"{file} and {files[0]} differ in format", "pick one with a pattern")
    doubts = []
    if passed := sorted(inside - set(files)):
        more = f" and {len(passed) - 1:,} more" if len(passed) > 1 else ""
        fix = "convert what holds rows, or name the tables with a pattern"
        doubts.append((f"the folder also holds {passed[0].name}{more}, which is passed over", fix))
    fixed = itertools.takewhile(lambda part: not glob.has_magic(part), Path(path).parts)
    partitions = _partitions(files, len(list(fixed) if is_pattern else Path(path).parts))
    if partitions[0] and kind_of(files[0].name) != "parquet":
        cause = f"'{partitions[0][0][0]}' stands in the folders' names only, so no shard has it"
        doubts.append((cause, "write it into the files, or use Parquet"))
        partitions = [()] * len(files)
    return FoundFiles(dict(zip(files, partitions, strict=True)), doubts)


def _visible(top: Path) -> Iterator[Path]:
    for file in top.rglob("*"):
        if file.is_file() and not any(name[0] in "._" for name in file.relative_to(top).parts):
            yield file


def _natural(file: Path) -> tuple[list[Any], Path]:
    return [int(p) if n % 2 else p for n, p in enumerate(re.split(r"([0-9]+)", str(file)))], file


def _partitions(files: Sequence[Path], depth: int) -> list[Partition]:
    """As Hive, Spark and pandas write them: whole numbers if all are, and otherwise text."""
    pairs = [dict(p.split("=", 1) for p in file.parts[depth:-1] if "=" in p) for file in files]
    columns = []
    for name in dict.fromkeys(name for named in pairs for name in named):
        texts = [urllib.parse.unquote(named.get(name, _NULL)) for named in pairs]
        is_whole = all(re.fullmatch(rf"0|-?[1-9][0-9]{{0,17}}|{_NULL}", text) for text in texts)
        kind, read = ("int64", int) if is_whole else ("string", str)
        columns.append([(name, kind, None if text == _NULL else read(text)) for text in texts])
    return list(zip(*columns, strict=True)) or [()] * len(files)
