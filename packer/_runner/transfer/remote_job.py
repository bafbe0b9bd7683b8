"""A job with no shared disk: it runs in a result folder of its own, and sends the results home."""

from __future__ import annotations

import contextlib
import os
import sys
from pathlib import Path
from typing import Iterator, Sequence

from packer._runner.files import STATE, read_json, remove, unpack, write_json
from packer._runner.transfer.outbox import Outbox
from packer._runner.transfer.uploader import Uploader
from packer._runner.trial_folder import TrialFolder


@contextlib.contextmanager
def relayed(inbox: Path, mount: Path, inputs: Sequence[str]) -> Iterator[Path]:
    """Yields the job's folder. ``inputs`` are the places where the service put the job's data."""
    spec, settings = read_json(inbox / "job.json"), read_json(inbox / "relay.json")
    root = Path("results").absolute()
    remove(root)
    folder = root / STATE / "jobs" / spec["name"]
    folder.mkdir(parents=True)
    (root / STATE / "code").symlink_to(Path(sys.argv[0]).absolute().parent)
    (root / STATE / "shards").symlink_to((inbox / "shards").absolute())
    for kind in ("inputs", "links"):
        for name, path in spec[kind].items():
            index, inside = settings["paths"][path]
            spec[kind][name] = str(Path(inputs[index], inside).absolute())
    for path, (programs, folders) in settings["lost"].items():
        home = Path(inputs[settings["paths"][path][0]])
        with contextlib.suppress(OSError):  # A mount is read-only.
            for name in programs:
                (home / name).chmod(0o755)
            for name in folders:
                (home / name).mkdir(parents=True, exist_ok=True)
    outbox = Outbox(mount, folder)
    done = _finished_earlier(outbox)
    spec["trials"] = [trial for trial in spec["trials"] if trial["id"] not in done]
    _restore(root, inbox, outbox, {trial["id"] for trial in spec["trials"]})
    write_json(folder / "job.json", spec)
    courier = Uploader(folder, outbox, settings)
    try:
        with _output_to(folder / "job.log"):
            yield folder
    finally:
        courier.close()


def _finished_earlier(outbox: Outbox) -> set[str]:
    return {
        key
        for parcel in outbox.earlier
        if parcel.kind == "done"
        for key, left in parcel.contents()["trials"].items()
        if all(outbox.holds(name, size) for name, size in left.items())
    }


def _restore(root: Path, inbox: Path, outbox: Outbox, keys: set[str]) -> None:
    """Put back the files of trials that an earlier job, or an earlier run of this one, began."""
    if (inbox / "begun.tar").exists():
        unpack(inbox / "begun.tar", root)
    latest = {parcel.kind: parcel.path for parcel in outbox.earlier}
    for key in keys:
        if f"work.{key}" in latest:
            space = TrialFolder(root, key)
            remove(space.result)
            remove(space.home)
            unpack(latest[f"work.{key}"], root)


@contextlib.contextmanager
def _output_to(log: Path) -> Iterator[None]:
    """The log goes home with the results. The service's own log gets a copy at the end."""
    saved = os.dup(1), os.dup(2)
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    try:
        yield
    finally:
        sys.stdout.flush()
        for number, original in enumerate(saved, 1):
            os.dup2(original, number)
        with log.open("rb") as written:
            written.seek(max(0, log.stat().st_size - (1 << 20)))
            sys.stdout.buffer.write(written.read())
