"""A mounted blob folder, used only in ways that any mount allows.

A file is written once, under a new name, and never renamed, appended to or linked. Its size is in
its name, so a reader can tell a whole one from a part. ``packer/_results/parcels.py`` reads them.
"""

from __future__ import annotations

import contextlib
import io
import json
import re
import secrets
import shutil
import tarfile
import time
from pathlib import Path
from typing import Any, Iterator, NamedTuple

_NAME = re.compile(r"(\d+)-(\d+)-([\w.]+)-\w+-(\d+)\.tar")
_TRIES = 6


class Parcel(NamedTuple):
    life: int
    """Tells the runs of one job apart: it starts again after a pre-emption."""
    number: int
    kind: str
    path: Path

    def contents(self) -> Any:
        with tarfile.open(self.path) as tar:
            first = tar.next()
            return json.load((first and tar.extractfile(first)) or io.BytesIO())


class Outbox:
    def __init__(self, mount: Path, staging: Path) -> None:
        self.mount, self.staging = mount, staging
        self.earlier = sorted(
            Parcel(int(named[1]), int(named[2]), named[3], path)
            for path in mount.iterdir()
            if (named := _NAME.fullmatch(path.name)) and path.stat().st_size == int(named[4])
        )
        self.life = max([int(time.time()), *(parcel.life + 1 for parcel in self.earlier)])

    @contextlib.contextmanager
    def parcel(self, number: int, kind: str, contents: Any) -> Iterator[tarfile.TarFile]:
        """What the caller adds to the archive is sent when the block ends."""
        local = self.staging / f"{kind}.tar"
        try:
            with tarfile.open(local, "w") as tar:
                add_bytes(tar, "contents.json", json.dumps(contents).encode())
                yield tar
            size = local.stat().st_size
            self.put(local, f"{self.life}-{number:07}-{kind}-", f"-{size}.tar")
        finally:
            local.unlink(missing_ok=True)

    def put(self, source: Path, before: str, after: str) -> str:
        """Copy the file to a name with something new between the two parts, and return it."""
        for attempt in range(_TRIES):
            name = before + secrets.token_hex(3) + after
            try:
                (self.mount / name).parent.mkdir(parents=True, exist_ok=True)
                with source.open("rb") as read, (self.mount / name).open("wb") as written:
                    shutil.copyfileobj(read, written, 1 << 20)
                break
            except OSError:
                if attempt == _TRIES - 1:
                    raise
                time.sleep(2**attempt / 4)
        return name

    def holds(self, name: str, size: int) -> bool:
        path = self.mount / name
        return path.is_file() and path.stat().st_size == size

    def drop(self, kind: str, keep: int) -> None:
        """Delete all but the last few of a kind, where the mount lets us."""
        paths = sorted(self.mount.glob(f"*-{kind}-*.tar"))
        for path in paths[: max(0, len(paths) - keep)]:
            with contextlib.suppress(OSError):
                path.unlink()


def add_bytes(tar: tarfile.TarFile, name: str, content: bytes) -> None:
    entry = tarfile.TarInfo(name)
    entry.size = len(content)
    tar.addfile(entry, io.BytesIO(content))
