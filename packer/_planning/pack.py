"""One packing problem in, the best schedule found out: a start, the LP, the ILP, and polish."""

import math
import random

from packer._planning import blocks
from packer._planning.bounds import card_cut, lower_bound, plain_cuts
from packer._planning.cover import cover
from packer._planning.fluid import MOST_SHAPES, Cut, Fluid, Pool
from packer._planning.improve import Improver
from packer._planning.problem import Batch, Problem, Sweep
from packer._planning.schedule import Schedule, best_of
from packer._planning.stock import Stock, Taste
from packer._planning.tidy import cut, join
from packer._planning.work import Work

_CLOSE_ENOUGH = 1e-4


class Packer:
    """Packs one sweep for one measure, under any deadline up to its own.

    What it learns, patterns and cuts, serves every later call.
    """

    def __init__(
        self, sweep: Sweep, measure: str, deadline: int | None, *, sharing: bool = True
    ) -> None:
        self.sweep, self.measure, self.deadline, self.sharing = sweep, measure, deadline, sharing
        self._pool: Pool = {}
        widest = self.problem(deadline)
        self._cuts: list[tuple[float, Cut]] = []
        """Each holds up to the deadline beside it."""
        if widest.has_homes:
            self._cuts = [(math.inf, plain) for plain in plain_cuts(widest)]
        self._knows_cards = False

    def problem(self, deadline: int | None, thrift: float = 0) -> Problem:
        return self.sweep.problem(self.measure, deadline, thrift=thrift, sharing=self.sharing)

    def bound(self, problem: Problem, work: Work, budget: float | None = None) -> float:
        cuts = [c for until, c in self._cuts if (problem.deadline or math.inf) <= until]
        return lower_bound(problem, cuts, work, budget)

    def pack(self, problem: Problem, work: Work, enough: float = 0) -> Schedule | None:
        """Stops early at a cost of ``enough``. None means that no schedule was found."""
        bound = self.bound(problem, work)
        if bound == math.inf:
            return None
        rng = random.Random(0)
        search = Improver(problem, rng)

        def goes_on(spare: Work = work) -> bool:
            missing, cost = search.best.key
            close = 1 + (_CLOSE_ENOUGH if len(self.sweep.items) > 50 else 1e-9)
            return bool(spare.left) and (missing > 0 or cost > max(enough, bound * close))

        def run_starts(share: float) -> None:
            spare = work.part(share)
            for _ in search.starts(spare):
                if not goes_on(spare):
                    break

        run_starts(0.3)
        if goes_on():
            search.fluid = self._relax(problem, search.seen, rng, work.part(0.35))
            bound = self.bound(problem, work)
            if bound == math.inf:
                return None
        if goes_on() and search.fluid:
            run_starts(0.3)
        if goes_on() and blocks.suits(problem):
            spare = work.part(0.95 if self.sweep.times.max() == self.sweep.grid else 0.4)
            for plan in blocks.Blocks(problem, self._pool, rng, spare).plans():
                search.consider(join(problem, plan, work))
                if not goes_on():
                    break
        early = work.part(0.5)
        while goes_on(early):
            search.step(early)
        several = len(search.best.batches) > 1 and len(self.sweep.trials) <= 150
        offered = [*search.best.batches, *search.seen[-100:]]
        if goes_on() and several and work.left > 1e5:
            if chosen := cover(problem, offered, (), work):
                search.consider(join(problem, chosen, work))
        while goes_on():
            search.step(work)
        if not (found := search.schedule):
            return None
        return best_of(problem, [found, Schedule(problem, cut(found.batches))])

    def _relax(
        self, problem: Problem, jobs: list[Batch], rng: random.Random, work: Work
    ) -> Fluid | None:
        """Solves the pattern LP, starting from the patterns with which these jobs begin."""
        if not self._knows_cards and len(self.sweep.shapes) > 8:
            self._knows_cards = True
            several = any(kind.gpus > 1 for kind in problem.kinds)
            if several and (card := card_cut(self.problem(self.deadline), work.part(0.5))):
                self._cuts.append((math.inf, card))
        if len(self.sweep.shapes) > MOST_SHAPES:
            return None
        fluid = Fluid(problem, self._pool, rng)
        for job in jobs:
            first = tuple((run.shape, run.gpus) for run in job.runs if not run.start)
            fluid.offer(problem.kinds.index(job.kind), [first])
        work.spend(25 * (len(jobs) + sum(map(len, self._pool.values()))))
        if proof := fluid.converge(Stock(self.sweep, self.sweep.items, Taste(), rng, work), work):
            self._cuts.append((problem.deadline or math.inf, proof))
        return fluid
