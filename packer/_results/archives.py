"""Archives that carry results to and from a node with no shared disk.

``packer/_runner/outbox.py`` writes them. Each holds ``contents.json``, new pieces of logs under
``logs/``, and trials' files at their paths in the result folder.
"""

import json
import os
import re
import shutil
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from packer._results.jobs import JobFolder

_NAME = re.compile(r"(\d+)-(\d+)-([\w.]+)-\w+-(\d+)\.tar")


class Parcel(NamedTuple):
    life: int
    number: int
    kind: str
    name: str


def whole_parcels(sizes: Mapping[str, int]) -> list[Parcel]:
    """In the order in which they were sent."""
    return sorted(
        Parcel(int(named[1]), int(named[2]), named[3], name)
        for name, size in sizes.items()
        if (named := _NAME.fullmatch(name)) and size == int(named[4])
    )


def pack_begun(root: Path, keys: Iterable[str], archive: Path) -> bool:
    """Pack the files of those trials that have been started before. False if there are none."""
    places = [place for key in keys for place in _places(key) if (root / place).is_dir()]
    if places:
        with tarfile.open(archive, "w") as tar:
            for place in places:
                tar.add(root / place, place)
    return bool(places)


class UnpackedArchive:
    """A parcel, unpacked in the job's folder. Delivering it twice does no harm."""

    def __init__(self, job: JobFolder, archive: Path) -> None:
        self.job, self.folder = job, job.path / "arrival"
        shutil.rmtree(self.folder, ignore_errors=True)
        with tarfile.open(archive) as tar:
            # tarfile's own filters came only with Python 3.11.4, after Debian 12's.
            tar.extraction_filter = lambda entry, _: entry
            tar.extractall(self.folder, _inside(tar, self.folder))
        self.contents: dict[str, Any] = json.loads((self.folder / "contents.json").read_bytes())

    def deliver(self, keys: Iterable[str]) -> None:
        for key in set(keys).intersection(self.job.record["trials"]):
            for number, place in enumerate(_places(key)):
                target = self.job.root / place
                if target.exists():
                    target.rename(self.folder / f"old-{key}-{number}")
                if (self.folder / place).exists():
                    target.parent.mkdir(parents=True, exist_ok=True)
                    (self.folder / place).rename(target)
            for log in self.job.live.glob(f"{key}.*"):
                log.unlink()
        logs = self.folder / "logs"
        for piece in filter(Path.is_file, logs.rglob("*")):
            _append(self.job.path / piece.relative_to(logs), piece.read_bytes())
        lines = "".join(json.dumps(event) + "\n" for event in self.contents.get("events", ()))
        _append(self.job.events, lines.encode())
        shutil.rmtree(self.folder, ignore_errors=True)


def _places(key: str) -> tuple[str, str]:
    return f".sweeppack/work/{key}", f"trials/{key}"


def _append(path: Path, content: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("ab") as file:
        file.write(content)


def _inside(tar: tarfile.TarFile, folder: Path) -> Iterator[tarfile.TarInfo]:
    """Nothing is written outside the folder, and files belong to whoever unpacks them."""
    home = Path(os.path.realpath(folder))
    for entry in tar:
        names = (entry.name, entry.linkname) if entry.islnk() else (entry.name,)
        places = (Path(os.path.realpath(home / name)) for name in names)
        if not entry.isdev() and all(place.is_relative_to(home) for place in places):
            entry.uid, entry.gid, entry.uname, entry.gname = os.getuid(), os.getgid(), "", ""
            entry.mode &= 0o755
            yield entry
