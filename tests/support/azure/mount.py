"""An output mount, under the harshest reading of what is unconfirmed.

A file is stored only when it is first closed, after a delay, and not in the order of writing. What
is still on its way when the node goes is lost. A rename, a link or a second write is a violation.
"""

import os
import random
import threading
import time
from pathlib import Path

from inotify_simple import INotify, flags

_WATCHED = flags.CREATE | flags.CLOSE_WRITE | flags.MOVED_FROM | flags.MOVED_TO | flags.DELETE


class Mount:
    def __init__(self, folder, container, prefix, violations):
        self.folder, self.container, self.prefix, self.violations = (
            folder,
            container,
            prefix,
            violations,
        )
        self.written = {path for path in folder.rglob("*") if path.is_file()}
        self.notify, self.folders, self.pending = INotify(), {}, {}
        self.unseen = set()
        self.delays = random.Random(0)
        self.closing, self.flush = threading.Event(), True
        self._watch(folder)
        self.thread = threading.Thread(target=self._run)
        self.thread.start()

    def close(self, flush):
        self.flush = flush
        self.closing.set()
        self.thread.join()
        self.notify.close()

    def _watch(self, folder):
        self.folders[self.notify.add_watch(folder, _WATCHED)] = folder
        for path in folder.iterdir():
            if path.is_dir():
                self._watch(path)
            elif path not in self.written:
                # Made before its folder was watched, so its closing may have gone unseen.
                self.unseen.add(path)
                self.pending[path] = time.monotonic() + 1

    def _run(self):
        while not self.closing.is_set():
            self._note(50)
            self._store(time.monotonic())
        if self.flush:
            self._note(0)
            self._store(float("inf"))

    def _note(self, wait):
        for event in self.notify.read(wait):
            path = Path(self.folders[event.wd], event.name)
            if event.mask & (flags.MOVED_FROM | flags.MOVED_TO):
                self.violations.append(f"rename of {path}")
            elif event.mask & flags.CREATE:
                if path.is_symlink() or (path.is_file() and path.stat().st_nlink > 1):
                    self.violations.append(f"link at {path}")
                elif event.mask & flags.ISDIR:
                    self._watch(path)
            elif event.mask & flags.DELETE:
                if self.pending.pop(path, None) is None and not event.mask & flags.ISDIR:
                    self.container.delete_blob(self._name(path))
            elif event.mask & flags.CLOSE_WRITE:
                if path in self.written and path not in self.unseen:
                    self.violations.append(f"second write of {path}")
                else:
                    self.unseen.discard(path)
                    self.written.add(path)
                    self.pending[path] = time.monotonic() + self.delays.uniform(0, 1.2)

    def _store(self, now):
        for path in sorted(self.pending, key=self.pending.get):
            if self.pending[path] <= now and os.path.exists(path):
                del self.pending[path]
                self.container.upload_blob(self._name(path), path.read_bytes(), overwrite=True)

    def _name(self, path):
        return self.prefix + path.relative_to(self.folder).as_posix()
