"""The trials that are not placed yet, and how to choose some that fill a stretch of time."""

import bisect
import random
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from packer._planning.effort import Effort
from packer._planning.problem import UNLIMITED, TrialGroups, TrialSize

_CANDIDATES = 40
_BITS = 1 << 15


@dataclass(frozen=True)
class LaneSettings:
    noise: float = 0
    """How far a choice may stray from "longest first"."""
    patience: int = 3
    """Tries at filling a lane exactly, by exchanges with earlier lanes."""
    spread: bool = True
    """A long lane takes a cross-section of the times, so that each lane ends on short trials."""


class UnplacedTrials:
    def __init__(
        self,
        groups: TrialGroups,
        items: Iterable[TrialSize],
        lane_settings: LaneSettings,
        rng: random.Random,
        effort: Effort,
    ) -> None:
        self.groups, self.lane_settings, self.rng, self.effort = groups, lane_settings, rng, effort
        self.times: dict[int, list[int]] = {}
        for shape, time in sorted(items):
            self.times.setdefault(shape, []).append(time)
        size = len(groups.shapes)
        self.total, self.counts = np.zeros(size), np.zeros(size, dtype=np.int64)
        self.shortest, self.longest = np.full(size, UNLIMITED), np.zeros(size, dtype=np.int64)
        self._given: dict[int, list[list[int]]] = {}
        for shape in list(self.times):
            self._update(shape, sum(self.times[shape]))
        effort.spend(20 + 0.5 * self.counts.sum() + 2 * len(self.times))

    @property
    def items(self) -> list[TrialSize]:
        return [(shape, time) for shape, times in self.times.items() for time in times]

    def one(self, shape: int, window: int) -> list[int]:
        """The longest trial that fits the window."""
        times = self.times[shape]
        index = bisect.bisect_right(times, window) - 1
        if self.lane_settings.noise:
            index -= int((index + 1) * min(1, self.lane_settings.noise) * self.rng.random() ** 2)
        time = times.pop(index)
        self._update(shape, -time)
        return [time]

    def lane(self, shape: int, window: int) -> list[int]:
        """Trials that fill the window as well as may be, one after another.

        A later call may change the list's contents, but never its sum.
        """
        if self.shortest[shape] > window:
            return []
        times = self.times[shape]
        if self.total[shape] <= window:
            taken = times[:]
            times.clear()
        else:
            taken = self._bulk(times, window, float(self.total[shape]))
            taken += self._ending(shape, window - sum(taken), not taken)
            self._given.setdefault(shape, []).append(taken)
        self._update(shape, -sum(taken))
        self.effort.spend(8 + 0.2 * len(taken))
        return taken

    def _bulk(self, times: list[int], window: int, total: float) -> list[int]:
        taken = []
        stride = total / window if self.lane_settings.spread else 1
        at = len(times) - 1.0
        while at >= 0 and window > 3.5 * times[int(at)]:
            taken.append(times.pop(int(at)))
            window -= taken[-1]
            at -= stride
        self.effort.spend(len(taken) * 0.7)
        return taken

    def _ending(self, shape: int, window: int, alone: bool) -> list[int]:
        times, grid = self.times[shape], self.groups.grids[shape]
        enough = window - max(grid - 1, window // 4000)
        best = self._subset(times, window, grid, lead=alone)
        earlier = self._given.get(shape)
        for _ in range(
            self.lane_settings.patience if earlier and self.groups.longest[shape] > grid else 0
        ):
            if sum(best) >= enough or not earlier:
                break
            # Refill an earlier lane to the same length with other trials, and try again.
            _put(times, best)
            lane = self.rng.choice(earlier)
            self.rng.shuffle(lane)
            old = lane[-5:]
            _put(times, old)
            new = self._subset(times, sum(old), grid, noise=3)
            if sum(new) == sum(old):
                lane[-5:] = new
            else:
                _put(times, new)
                _remove(times, old)
            best = self._subset(times, window, grid, noise=0.3)
        return best

    def _subset(
        self, times: list[int], window: int, grid: int, *, lead: bool = False, noise: float = 0
    ) -> list[int]:
        """Removes and returns a subset-sum's answer. It prefers long trials, the awkward ones."""
        end = bisect.bisect_right(times, window)
        if not end:
            return []
        if times[0] == times[end - 1]:
            return [times.pop(0) for _ in range(min(end, window // times[0]))]
        noise = noise or self.lane_settings.noise
        if lead and not noise:
            first = times.pop(end - 1)
            return [first, *self._subset(times, window - first, grid)]
        stride = max(1, end / _CANDIDATES)
        offset = self.rng.random() * (stride - 1)
        offered = [times[end - 1 - int(offset + n * stride)] for n in range(min(end, _CANDIDATES))]
        if noise:
            offered.sort(key=lambda time: -time * (1 + noise * self.rng.random()))
        step = grid * -(-window // (grid * _BITS))
        top = window // step
        mask, sums = (2 << top) - 1, [1]
        for time in offered:
            sums.append((sums[-1] | sums[-1] << -(-time // step)) & mask)
            if sums[-1] >> top:
                break
        rest, chosen = sums[-1].bit_length() - 1, []
        for index in range(len(sums) - 2, -1, -1):
            if not sums[index] >> rest & 1:
                chosen.append(offered[index])
                rest -= -(-offered[index] // step)
        _remove(times, chosen)
        # What the sample or the rounding missed: lengthen one trial, or add one.
        for index, old in enumerate([*chosen, 0]):
            at = bisect.bisect_right(times, window - sum(chosen) + old) - 1
            if at >= 0 and times[at] > old:
                chosen[index : index + 1] = [times.pop(at)]
                _put(times, [old] if old else [])
        self.effort.spend(14 + len(offered) * 0.45 + len(sums) * (0.45 + top / 9000))
        return chosen

    def _update(self, shape: int, change: int) -> None:
        times = self.times[shape]
        self.counts[shape] = len(times)
        self.total[shape] = self.total[shape] + change if times else 0
        self.shortest[shape], self.longest[shape] = (
            (times[0], times[-1]) if times else (UNLIMITED, 0)
        )
        if not times:
            del self.times[shape]


def _put(times: list[int], some: Iterable[int]) -> None:
    for time in some:
        bisect.insort(times, time)


def _remove(times: list[int], some: Iterable[int]) -> None:
    for time in some:
        del times[bisect.bisect_left(times, time)]
