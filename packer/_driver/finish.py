"""What a run leaves for the user: merged outputs, the tables, and a last message."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from packer._driver.halting import Halt
from packer._driver.state import SweepState
from packer._model import InputError, NodeType
from packer._protocol.files import write_atomically
from packer._reports import closing_lines, say
from packer._results import tables
from packer._sizing.advice import advise
from packer._snapshot.staleness import Staleness
from packer._trials.due_merges import Merges


def is_up_to_date(state: SweepState) -> bool:
    """Return whether a run would change nothing."""
    if not state.is_complete or state.folder.open_jobs():
        return False
    return all(path.is_file() and path.read_bytes() == due for path, due in _tables(state).items())


def write_tables(state: SweepState) -> None:
    """Write ``summary.csv`` and ``settings.csv``. Raises InputError."""
    for path, content in _tables(state).items():
        try:
            write_atomically(path, content)
        except OSError as error:
            raise InputError(f"cannot write {path} ({error.strerror}); make room") from None


def merge_outputs(state: SweepState, base: Path) -> Iterator[str]:
    """Merge the shards' outputs, and yield a line for each merge. Raises InputError."""
    try:
        for line in Merges(state.sweep, state.outcomes).update():
            yield line.replace(f" {base}/", " ")
    except OSError as error:
        raise InputError(f"cannot merge ({error}); make room") from None


def print_summary(
    state: SweepState, base: Path, halt: Halt | None = None, nodes: Sequence[NodeType] = ()
) -> None:
    """Print the last message of a run, with advice for the node types that it has used."""
    sweep, outcomes = state.sweep, state.outcomes
    for note in Staleness(sweep, outcomes, state.snapshot).notes():
        say(note, "yellow", stderr=True)
    if halt:
        say(f"Stopped: {halt.reason}", "red", stderr=True)
    else:
        for line in advise(sweep, outcomes, nodes):
            say(f"Advice: {line}", "yellow")
    say("\n".join(closing_lines(sweep, state.trials, outcomes, base)))


def _tables(state: SweepState) -> dict[Path, bytes]:
    stale = Staleness(state.sweep, state.outcomes, state.snapshot)
    return tables(state.sweep, state.outcomes, stale.ids)
