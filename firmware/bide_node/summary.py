"""One channel's readings in constant space. Neighbouring summaries merge."""

from array import array

from bide_node.channel import FAILED, MISSING, REASONS
from bide_node.limits import MAX_VALUE, const

# The indexes of the sums. A reading x comes k ticks after the one before, and differs from it by d.
TOTAL = 0  # x
SQUARES = 1  # x**2
AREA = 2  # (x + previous x) * k: twice the area under straight lines
HELD = 3  # previous x * k
GAPS = 4  # k**3 - k
STEPS = 5  # d**2
BENDS = 6  # (BEND_SCALE * a reading's distance to the line through its neighbours)**2
BEND_WEIGHT = 7  # BEND_SCALE * a * b / (a + b), for neighbours a and b ticks away
SUMS = 8
BEND_SCALE = 16

_LIMB_BITS = const(14)
_LIMB_MASK = const((1 << _LIMB_BITS) - 1)
_LIMBS = const(6)
# The counts of rejected readings follow the sums' limbs.
_REJECTED = SUMS * _LIMBS


class Summary:
    """The count, extremes, ends and sums of a channel's readings. Tick 0 is the frame's first."""

    def __init__(self) -> None:
        self.count = 0
        self.rejected = [0] * len(REASONS)
        self.low = self.high = 0
        self.first_tick = self.first = self.last_tick = self.last = 0
        self.sums = [0] * SUMS

    def shift(self, by: int) -> None:
        """Become the summary of the same readings, each raised by `by`."""
        if not self.count:
            return
        sums, span = self.sums, self.last_tick - self.first_tick
        sums[SQUARES] += (2 * sums[TOTAL] + self.count * by) * by
        sums[TOTAL] += self.count * by
        sums[AREA] += 2 * span * by
        sums[HELD] += span * by
        self.low += by
        self.high += by
        self.first += by
        self.last += by

    def merge(self, later: "Summary", offset_ticks: int) -> "Summary":
        """Add a summary that starts `offset_ticks` later. Only the bends at the join are lost."""
        for reason in range(len(REASONS)):
            self.rejected[reason] += later.rejected[reason]
        if not later.count:
            return self
        sums = self.sums
        if self.count:
            gap = later.first_tick + offset_ticks - self.last_tick
            sums[AREA] += (self.last + later.first) * gap
            sums[HELD] += self.last * gap
            sums[GAPS] += gap**3 - gap
            sums[STEPS] += (later.first - self.last) ** 2
            self.low, self.high = min(self.low, later.low), max(self.high, later.high)
        else:
            self.first_tick, self.first = later.first_tick + offset_ticks, later.first
            self.low, self.high = later.low, later.high
        for index in range(SUMS):
            sums[index] += later.sums[index]
        self.count += later.count
        self.last_tick, self.last = later.last_tick + offset_ticks, later.last
        return self


class Summariser:
    """Builds a Summary without allocating: values are made positive, and sums kept in limbs."""

    def __init__(self) -> None:
        self._limbs = array("H", bytes(2 * (_REJECTED + len(REASONS))))
        self._summary = Summary()
        self._gap = self._step = 0

    def add(self, tick: int, reading: int) -> None:
        summary = self._summary
        if reading >= MISSING:
            if reading >= FAILED:
                self._limbs[_REJECTED + reading - FAILED] += 1
            return
        value = reading + MAX_VALUE
        self._add(TOTAL, value, 1)
        self._add(SQUARES, value, value)
        if summary.count:
            self._join(tick - summary.last_tick, value)
            summary.low = min(summary.low, value)
            summary.high = max(summary.high, value)
        else:
            summary.first_tick = tick
            summary.first = summary.low = summary.high = value
        summary.count += 1
        summary.last_tick = tick
        summary.last = value

    def take(self) -> Summary:
        """Hand over the summary, and start the next."""
        summary, self._summary = self._summary, Summary()
        self._gap = self._step = 0
        limbs = self._limbs
        for at in range(len(limbs)):
            if limb := limbs[at]:
                limbs[at] = 0
                if at < _REJECTED:
                    summary.sums[at // _LIMBS] += limb << at % _LIMBS * _LIMB_BITS
                else:
                    summary.rejected[at - _REJECTED] = limb
        summary.shift(-MAX_VALUE)
        return summary

    def _join(self, gap: int, value: int) -> None:
        previous = self._summary.last
        step = value - previous
        self._add(AREA, previous + value, gap)
        self._add(HELD, previous, gap)
        self._add(GAPS, gap * gap - 1, gap)
        self._add(STEPS, abs(step), abs(step))
        if self._summary.count > 1:
            span = self._gap + gap
            rise = BEND_SCALE * (self._step + step)
            on_line = rise // span * self._gap + (rise % span * self._gap + (span >> 1)) // span
            bend = abs(BEND_SCALE * self._step - on_line)
            self._add(BENDS, bend, bend)
            self._add(BEND_WEIGHT, (BEND_SCALE * self._gap * gap + (span >> 1)) // span, 1)
        self._gap = gap
        self._step = step

    def _add(self, index: int, left: int, right: int) -> None:
        """Add left * right, both from 0 to under 2**28, to one of the sums."""
        left_low, left_high = left & _LIMB_MASK, left >> _LIMB_BITS
        right_low, right_high = right & _LIMB_MASK, right >> _LIMB_BITS
        carry = left_low * right_low
        second = left_low * right_high + left_high * right_low
        third = left_high * right_high
        limbs, at = self._limbs, index * _LIMBS
        while carry or second or third:
            carry += limbs[at]
            limbs[at] = carry & _LIMB_MASK
            carry = (carry >> _LIMB_BITS) + second
            second, third = third, 0
            at += 1
