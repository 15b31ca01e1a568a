"""The running figures from which operators are computed."""

import math
from array import array
from collections.abc import Callable
from typing import Protocol, Self

from bide.core.limits import MAX_KEPT_VALUES
from bide.core.rows import Points
from bide.records import Digest


class Tally(Protocol):
    """Running figures over one stream's readings, such as their count and sum.

    Other stream processors call this an accumulator. It takes readings in time order, and merges
    with the tally of the time that follows, so a window need not keep the readings themselves.
    """

    __slots__ = ()

    def add(self, time_ms: int, value: float) -> None: ...

    def add_all(self, points: Points) -> None:
        """Add many readings. The figures must be exactly those that `add` would give."""
        for time_ms, value in zip(*points, strict=True):
            self.add(time_ms, value)

    def merge(self, later: Self) -> None: ...

    def load(self, digest: Digest) -> bool:
        """Fill an empty tally from a node's summary. Return False if a summary is not enough."""
        return False


# Makes an empty tally, given the source's period in milliseconds. Usually it is a tally's class.
TallyKind = Callable[[int], Tally]


class Moments(Tally):
    """The count, sum, spread and extremes of the values."""

    __slots__ = ("count", "high", "low", "spread", "total")

    def __init__(self, tick_ms: int = 0) -> None:
        self.count = 0
        self.total = 0.0
        # The sum of squared distances from the mean. A plain sum of squares would lose precision.
        self.spread = 0.0
        self.low = math.inf
        self.high = -math.inf

    def add(self, time_ms: int, value: float) -> None:
        if count := self.count:
            distance = value - self.total / count
            self.spread += distance * distance * count / (count + 1)
        self.count += 1
        self.total += value
        if value < self.low:
            self.low = value
        if value > self.high:
            self.high = value

    def merge(self, later: Self) -> None:
        if self.count and later.count:
            distance = later.total / later.count - self.total / self.count
            weight = self.count * later.count / (self.count + later.count)
            self.spread += distance * distance * weight
        self.count += later.count
        self.total += later.total
        self.spread += later.spread
        self.low = min(self.low, later.low)
        self.high = max(self.high, later.high)

    def load(self, digest: Digest) -> bool:
        self.count, self.total, self.spread = digest.count, digest.total, digest.spread
        self.low, self.high = digest.low, digest.high
        return True


class Values(Tally):
    """Every value, up to a limit. An exact quantile needs them all."""

    def __init__(self, tick_ms: int) -> None:
        self.values = array("d")
        self.is_whole = True

    def add(self, time_ms: int, value: float) -> None:
        if len(self.values) < MAX_KEPT_VALUES:
            self.values.append(value)
        else:
            self.is_whole = False

    def merge(self, later: Self) -> None:
        self.values += later.values
        self.is_whole &= later.is_whole


class Bearings(Tally):
    """The sum of unit vectors, for angles in degrees."""

    def __init__(self, tick_ms: int) -> None:
        self.count = 0
        self.east = self.north = 0.0

    def add(self, time_ms: int, value: float) -> None:
        self.count += 1
        self.east += math.sin(math.radians(value))
        self.north += math.cos(math.radians(value))

    def merge(self, later: Self) -> None:
        self.count += later.count
        self.east += later.east
        self.north += later.north


class Counter(Tally):
    """A meter's first and last values and its drops. A drop is a reset or a wrap to zero."""

    def __init__(self, tick_ms: int) -> None:
        self.first: float | None = None
        self.last = 0.0
        self.drops = 0
        self.dropped_from = 0.0

    def add(self, time_ms: int, value: float) -> None:
        if self.first is None:
            self.first = value
        elif value < self.last:
            self.drops += 1
            self.dropped_from += self.last
        self.last = value

    def merge(self, later: Self) -> None:
        if later.first is not None:
            self.add(0, later.first)
            self.last = later.last
            self.drops += later.drops
            self.dropped_from += later.dropped_from
