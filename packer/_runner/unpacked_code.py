"""The job's copy of the code, from which each trial gets its own."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Mapping

from packer._runner.files import UNTOUCHED, remove, unpack, walk


class UnpackedCode:
    """The snapshot, unpacked once on the node's own disk."""

    def __init__(self, archive: Path, folder: Path, links: Mapping[str, str]) -> None:
        self.folder = folder
        folder.mkdir()
        unpack(archive, folder)
        for name, target in links.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(target)
        self.index()

    def index(self) -> None:
        self.folders: list[str] = []
        self.files: dict[str, int] = {}
        self.links: dict[str, str] = {}
        for name, entry in walk(self.folder):
            if entry.is_symlink():
                self.links[name] = os.readlink(entry)
            elif entry.is_dir():
                self.folders.append(name)
            elif entry.is_file():
                self.files[name] = entry.stat().st_mode & 0o777 | 0o200
        self.known_folders = set(self.folders)

    def copy_to(self, target: Path) -> None:
        """Files that are there already are the trial's own, and stay."""
        for name in self.folders:
            if not os.path.lexists(target / name):
                (target / name).mkdir(parents=True)
        for name, mode in self.files.items():
            path = os.path.join(target, name)
            if not os.path.lexists(path):
                shutil.copyfile(os.path.join(self.folder, name), path)
                os.chmod(path, mode)
                os.utime(path, (UNTOUCHED, UNTOUCHED))
        for name, link in self.links.items():
            if not os.path.lexists(target / name):
                (target / name).symlink_to(link)

    def strip(self, target: Path) -> None:
        """Leave only what the trial made or changed."""
        folders = []
        for name, entry in walk(target):
            if entry.is_symlink():
                if name in self.links:
                    os.unlink(entry)
            elif entry.is_dir():
                folders.append(name)
            elif name in self.files and entry.stat().st_mtime == UNTOUCHED:
                os.unlink(entry)
        for name in reversed(folders):
            if os.path.basename(name) == "__pycache__":
                remove(target / name)
            elif name in self.known_folders and not os.listdir(target / name):
                os.rmdir(target / name)
