"""Whether delays settle, judged from simulated runs alone."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from math import inf, nan
from statistics import fmean
from typing import NamedTuple

import numpy as np

from bide_tools.reproduce.progressive.simulation import Setup, simulate

SEEDS = range(5)
# Seconds of delay gained each second. An overload smaller than about this is not seen.
MAX_STABLE_GROWTH = 0.005
# One run settles the question when its growth is this many times more, or less, than that.
_CLEAR_FACTOR = 5


class Delays(NamedTuple):
    # Of the frames that reached the last level, which is what the paper measures.
    full_seconds: float
    all_seconds: float
    growth: float


def measure(setup: Setup) -> Delays:
    """The mean of several runs, each with its own phases and requests; or one clear overload."""
    first = _run(setup, SEEDS[0])
    if first.growth > MAX_STABLE_GROWTH * _CLEAR_FACTOR:
        return first
    return Delays(*map(fmean, zip(*(_run(setup, seed) for seed in SEEDS), strict=True)))


def is_stable(setup: Setup) -> bool:
    is_clear = _run(setup, SEEDS[0]).growth < MAX_STABLE_GROWTH / _CLEAR_FACTOR
    return is_clear or measure(setup).growth <= MAX_STABLE_GROWTH


def most_stable_streams(setup: Setup) -> int:
    return _first(lambda count: not is_stable(replace(setup, streams=count))) - 1


def shortest_stable_interval_ms(setup: Setup) -> int:
    """The search starts at the setup's own interval, which must be stable."""

    def is_too_short(ms: int) -> bool:
        return not is_stable(replace(setup, interval_seconds=ms / 1000))

    longest_ms = round(setup.interval_seconds * 1000)
    return longest_ms + 1 - _first(lambda cut_ms: is_too_short(max(1, longest_ms - cut_ms)))


def _first(holds: Callable[[int], bool]) -> int:
    """Find the least number from 1 up for which this holds. It must hold for all larger ones."""
    high = 1
    while not holds(high):
        high *= 2
    return bisect_left(range(high), True, high // 2 + 1, key=holds)


@cache
def _run(setup: Setup, seed: int) -> Delays:
    finished = simulate(setup, seed)
    if len({each.captured for each in finished}) < 2:
        return Delays(nan, nan, inf)
    delays = [each.delay for each in finished]
    full = [each.delay for each in finished if each.level == setup.levels]
    growth = float(np.polyfit([each.captured for each in finished], delays, 1)[0])
    return Delays(fmean(full) if full else nan, fmean(delays), growth)
