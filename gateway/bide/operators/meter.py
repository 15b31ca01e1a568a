"""How far a meter has risen, through its resets, its dips and its false zeros."""

from collections.abc import Sequence
from typing import Self

from bide.operators.pane import Pane
from bide.operators.tallies import Tally

# A fall of up to this share of the count is a correction, and not a reset. Home Assistant's
# statistics draw the line at the same place.
_LARGEST_DIP = 0.1
# A count this small can be back where it was after one step, as a rain gauge's is after one tip.
# So its zero is believed, which costs at most this much if it was a mistake.
_SMALL_COUNT = 1


class Meter(Tally):
    """A meter's first and last counts, and its resets.

    A zero is passed over, because many devices send one while they start. The next count shows
    whether it was a reset. What a zero at the very start means depends on the count before it,
    so that is only noted.
    """

    starts_at_zero: bool = False
    # The first count that is not zero.
    first: float | None = None
    last: float = 0.0
    resets: int = 0
    # The sum of the counts from which it was reset.
    reset_from: float = 0.0

    def add(self, times_ms: Sequence[int], values: Sequence[float]) -> None:
        for value in values:
            self.step_to(value)

    def step_to(self, value: float) -> None:
        if self.first is None:
            self.starts_at_zero |= value == 0
            self.first, self.last = value or None, value
        elif value or self.last <= _SMALL_COUNT:
            if value < self.last - _LARGEST_DIP * abs(self.last):
                self.resets += 1
                self.reset_from += self.last
            self.last = value

    def merge(self, later: Self) -> None:
        if later.starts_at_zero:
            self.step_to(0.0)
        if later.first is not None:
            self.step_to(later.first)
            self.last = later.last
            self.resets += later.resets
            self.reset_from += later.reset_from


def count_after(pane: Pane) -> float | None:
    """The meter's count at the end of this pane."""
    return _since_the_count_before(pane).last if pane.last else pane.carry.count


def increase(pane: Pane, wrap: float | None) -> float | None:
    """Dips count as falls, so that the increases of all windows add up to the meter's own."""
    if pane.last is None:
        return None
    meter = _since_the_count_before(pane)
    start = 0.0 if meter.starts_at_zero or meter.first is None else meter.first
    if wrap is None:
        return meter.last - start + meter.reset_from
    # Just below the wrap a zero is to be expected, so it counts without waiting for what follows.
    near_the_wrap = wrap - _LARGEST_DIP * wrap
    if pane.before and pane.before[1] == 0 and start >= near_the_wrap:
        start = wrap
    end = wrap if pane.last[1] == 0 and meter.last >= near_the_wrap else meter.last
    return end - start + meter.resets * wrap


def _since_the_count_before(pane: Pane) -> Meter:
    meter = Meter()
    if pane.carry.count is not None:
        meter.step_to(pane.carry.count)
    meter.merge(pane[Meter])
    return meter
