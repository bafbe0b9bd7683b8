"""Asks nvidia-smi what the cards, and the trials on them, are using."""

from __future__ import annotations

import threading
import time
from typing import Callable, Sequence

from .attempt import Attempt
from .gpus import query
from .node import Node
from .processes import Family

_MIB = 1 << 20
_SHARE = 0.003
"""Of the time, spent waiting for nvidia-smi."""


class GpuWatch:
    def __init__(self, node: Node, running: Callable[[], Sequence[Attempt]]) -> None:
        self._node, self._running = node, running
        self.cards: dict[str, tuple[int, float | None]] = {}
        """By UUID: memory in use, and use in percent."""
        if any(card.uuid for card in node.cards):
            threading.Thread(target=self._repeat, daemon=True).start()

    def _repeat(self) -> None:
        first = time.monotonic()
        while True:
            began = time.monotonic()
            attempts = [a for a in self._running() if a.cards and a.process]
            if attempts:
                self._look(attempts)
            now = time.monotonic()
            # A pilot is there to be measured: however slow nvidia-smi is, no peak may slip by.
            # Other jobs look often while they are young, so that short trials are seen too.
            longest = 0 if self._node.spec["measuring"] else min(60, (now - first) / 2)
            time.sleep(max(0.2, min(longest, (now - began) / _SHARE)))

    def _look(self, attempts: Sequence[Attempt]) -> None:
        rows = query("--query-gpu=uuid,memory.used,utilization.gpu")
        self.cards = {
            row[0]: (int(row[1]) * _MIB, float(row[2]) if row[2].isdigit() else None)
            for row in rows
            if len(row) == 3 and row[1].isdigit()
        }
        used: dict[int, int] = {}
        for row in query("--query-compute-apps=pid,used_memory"):
            if len(row) == 2 and row[0].isdigit() and row[1].isdigit():
                used[int(row[0])] = used.get(int(row[0]), 0) + int(row[1]) * _MIB
        family = Family()
        trees = {
            a: family.tree(process.pid) for a in attempts for process in [a.process] if process
        }
        visible = any(pid in used for tree in trees.values() for pid in tree)
        for attempt, tree in trees.items():
            seen = [self.cards[card.uuid] for card in attempt.cards if card.uuid in self.cards]
            uses = [use for _, use in seen if use is not None]
            memory = sum(used.get(pid, 0) for pid in tree) // len(attempt.cards)
            attempt.meter.on_gpu(
                memory if visible else self._from_cards(attempt, attempts),
                sum(uses) / len(uses) if uses else None,
            )

    def _from_cards(self, attempt: Attempt, attempts: Sequence[Attempt]) -> int | None:
        """With no process named, a card's rise in use is that of a trial that has it alone."""
        rises = [
            max(0, self.cards[card.uuid][0] - card.used)
            for card in attempt.cards
            if card.uuid in self.cards
        ]
        if not any(other is not attempt and other.cards == attempt.cards for other in attempts):
            return max(rises, default=None)
        if any(rise > 64 * _MIB for rise in rises):
            self._node.events.note(
                "nvidia-smi does not say here which process uses a GPU, as in many containers. "
                "GPU memory is known only from trials that had a card alone, such as pilots."
            )
        return None
