"""Polish: takes a few jobs apart, builds them again in another style, and keeps what is better."""

import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packer._planning.effort import Work
from packer._planning.ilp.pattern_lp import Fluid
from packer._planning.problem import HOUR, Batch, Item, Problem
from packer._planning.schedule import Schedule, Tracks
from packer._planning.search.construct import Builder, Style
from packer._planning.search.lanes import Leaning
from packer._planning.search.refill import Squeeze
from packer._planning.search.unplaced import Taste

_FAMILIES = (
    ("", "longest", False),
    ("", "widest", True),
    ("", "balanced", False),
    ("", "balanced", True),
    ("node", "widest", True),
    ("card", "widest", True),
    ("shares", "widest", True),
    ("shares", "balanced", False),
)


@dataclass(frozen=True)
class Draft:
    batches: Sequence[Batch]
    left: Sequence[Item]
    """Trials that found no place before the deadline."""
    key: tuple[float, float]
    """How much is left out, and the cost."""


class Improver:
    def __init__(self, problem: Problem, rng: random.Random) -> None:
        self.problem, self.rng = problem, rng
        self.fluid: Fluid | None = None
        self.best = Draft([], problem.sweep.items, (math.inf, math.inf))
        self._squeeze = Squeeze(problem, rng)
        self.seen: list[Batch] = []
        """Jobs of whole plans, for the ILP to choose from."""
        self._width = problem.sweep.table(max(problem.kinds, key=lambda k: k.gpus)).width.tolist()
        self._waste: dict[Batch, float] = {}
        self._leaning = Leaning()
        self._wins: Counter[tuple[str, str, bool]] = Counter()

    @property
    def schedule(self) -> Schedule | None:
        return None if self.best.left else Schedule(self.problem, self.best.batches)

    def consider(self, batches: Sequence[Batch], left: Sequence[Item] = ()) -> bool:
        """Keeps a draft that is no worse, and says whether it is better."""
        missing = sum(self._width[shape] * time for shape, time in left)
        key = missing, float(f"{sum(batch.cost for batch in batches):.11g}")
        deadline = self.problem.deadline
        if key > self.best.key or (
            deadline and not Schedule(self.problem, batches).ends_by(deadline)
        ):
            return False
        better = key < self.best.key
        if better or len(batches) > 1:
            self.best = Draft(batches, left, key)
        return better

    def starts(self, work: Work) -> Iterator[None]:
        """Builds the whole plan in each plain style, with the LP if there is one by now."""
        for guide, rank, lanes in _FAMILIES:
            if bool(guide) == bool(self.fluid) and self._differs(guide):
                self._rebuild(self.best.batches, Style(guide, rank, lanes), work)
                yield

    def step(self, work: Work) -> None:
        rng = self.rng
        families = [f for f in _FAMILIES if (self.fluid or not f[0]) and self._differs(f[0])]
        (family,) = rng.choices(families, [1 + min(4, self._wins[f]) for f in families])
        style = Style(
            *family,
            blur=rng.choice((0, 0, 0.03, 0.15, 0.6)),
            stretch=rng.choice((0, rng.random(), rng.random(), 0.98)),
            even=rng.random() < 0.25,
            taste=Taste(rng.choice((0, 0, 0.2, 1)), rng.choice((2, 6, 20)), rng.random() < 0.5),
            leaning=Leaning(*(part * rng.lognormvariate(0, 0.6) for part in self._leaning)),
        )
        self._rebuild(self._victims(work), style, work)

    def squeeze(self, bound: float, work: Work) -> None:
        best = self.best
        if best.batches:
            self.consider(
                *self._squeeze.attempt(best.batches, best.left, best.key[1] - bound, work)
            )
        work.spend(50 + 4 * len(best.batches))

    def _differs(self, guide: str) -> bool:
        return guide != "shares" or len(self.problem.kinds) > 1

    def _rebuild(self, victims: Sequence[Batch], style: Style, work: Work) -> None:
        gone = set(victims)
        kept = [batch for batch in self.best.batches if batch not in gone]
        items = [*self.best.left, *(item for batch in victims for item in batch.items)]
        to_beat = math.inf if self.best.left else sum(batch.cost for batch in victims)
        builder = Builder(self.problem, self.fluid, style, self.rng, work)
        batches, left = builder.build(items, Tracks(self.problem, kept), to_beat)
        work.spend(60 + len(kept) * (3 if self.problem.deadline else 0.6))
        if not kept and len(self.seen) < 2000:
            self.seen += batches
        if self.consider(kept + batches, left):
            self._wins[style.guide, style.rank, style.lanes] += 1
            self._leaning = style.leaning if style.rank == "balanced" else self._leaning

    def _victims(self, work: Work) -> Sequence[Batch]:
        """The shortest job, which can take up or give up time, wasteful ones, and any others."""
        batches, rng = self.best.batches, self.rng
        size = rng.choice((1, 2, 2, 3, 3, 4, 6, 10))
        if size >= len(batches) or rng.random() < 0.5 / len(batches):
            return batches
        waste = self._waste
        self._waste = {b: waste.get(b) or self._wasted(b) for b in batches}
        chosen = rng.choices(batches, list(self._waste.values()), k=(size + 1) // 2)
        chosen += rng.sample(batches, size // 2)
        if rng.random() < 0.75:
            chosen[0] = min(batches, key=_fullness)
        work.spend(0.6 * len(batches))
        return list(dict.fromkeys(chosen))

    def _wasted(self, batch: Batch) -> float:
        return max(1e-3 * batch.cost, batch.cost - batch.kind.hourly * self._used(batch) / HOUR)

    def _used(self, batch: Batch) -> float:
        """The length that the job would have if its fullest resource were never idle."""
        loads = self.problem.sweep.table(batch.kind).loads
        shapes, times = zip(*batch.items, strict=True)
        return float((loads[list(shapes)].T * times).sum(axis=1).max())


def _fullness(batch: Batch) -> float:
    return batch.length / batch.kind.horizon
