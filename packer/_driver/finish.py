"""What a run leaves for the user: merged outputs, the tables, and a last message."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from packer._model import InputError, NodeType, Sweep, Trial
from packer._reports import closing_lines, say
from packer._results import Outcome, tables
from packer._results.io import write_atomically
from packer._sizing.advice import advise
from packer._snapshot.snapshot import Snapshot
from packer._snapshot.staleness import Staleness
from packer._trials.shards import Merges


class Finish:
    def __init__(self, sweep: Sweep, outcomes: Mapping[str, Outcome], snapshot: Snapshot) -> None:
        self.sweep, self.outcomes = sweep, outcomes
        self.stale = Staleness(sweep, outcomes, snapshot)

    @property
    def is_written(self) -> bool:
        due = tables(self.sweep, self.outcomes, self.stale.ids)
        return all(path.is_file() and path.read_bytes() == text for path, text in due.items())

    def write_tables(self) -> None:
        """Raises InputError."""
        for path, content in tables(self.sweep, self.outcomes, self.stale.ids).items():
            try:
                write_atomically(path, content)
            except OSError as error:
                raise InputError(f"cannot write {path} ({error.strerror}); make room") from None

    def merge(self, base: Path) -> Iterator[str]:
        """Says what it made. Raises InputError."""
        try:
            for line in Merges(self.sweep, self.outcomes).update():
                yield line.replace(f" {base}/", " ")
        except OSError as error:
            raise InputError(f"cannot merge ({error}); make room") from None

    def say(
        self, trials: Sequence[Trial], base: Path, halted: str | None, nodes: Sequence[NodeType]
    ) -> None:
        """``nodes`` are those that this call has used."""
        for note in self.stale.notes():
            say(note, "yellow", stderr=True)
        if halted:
            say(f"Stopped: {halted}", "red", stderr=True)
        else:
            for line in advise(self.sweep, self.outcomes, nodes):
                say(f"Advice: {line}", "yellow")
        say("\n".join(closing_lines(self.sweep, trials, self.outcomes, base)))
