"""The line through a stream's readings: the area under it, its gaps, and how rough it is."""

from typing import Self

from bide.operators.tallies import Tally
from bide.records import Digest, Point


class Trace(Tally):
    """The tally behind time averages and margins.

    A join is the line from one reading to the next. Its gap is its length in ticks, and its step
    is the change in value. A bend is the change in slope from one join to the next. The sums
    match those of bide_node.summary. Areas are in value times milliseconds.
    """

    __slots__ = (
        *("_gap", "_step", "area", "bend_weight", "bends", "first", "gaps", "held_area"),
        *("joins", "last", "steps", "tick_ms", "ticks"),
    )

    def __init__(self, tick_ms: int) -> None:
        self.tick_ms = tick_ms
        self.last: Point | None = None
        self.first: Point = (0, 0.0)
        self.area = self.held_area = 0.0
        self.ticks = self.joins = 0
        self.gaps = self.steps = self.bends = self.bend_weight = 0.0
        # The latest join, from which the next bend is measured. A gap of 0 means there is none.
        self._gap = 0
        self._step = 0.0

    def add(self, time_ms: int, value: float) -> None:
        if self.last is None:
            self.first = self.last = time_ms, value
            return
        last_ms, last = self.last
        length_ms, step = time_ms - last_ms, value - last
        gap = 1 if length_ms <= self.tick_ms else self.ticks_in(length_ms)
        self.area += (last + value) / 2 * length_ms
        self.held_area += last * length_ms
        self.ticks += gap
        self.joins += 1
        if gap > 1:
            self.gaps += gap * gap * gap - gap
        self.steps += step * step
        if earlier := self._gap:
            bend = (self._step * gap - step * earlier) / (earlier + gap)
            self.bends += bend * bend
            self.bend_weight += earlier * gap / (earlier + gap)
        self._gap, self._step = gap, step
        self.last = time_ms, value

    def merge(self, later: Self) -> None:
        if later.last is None:
            return
        self._gap = 0
        self.add(*later.first)
        self.last = later.last
        self.area += later.area
        self.held_area += later.held_area
        self.ticks += later.ticks
        self.joins += later.joins
        self.gaps += later.gaps
        self.steps += later.steps
        self.bends += later.bends
        self.bend_weight += later.bend_weight
        self._gap = 0

    def load(self, digest: Digest) -> bool:
        self.first, self.last = digest.first, digest.last
        self.area, self.held_area = digest.area, digest.held_area
        self.joins = digest.count - 1
        # The source's period may have been shorter when it made the summary.
        self.ticks = max(self.joins, (digest.last[0] - digest.first[0]) // self.tick_ms)
        self.gaps, self.steps = digest.gaps, digest.steps
        self.bends, self.bend_weight = digest.bends, digest.bend_weight
        return True

    def ticks_in(self, length_ms: int) -> int:
        """A length as a number of ticks. It is rounded, so that jitter does not look like loss."""
        ticks = (length_ms + (self.tick_ms - 1) // 2) // self.tick_ms
        return ticks if ticks > 0 else 1
