"""Stands in for nvidia-smi's CSV queries. The cards are described in ``cards.json`` beside it."""

import json
import sys
from pathlib import Path

here = Path(sys.argv[0]).parent
query, _, fields = sys.argv[1].partition("=")
if query != "--query-gpu" or sys.argv[2] != "--format=csv,noheader,nounits":
    sys.exit(2)
for index, card in enumerate(json.loads((here / "cards.json").read_text())):
    values = {
        "index": index,
        "uuid": f"GPU-fake-{index}",
        "name": "Fake GPU",
        "memory.total": card["total"],
        "memory.free": card.get("free", card["total"]),
        "compute_mode": card.get("mode", "Default"),
    }
    print(", ".join(str(values[field]) for field in fields.split(",")))
