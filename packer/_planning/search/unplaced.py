"""The trials that are not placed yet, and how to choose some that fill a stretch of time."""

import bisect
import random
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from packer._planning.effort import Charge, Effort
from packer._planning.problem import UNLIMITED, TrialGroups, TrialSize

_MOST_OFFERED = 40
"""Trials that one subset-sum chooses from."""
_MOST_SUMS = 1 << 15
"""Sums that it tells apart. Beyond that, times are rounded up."""


@dataclass(frozen=True)
class LaneSettings:
    """How the trials of a lane are chosen."""

    noise: float = 0
    """How far a choice may stray from "longest first"."""
    exchanges: int = 3
    """Tries at filling a lane exactly, by exchanging trials with earlier lanes."""
    spread: bool = True
    """A long lane takes a cross-section of the times, so that each lane ends on short trials."""


class UnplacedTrials:
    """The times of the trials that wait for a place, by shape."""

    def __init__(
        self,
        groups: TrialGroups,
        sizes: Iterable[TrialSize],
        settings: LaneSettings,
        rng: random.Random,
        effort: Effort,
    ) -> None:
        self.groups, self.settings, self.rng, self.effort = groups, settings, rng, effort
        self.times: dict[int, list[int]] = {}
        """In rising order. A shape with no trial left has no entry."""
        for shape, time in sorted(sizes):
            self.times.setdefault(shape, []).append(time)
        shapes = len(groups.shapes)
        self.total = np.zeros(shapes)
        self.counts = np.zeros(shapes, dtype=np.int64)
        self.shortest = np.full(shapes, UNLIMITED)
        self.longest = np.zeros(shapes, dtype=np.int64)
        self._lanes: dict[int, list[list[int]]] = {}
        for shape in list(self.times):
            self._update(shape, sum(self.times[shape]))

    @property
    def sizes(self) -> list[TrialSize]:
        return [(shape, time) for shape, times in self.times.items() for time in times]

    def take_one(self, shape: int, window: int) -> list[int]:
        """Remove the longest trial that fits the window, and return it as a lane."""
        times = self.times[shape]
        index = bisect.bisect_right(times, window) - 1
        if self.settings.noise:
            index -= int((index + 1) * min(1, self.settings.noise) * self.rng.random() ** 2)
        time = times.pop(index)
        self._update(shape, -time)
        return [time]

    def take_lane(self, shape: int, window: int) -> list[int]:
        """Remove and return trials that fill the window as well as may be, one after another.

        A later call may change the list's contents, but never its sum.
        """
        if self.shortest[shape] > window:
            return []
        times = self.times[shape]
        if self.total[shape] <= window:
            taken = times[:]
            times.clear()
        else:
            taken = self._take_start(times, window, float(self.total[shape]))
            taken += self._take_end(shape, window - sum(taken), is_whole_lane=not taken)
            self._lanes.setdefault(shape, []).append(taken)
        self._update(shape, -sum(taken))
        return taken

    def _take_start(self, times: list[int], window: int, total: float) -> list[int]:
        """Take long trials with no search, until the rest of the window holds only a few."""
        taken = []
        stride = total / window if self.settings.spread else 1
        at = len(times) - 1.0
        while at >= 0 and window > 3.5 * times[int(at)]:
            taken.append(times.pop(int(at)))
            window -= taken[-1]
            at -= stride
        return taken

    def _take_end(self, shape: int, window: int, is_whole_lane: bool) -> list[int]:
        """Take the trials that best fill the rest of a lane, exchanging with earlier lanes."""
        times, grid = self.times[shape], self.groups.grids[shape]
        enough = window - max(grid - 1, window // 4000)
        best = self._take_subset(times, window, grid, longest_first=is_whole_lane)
        earlier = self._lanes.get(shape)
        if not earlier or self.groups.longest[shape] <= grid:
            return best
        for _ in range(self.settings.exchanges):
            if sum(best) >= enough:
                break
            _put_back(times, best)
            self._exchange(times, self.rng.choice(earlier), grid)
            best = self._take_subset(times, window, grid, noise=0.3)
        return best

    def _exchange(self, times: list[int], lane: list[int], grid: int) -> None:
        """Replace a few of a lane's trials by others that take exactly as long, if any do."""
        self.rng.shuffle(lane)
        old = lane[-5:]
        _put_back(times, old)
        new = self._take_subset(times, sum(old), grid, noise=3)
        if sum(new) == sum(old):
            lane[-5:] = new
        else:
            _put_back(times, new)
            _remove(times, old)

    def _take_subset(
        self,
        times: list[int],
        window: int,
        grid: int,
        *,
        longest_first: bool = False,
        noise: float = 0,
    ) -> list[int]:
        """Remove and return the times whose sum comes closest to the window.

        It prefers long trials, since those are the hardest to place later.
        """
        fitting = bisect.bisect_right(times, window)
        if not fitting:
            return []
        if times[0] == times[fitting - 1]:
            return [times.pop(0) for _ in range(min(fitting, window // times[0]))]
        noise = noise or self.settings.noise
        if longest_first and not noise:
            first = times.pop(fitting - 1)
            return [first, *self._take_subset(times, window - first, grid)]
        stride = max(1, fitting / _MOST_OFFERED)
        offset = self.rng.random() * (stride - 1)
        count = min(fitting, _MOST_OFFERED)
        offered = [times[fitting - 1 - int(offset + n * stride)] for n in range(count)]
        if noise:
            offered.sort(key=lambda time: -time * (1 + noise * self.rng.random()))
        chosen = self._subset_sum(offered, window, grid)
        _remove(times, chosen)
        # Make up for what the sample or the rounding missed: lengthen one trial, or add one.
        for index, old in enumerate([*chosen, 0]):
            at = bisect.bisect_right(times, window - sum(chosen) + old) - 1
            if at >= 0 and times[at] > old:
                chosen[index : index + 1] = [times.pop(at)]
                if old:
                    bisect.insort(times, old)
        return chosen

    def _subset_sum(self, offered: list[int], window: int, grid: int) -> list[int]:
        """Choose times with the greatest sum within the window, the earlier ones by preference."""
        step = grid * -(-window // (grid * _MOST_SUMS))
        top = window // step
        mask = (2 << top) - 1
        sums = [1]  # Bit n of sums[i] says that some of the first i times add up to n steps.
        for time in offered:
            steps = -(-time // step)
            sums.append((sums[-1] | (sums[-1] << steps)) & mask)
            if sums[-1] >> top:
                break
        rest, chosen = sums[-1].bit_length() - 1, []
        for index in reversed(range(len(sums) - 1)):
            if not (sums[index] >> rest) & 1:
                chosen.append(offered[index])
                rest -= -(-offered[index] // step)
        self.effort.charge(Charge.SUBSET_SUM, len(offered) + len(sums) * (1 + top / 4000))
        return chosen

    def _update(self, shape: int, change: int) -> None:
        """Bring the shape's figures up to date, after its total time changed by so much."""
        times = self.times[shape]
        self.counts[shape] = len(times)
        if times:
            self.total[shape] += change
            self.shortest[shape], self.longest[shape] = times[0], times[-1]
        else:
            self.total[shape] = 0
            self.shortest[shape], self.longest[shape] = UNLIMITED, 0
            del self.times[shape]


def _put_back(times: list[int], some: Iterable[int]) -> None:
    for time in some:
        bisect.insort(times, time)


def _remove(times: list[int], some: Iterable[int]) -> None:
    for time in some:
        del times[bisect.bisect_left(times, time)]
