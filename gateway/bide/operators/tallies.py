"""The running figures from which operators are computed."""

import math
from array import array
from collections.abc import Callable, Sequence
from typing import Self

import msgspec

from bide.core.limits import MAX_KEPT_VALUES
from bide.records import Digest

_encode = msgspec.msgpack.Encoder().encode
_VALUE_BYTES = array("d").itemsize


class Tally(msgspec.Struct, array_like=True, gc=False):
    """Running figures over one stream's readings, such as their count and sum.

    Other stream processors call this an accumulator. It takes readings in time order, and merges
    with the tally of the time that follows, so a window need not keep the readings themselves.
    Its fields are its whole state, and they are stored in their order.
    """

    # The source's period.
    tick_ms: int = 0

    def add(self, times_ms: Sequence[int], values: Sequence[float]) -> None:
        """Add a run of one or more readings. How they are split into runs must change nothing."""
        raise NotImplementedError

    def merge(self, later: Self) -> None:
        raise NotImplementedError

    def load(self, digest: Digest) -> bool:
        """Fill an empty tally from a node's summary. Return False if a summary is not enough."""
        return False

    def encode(self) -> bytes:
        return _encode(self)

    def decode(self, encoded: bytes) -> Self:
        """A tally of this kind, from what `encode` gave."""
        return msgspec.msgpack.decode(encoded, type=type(self))


# Makes an empty tally, given the source's period in milliseconds. Usually it is a tally's class.
TallyKind = Callable[[int], Tally]


class Moments(Tally):
    """The count, sum, spread and extremes of the values."""

    count: int = 0
    total: float = 0.0
    # The sum of squared distances from the mean. A plain sum of squares would lose precision.
    spread: float = 0.0
    low: float = math.inf
    high: float = -math.inf

    def add(self, times_ms: Sequence[int], values: Sequence[float]) -> None:
        count, total, spread = self.count, self.total, self.spread
        for value in values:
            if count:
                distance = value - total / count
                spread += distance * distance * count / (count + 1)
            count += 1
            total += value
        self.count, self.total, self.spread = count, total, spread
        self.low = min(self.low, *values)
        self.high = max(self.high, *values)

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

    # As C doubles, which take a quarter of the memory of a list.
    packed: bytearray = bytearray()
    is_whole: bool = True

    @property
    def values(self) -> Sequence[float]:
        return array("d", self.packed)

    def add(self, times_ms: Sequence[int], values: Sequence[float]) -> None:
        room = MAX_KEPT_VALUES - len(self.packed) // _VALUE_BYTES
        self.packed += array("d", values[:room])
        self.is_whole &= len(values) <= room

    def merge(self, later: Self) -> None:
        self.packed += later.packed
        self.is_whole &= later.is_whole


class Bearings(Tally):
    """The sum of unit vectors, for angles in degrees."""

    count: int = 0
    east: float = 0.0
    north: float = 0.0

    def add(self, times_ms: Sequence[int], values: Sequence[float]) -> None:
        self.count += len(values)
        for angle in map(math.radians, values):
            self.east += math.sin(angle)
            self.north += math.cos(angle)

    def merge(self, later: Self) -> None:
        self.count += later.count
        self.east += later.east
        self.north += later.north
