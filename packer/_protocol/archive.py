"""The archives in which a node that shares no disk sends its events, logs and results home.

Each is a tar file. It holds ``contents.json``, new pieces of logs under ``logs/`` at their paths
in the job's folder, and trials' files at their paths in the result folder. It is written once,
under a new name that holds its size, so a reader can tell a whole one from a part.
"""

import re
from dataclasses import dataclass, field
from typing import Dict, List, Mapping, NamedTuple, Optional

from packer._protocol.codec import Json

CONTENTS = "contents.json"
LOG_FOLDER = "logs"
NEWS = "news"
"""The kind of archive that has events and logs only."""
RESULTS = "done"
"""The kind that also has the results of trials."""
_CHECKPOINT = "work."
_NAME = re.compile(r"(\d+)-(\d+)-([\w.]+)-\w+-(\d+)\.tar")


class ResultArchive(NamedTuple):
    """What an archive's name says. Archives sort in the order in which they were sent."""

    restart_id: int
    """Tells the periods of one job apart, since it starts again after a pre-emption."""
    number: int
    kind: str
    name: str

    @property
    def checkpoint_of(self) -> Optional[str]:
        """The running trial whose files it holds, if it is of that kind."""
        return self.kind[len(_CHECKPOINT) :] if self.kind.startswith(_CHECKPOINT) else None


def checkpoint_kind(trial_id: str) -> str:
    """Return the kind of archive that holds the files of that trial while it runs."""
    return _CHECKPOINT + trial_id


def archive_name(restart_id: int, number: int, kind: str, token: str, size: int) -> str:
    """Return the name of an archive. ``token`` differs for each try at writing it."""
    return f"{restart_id}-{number:07}-{kind}-{token}-{size}.tar"


def whole_archives(sizes: Mapping[str, int]) -> List[ResultArchive]:
    """Return, in order, the archives among these files that have their full size."""
    found = []
    for name, size in sizes.items():
        match = _NAME.fullmatch(name)
        if match and size == int(match[4]):
            found.append(ResultArchive(int(match[1]), int(match[2]), match[3], name))
    return sorted(found)


@dataclass(frozen=True)
class ArchiveContents:
    """The content of ``contents.json``."""

    events: List[Json] = field(default_factory=list)
    """As ``event_to_json`` gives them."""
    trials: Dict[str, Dict[str, int]] = field(default_factory=dict)
    """For each result in it, the names and sizes of the files that were sent beside it."""


class InputPlace(NamedTuple):
    """Where a path of the driver's is on the node."""

    input: int
    """The number of the job's input that holds it."""
    inside: str


class LostInUpload(NamedTuple):
    """What a blob store cannot hold of an input, as paths inside it."""

    programs: List[str]
    empty_folders: List[str]


@dataclass(frozen=True)
class TransferSpec:
    """How a job that shares no disk finds its inputs, and what it sends home."""

    places: Dict[str, InputPlace]
    lost: Dict[str, LostInUpload]
    outbox_uri: str
    exclude: List[str]
    """Patterns of result files that are sent as plain files, and not downloaded."""
    max_size: Optional[int]
    """Bytes. Larger result files are not downloaded either."""
    sync_seconds: float
    """Between two copies of a running trial's files."""
