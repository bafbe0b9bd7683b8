"""Which results came from other code or other local inputs, and what has changed since."""

from collections.abc import Iterator, Mapping
from functools import cache

from packer._model import Sweep
from packer._model.units import count
from packer._protocol.files import read_object
from packer._results import Outcome, ResultFolder
from packer._snapshot.snapshot import Snapshot


class Staleness:
    """Finds the stale results among the outcomes. ``ids`` holds their trials."""

    def __init__(
        self, sweep: Sweep, outcomes: Mapping[str, Outcome], snapshot: Snapshot | None = None
    ) -> None:
        self._snapshot = snapshot or Snapshot(sweep)
        changes = cache(self._changes)
        self.ids: set[str] = set()
        self._changed: set[str] = set()
        for trial in sweep.trials:
            if (outcome := outcomes.get(trial.id)) and not outcome.failed:
                hashes = outcome.status.code_hash, outcome.status.inputs_hash
                if changed := changes(*hashes):
                    self.ids.add(trial.id)
                    self._changed |= changed

    def _changes(self, code_hash: str | None, inputs_hash: str | None) -> set[str]:
        """Return what has changed since a result with those hashes."""
        snapshot = self._snapshot
        changed = set() if inputs_hash == snapshot.inputs_hash else {"a local input"}
        if code_hash == snapshot.code_hash:
            return changed
        listing = ResultFolder(snapshot.sweep.results).code_listing(str(code_hash))
        if not listing.exists():
            return changed | {"the code"}
        before, now = read_object(listing), snapshot.digests
        # A new file matters only if changed code names it, or if its folder is read as a whole.
        new = {name for name in now.keys() - before.keys() if "/" in name}
        new = {
            name for name in new if not snapshot.relevance.looks_irrelevant(snapshot.root / name)
        }
        edited = {name for name in before if name in now and before[name] != now[name]}
        return changed | new | edited | (before.keys() - snapshot.files.keys())

    def notes(self) -> Iterator[str]:
        """Yield a warning if any result is stale."""
        if self.ids:
            names = sorted(self._changed)
            more = f" and {len(names) - 3} more" if len(names) > 3 else ""
            yield (
                f"Warning: {count(len(self.ids), 'result')} may be stale, from older code or "
                f"inputs (changed since: {', '.join(names[:3])}{more}). The summary marks them, "
                "and `sweeppack rerun --stale` runs them again."
            )
