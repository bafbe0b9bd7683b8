"""One packing problem in, the best schedule found out: a start, the LP, the ILP, and polish."""

import math
import random
from dataclasses import replace

from packer._planning.bounds import card_cut, lower_bound, plain_cuts
from packer._planning.effort import Work
from packer._planning.ilp import column_generation
from packer._planning.ilp.cover import cover
from packer._planning.ilp.pattern_lp import MOST_SHAPES, Cut, Fluid, Pool
from packer._planning.ilp.tiles import tile
from packer._planning.problem import Batch, Problem, Sweep
from packer._planning.schedule import Schedule, best_of
from packer._planning.search.job_edits import cut, join, shorten
from packer._planning.search.local_search import Improver
from packer._planning.search.nudge import nudged
from packer._planning.search.unplaced import Stock, Taste

_CLOSE_ENOUGH = 1e-4
_FAR = 1.02
"""From the bound: enough to be worth more than the allowance."""
_MANY_SHAPES = 32
"""With more, and with varied times, a node's patterns are too many to be of use."""


class Packer:
    """Packs one sweep for one measure, under any deadline.

    What it learns, patterns and cuts, serves every later call.
    """

    def __init__(self, sweep: Sweep, measure: str, *, sharing: bool = True) -> None:
        self.sweep, self.measure, self.sharing = sweep, measure, sharing
        self._pool: Pool = {}
        free = self.problem(None)
        self._all = replace(free, kinds=[*free.kinds, *free.outdone], outdone=())
        self._cuts: list[tuple[float, Cut]] = [(math.inf, c) for c in plain_cuts(self._all)]
        """Each holds up to the deadline beside it."""
        self._knows_cards = False

    def problem(self, deadline: int | None, thrift: float = 0) -> Problem:
        return self.sweep.problem(self.measure, deadline, thrift=thrift, sharing=self.sharing)

    def _cuts_for(self, problem: Problem) -> list[Cut]:
        return [cut for until, cut in self._cuts if (problem.deadline or math.inf) <= until]

    def bound(self, problem: Problem, work: Work, budget: float | None = None) -> float:
        cuts = self._cuts_for(problem)
        if budget is not None and self.measure != "cost":
            problem = replace(problem, kinds=[*problem.kinds, *problem.outdone], outdone=())
        return lower_bound(problem, cuts, work, budget)

    def pack(
        self, problem: Problem, work: Work, enough: float = 0, near: Schedule | None = None
    ) -> Schedule | None:
        """None means that no schedule was found, not that there is none.

        Stops early at a cost of ``enough``. ``near`` is a schedule for a later deadline.
        """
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

        if near and (shortened := shorten(problem, near.batches)):
            search.consider(*shortened)
            spare = work.part(0.6)
            while search.best.left and search.best.batches and spare.left:
                search.squeeze(bound, spare)
        if goes_on() or not search.best.batches:
            run_starts(0.3)
        if goes_on():
            search.fluid = self._relax(problem, search.seen, rng, work.part(0.35))
            bound = self.bound(problem, work)
            if bound == math.inf:
                return None
        if goes_on() and search.fluid:
            run_starts(0.3)
        if goes_on() and column_generation.suits(problem):
            spare = work.part(0.95 if self.sweep.times.max() == self.sweep.grid else 0.4)
            for plan in column_generation.Blocks(problem, self._pool, rng, spare).plans():
                search.consider(join(problem, plan, work))
                if not goes_on():
                    break
        early = work.part(0.25)
        while goes_on(early):
            search.step(early)
        is_far = search.best.left or search.best.key[1] > bound * _FAR
        if goes_on() and is_far and search.best.batches:
            # It finds all or nothing, so it may overdraw: the polish must have its turn too.
            kind, spare = search.best.batches[0].kind, Work(1.2 * work.allowance)
            if tiled := tile(problem, kind, self._cuts_for(problem), spare):
                search.consider(tiled)
            work.spend(0.4 * spare.spent)
        several = len(search.best.batches) > 1 and len(self.sweep.trials) <= 150
        offered = [*search.best.batches, *search.seen[-100:]]
        worthwhile = goes_on() and several and work.left > 1e5
        if worthwhile and (chosen := cover(problem, offered, (), work)):
            search.consider(join(problem, chosen, work))
        rebuilding, squeezing = work.part(1), work.part(1)
        while goes_on():
            if squeezing.spent < 3 * rebuilding.spent:
                search.squeeze(bound, Work(min(work.left, work.allowance / 5), squeezing))
            else:
                search.step(rebuilding)
        if not search.best.left and (cost := search.best.key[1]) > max(enough, bound * _FAR):
            for plan in nudged(problem, search.best.batches, cost - bound, rng, work.extra(0.5)):
                search.consider(plan)
                if search.best.key[1] <= max(enough, bound):
                    break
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
            if several and (card := card_cut(self._all, work.part(0.5))):
                self._cuts.append((math.inf, card))
        if len(self.sweep.shapes) > MOST_SHAPES:
            return None
        if len(self.sweep.shapes) > _MANY_SHAPES and not column_generation.suits(problem):
            if len(problem.kinds) == 1:
                return None
            work = work.part(0.5)
        fluid = Fluid(problem, self._pool, rng)
        for job in jobs:
            first = tuple((run.shape, run.gpus) for run in job.runs if not run.start)
            fluid.offer(problem.kinds.index(job.kind), [first])
        work.spend(25 * (len(jobs) + sum(map(len, self._pool.values()))))
        if proof := fluid.converge(Stock(self.sweep, self.sweep.items, Taste(), rng, work), work):
            for kind in problem.outdone:
                betters = (other for other in problem.kinds if other.outdoes(kind))
                proof.carries[kind.key] = min(proof.carries[other.key] for other in betters)
            self._cuts.append((problem.deadline or math.inf, proof))
        return fluid
