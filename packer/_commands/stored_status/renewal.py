"""Works out the answer of ``status``, and stores it if the sweep is at rest."""

import contextlib
import json
import re
import time
from pathlib import Path

from packer._commands.opening import load_running, open_sweep
from packer._commands.status import status
from packer._commands.stored_status.answer_file import Answer, store_answer, stored_answer
from packer._commands.stored_status.dependencies import Dependencies, Stamp, TablePattern
from packer._manifest.text import read_text
from packer._model import InputError, Sweep
from packer._reports.status import stages_in, status_lines
from packer._results import ResultFolder
from packer._results.damage import has_warned
from packer._runner.gpu.discovery import GPU_VARIABLES
from packer._snapshot import made_links
from packer._snapshot.ignore_rules import IGNORE_FILES
from packer._snapshot.snapshot import Snapshot
from packer._trials.shards import backend_with

_WORTH_PREPARING = 200
"""With fewer trials, the first ``status`` is quick enough without help from the run."""
_CLOCK_TICK = 0.01
"""Seconds by which the time that the kernel gives a file may lag."""
_VARIABLE = re.compile(r"\$\{?(\w+)")


def new_answer(manifest: Path) -> Answer:
    """Read the manifest and the results, and return the answer. Raises InputError."""
    began_ns = time.time_ns()
    time.sleep(_CLOCK_TICK)
    sweep = open_sweep(manifest, load_running)
    dependencies = stamp = None
    with contextlib.suppress(OSError, InputError):
        if all(map(_can_be_stored, sweep.stages)):
            dependencies = _dependencies_of(sweep)
            stamp = Stamp(dependencies)
    found = status(sweep)
    answer = Answer("\n".join(status_lines(found)), json.dumps(found))
    is_driven = any(stage["driver"] for stage in stages_in(found))
    is_lasting = not is_driven and not has_warned()
    if dependencies and stamp and stamp.is_settled_since(began_ns) and is_lasting:
        store_answer(manifest, dependencies, stamp, answer)
    return answer


def prepare_answer(sweep: Sweep) -> None:
    """Store the answer for a large sweep whose run has ended, so that nobody waits for it later."""
    if len(sweep.trials) < _WORTH_PREPARING or stored_answer(sweep.manifest):
        return
    with contextlib.suppress(OSError, InputError):
        if all(map(_can_be_stored, sweep.stages)):
            new_answer(sweep.manifest)


def _can_be_stored(sweep: Sweep) -> bool:
    """Return whether the sweep has run, is at rest, and depends on local files only."""
    folder = ResultFolder(sweep.results)
    if sweep.is_flawed or (sweep.data and backend_with(sweep.data.path)):
        return False
    if not folder.state.is_dir() or folder.lock.holder():
        return False
    return all(job.read_progress().is_over for job in folder.open_jobs())


def _dependencies_of(sweep: Sweep) -> Dependencies:
    """List what decides which trials the sweep has, their outcomes, and which are stale."""
    found = Dependencies(files=list(map(str, sweep.sources)))
    names = {name for source in sweep.sources for name in _VARIABLE.findall(read_text(source))}
    # The saving of a local run depends on the GPUs that this machine is taken to have.
    found.variables.extend(sorted({"HOME", *GPU_VARIABLES, *names}))
    for stage in sweep.stages:
        found.results.append(str(stage.results))
        _add_code(found, stage)
        found.trees.extend(data.path for data in stage.inputs.values() if not data.remote)
        made = made_links.stamps(stage)
        found.trees.extend(str(made_links.link_target(stage.code, name)) for name in made)
        if stage.data:
            excluded = list(map(str, (stage.results, *stage.sources)))
            found.tables.append(TablePattern(stage.data.path, excluded))
    return found


def _add_code(found: Dependencies, sweep: Sweep) -> None:
    """Add the code as it is now, and the listings of the code that results have run with."""
    snapshot = Snapshot(sweep)
    folders = [sweep.code, *(sweep.code / name for name in snapshot.folders)]
    found.folders.extend(str(f) for f in folders if not _is_left_out(f, snapshot))
    files = [sweep.code / name for name in snapshot.digests]
    files += [folder / name for folder in (*folders, *sweep.code.parents) for name in IGNORE_FILES]
    files += ResultFolder(sweep.results).code.glob("?" * 16 + ".json")
    found.files.extend(map(str, files))


def _is_left_out(folder: Path, snapshot: Snapshot) -> bool:
    return f"{folder.relative_to(snapshot.root).as_posix()}/" in snapshot.left_out
