"""The phases that search for good jobs, in the order in which they run.

A phase stays only if ``python -m benchmarks.packing --ablate`` shows what it earns.
"""

import math
import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

from packer._planning.bounds import KnownBounds
from packer._planning.effort import Effort
from packer._planning.ilp.column_generation import BlockGeneration, suits_blocks
from packer._planning.ilp.pattern_lp import MOST_SHAPES, PatternCache, PatternLp
from packer._planning.problem import PackingProblem
from packer._planning.search.construct import BuildRule
from packer._planning.search.job_edits import join
from packer._planning.search.local_search import GREEDY_RULES, LocalSearch
from packer._planning.search.unplaced import LaneSettings, UnplacedTrials

_MANY_SHAPES = 32
"""With more, and with varied times, a node's patterns are too many to be of use."""


class SearchState:
    """What the phases share while they work on one problem."""

    def __init__(
        self, problem: PackingProblem, patterns: PatternCache, bounds: KnownBounds, enough: float
    ) -> None:
        self.problem, self.patterns, self.bounds = problem, patterns, bounds
        self.rng = random.Random(0)
        self.search = LocalSearch(problem, self.rng)
        self.bound = 0.0
        self._enough = enough
        self._allowed_gap = 1e-4 if len(problem.groups.sizes) > 50 else 1e-9

    @property
    def is_impossible(self) -> bool:
        return self.bound == math.inf

    @property
    def is_good_enough(self) -> bool:
        """Whether the best plan places every trial, and meets the bound or what was asked."""
        best = self.search.best
        close_to_bound = self.bound * (1 + self._allowed_gap)
        return not best.left and best.cost <= max(self._enough, close_to_bound)

    def goes_on(self, effort: Effort) -> bool:
        """Say whether there is both reason and effort to search further."""
        return effort.left > 0 and not self.is_good_enough

    def update_bound(self, effort: Effort) -> None:
        """Work out the lower bound from all that is known by now."""
        self.bound = self.bounds.lower_bound(self.problem, effort)


def _build_greedily(state: SearchState, effort: Effort) -> None:
    """Build a whole plan by each greedy rule."""
    _build_by_rules(state, GREEDY_RULES, effort)


def _solve_pattern_lp(state: SearchState, effort: Effort) -> None:
    """Solve the pattern LP, which raises the bound and guides the later phases."""
    problem, groups = state.problem, state.problem.groups
    state.bounds.add_gpu_weighting(problem, effort.part(0.5))
    is_large = len(groups.shapes) > _MANY_SHAPES and not suits_blocks(problem)
    # A large LP is still worth some effort if it has node options to choose among.
    if len(groups.shapes) <= MOST_SHAPES and (not is_large or len(problem.options) > 1):
        share = effort.part(0.5 if is_large else 1)
        pattern_lp = PatternLp(problem, state.patterns, state.rng)
        for job in state.search.seen:
            first_wave = tuple((trial.shape, trial.gpus) for trial in job.trials if not trial.start)
            pattern_lp.add_patterns(job.option, [first_wave])
        unplaced = UnplacedTrials(groups, groups.sizes, LaneSettings(), state.rng, share)
        if weighting := pattern_lp.solve(unplaced, share):
            state.bounds.add(problem, weighting)
        state.search.pattern_lp = pattern_lp
    state.update_bound(effort)


def _build_from_patterns(state: SearchState, effort: Effort) -> None:
    """Build a whole plan by each rule that follows the pattern LP."""
    _build_by_rules(state, state.search.lp_rules, effort)


def _build_by_rules(state: SearchState, rules: Sequence[BuildRule], effort: Effort) -> None:
    """Build by the first rule whatever the effort, and by the others while it lasts."""
    for rule in rules:
        state.search.build_all(rule, effort)
        if not state.goes_on(effort):
            break


def _generate_blocks(state: SearchState, effort: Effort) -> None:
    """Make plans from the blocks of column generation, where the trials fall into few groups."""
    problem = state.problem
    if not suits_blocks(problem):
        return
    # With varied times, local search does as much good, and is left more of the effort.
    share = effort.part(1 if problem.groups.have_one_time else 0.42)
    for blocks in BlockGeneration(problem, state.patterns, state.rng, share).plans():
        state.search.consider(join(problem, blocks, effort))
        if not state.goes_on(effort):
            break


def _rebuild_jobs(state: SearchState, effort: Effort) -> None:
    """Take a few jobs apart and build them again, over and over."""
    while state.goes_on(effort):
        state.search.rebuild_some(effort)


class Phase(NamedTuple):
    """A step of the search. It may use ``share`` of the effort that is left at its turn."""

    name: str
    run: Callable[[SearchState, Effort], None]
    share: float


PHASES: Sequence[Phase] = (
    Phase("greedy", _build_greedily, 0.3),
    Phase("pattern-lp", _solve_pattern_lp, 0.35),
    Phase("patterns", _build_from_patterns, 0.3),
    Phase("blocks", _generate_blocks, 0.95),
    Phase("rebuild", _rebuild_jobs, 1),
)
