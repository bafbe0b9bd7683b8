"""Stands in for nvidia-smi's CSV queries.

The cards are described in ``cards.json`` beside it. A process uses one by writing a file
``<pid>.app`` there, with the card's number and its megabytes. Each query adds a byte to ``queries``.
"""

import contextlib
import json
import sys
from pathlib import Path

here = Path(sys.argv[0]).parent
query, _, fields = sys.argv[1].partition("=")
if (
    query not in ("--query-gpu", "--query-compute-apps")
    or sys.argv[2] != "--format=csv,noheader,nounits"
):
    sys.exit(2)
with (here / "queries").open("a") as log:
    log.write(".")
apps = []
for path in here.glob("*.app"):
    with contextlib.suppress(FileNotFoundError):
        if Path("/proc", path.stem).exists():
            apps.append((path.stem, *map(int, path.read_text().split())))
rows = []
for index, card in enumerate(json.loads((here / "cards.json").read_text())):
    mine = [{"pid": pid, "used_memory": size} for pid, gpu, size in apps if gpu == index]
    used = sum(app["used_memory"] for app in mine)
    values = {
        "index": index,
        "uuid": f"GPU-fake-{index}",
        "name": "Fake GPU",
        "memory.total": card["total"],
        "memory.free": card.get("free", card["total"]) - used,
        "memory.used": used,
        "utilization.gpu": min(100, 33 * len(mine)),
        "compute_mode": card.get("mode", "Default"),
    }
    rows += [values] if query == "--query-gpu" else [] if card.get("container") else mine
for row in rows:
    print(", ".join(str(row[field]) for field in fields.split(",")))
