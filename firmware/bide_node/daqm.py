"""DAQM, the stopping rule that weighs freshness and delay. bide_node.stopping has the notation."""

from array import array

from bide_node.distribution import FRACTION_BITS, ONE, times, weights
from bide_node.limits import MAX_TARGET

_SATURATED = 1 << 29


class Daqm:
    """Maximise a**t * Z - c * t: stop when one more tick is not expected to raise it."""

    def __init__(
        self, streams: int, beta: int, target: int, binomial: bool, aging: int, cost: int
    ) -> None:
        self._target = target
        self._aging = aging
        # Counts get as many fraction bits as the target leaves room for.
        shift = 0
        while target << shift + 1 <= MAX_TARGET:
            shift += 1
        self._shift = shift
        self._cost = (cost * streams * beta << shift) >> 2 * FRACTION_BITS
        self._least, table = weights(streams, beta, binomial)
        total = sum(table)
        self._fits = array("i")  # P(Y <= g)
        self._gains = array("i")  # E[Y; Y <= g]
        fits = gain = 0
        for count in range(self._least, min(self._least + len(table), target + 1)):
            fits += table[count - self._least]
            gain += table[count - self._least] * count
            self._fits.append((fits << FRACTION_BITS) // total)
            self._gains.append((gain << shift) // total)

    def stops(self, usable: int, ticks: int, aged: int) -> bool:
        """Decide after `ticks` ticks, where `aged` is a**ticks."""
        return usable >= self._target or (usable > 0 and self.pays_to_stop(usable, ticks, aged))

    def least_to_stop(self, usable: int, ticks: int, aged: int, more_ticks: int) -> int:
        """A count below which one stream cannot stop in the next `more_ticks` ticks.

        Stopping pays soonest at the first of those ticks, and at one of the two extremes of age.
        """
        oldest = aged
        for _ in range(more_ticks):
            oldest = times(oldest, self._aging)
        for count in range(usable, usable + more_ticks + 1):
            if self.stops(count, ticks + 1, aged) or self.stops(count, ticks + 1, oldest):
                return count
        return self._target

    def pays_to_stop(self, usable: int, ticks: int, aged: int) -> bool:
        """Compare stopping now with one more tick.

        Use `stops`, which also stops at the target. This alone would wait for an overshoot once
        the cost exceeds the gain.
        """
        row = min(self._target - usable - self._least, len(self._fits) - 1)
        fits = self._fits[row] if row >= 0 else 0
        gain = self._gains[row] if row >= 0 else 0
        held = usable << self._shift
        rise = times(times(held, fits) + gain, self._aging) - held
        if not self._cost:
            # a**t cancels, so its underflow in a long window does no harm.
            return rise <= 0
        rise = times(rise, aged) if rise >= 0 else -times(-rise, aged)
        # An overshoot pays 0, which also wipes out the cost run up so far.
        forgiven = times(self._cost, ONE - fits)
        forgiven = _SATURATED if forgiven > _SATURATED // ticks else forgiven * ticks
        return rise <= times(self._cost, fits) - forgiven
