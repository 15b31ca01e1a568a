"""Reads a channel as rarely as the allowed error of a window's TIME_AVG permits.

It uses the same model as the gateway's margin of error. If a random walk moves s in a tick, then n
evenly spaced readings in a window of W ticks leave an error of s * sqrt(W / 12) / n. So each change
between two readings gives a demand: the n that would keep 95% of errors within the bound, if the
signal went on changing at that rate.
"""

from bide_node.limits import const

# Demands, and the share of steps that turn back, have this many binary places.
_PLACES = const(14)
_HALF = const(1 << 13)
# The usual demand is averaged over this many windows, as the margin's usual roughness is.
_USUAL_WINDOWS = const(10)
_TURN_STEPS = const(64)
# Take at least two readings a window, so that one failure does not leave the window empty.
_LEAST_DEMAND = const(2 << 14)


class Pacer:
    """Chooses the gap to one channel's next reading.

    `bound` is the allowed error, in sixteenths of the channel's scaled unit, from 1 to 2**26.
    """

    def __init__(self, bound: int, window_ticks: int) -> None:
        self.bound = bound
        self.window_ticks = window_ticks
        self.last = self.steps = self.direction = 0
        self.recent = self.usual = 0
        self.turns = _HALF
        self.gap = 1

    def after(self, reading: int, ticks: int, left: int) -> int:
        """Take a usable reading, and say in how many ticks to read next: half a window at most.

        `ticks` have passed since the last usable one (0 for the first), and `left` more belong
        to this window.
        """
        if ticks:
            self._learn(reading - self.last, ticks)
        self.last = reading
        # The last value is held to the window's end, so aim to read a third of a gap before then.
        tail = self.gap // 3
        ahead = left - tail
        if ahead <= tail:
            ahead += self.window_ticks
        readings = (ahead + self.gap - 1) // self.gap
        return (ahead + readings // 2) // readings

    def _learn(self, step: int, ticks: int) -> None:
        window = self.window_ticks
        demand = min(self._in_bounds(abs(step)) * _root((window << 8) // ticks), window << 15)
        self.steps = min(self.steps + 1, _USUAL_WINDOWS * window)
        self.recent += (demand - self.recent) // min(self.steps, 2)
        memory = _USUAL_WINDOWS * window // min(ticks, window)
        self.usual += (self.recent - self.usual) // min(self.steps, memory)
        if step:
            direction = 1 if step > 0 else -1
            turned = 2 * _HALF if direction == -self.direction else 0
            self.turns += (turned - self.turns) // _TURN_STEPS
            self.direction = direction
        demand = max(((self.recent + self.usual) >> 9) * self._caution(), _LEAST_DEMAND)
        # A few calm steps prove little, so the gap at most doubles.
        self.gap = max(1, min((window << _PLACES) // demand, 2 * self.gap))

    def _in_bounds(self, size: int) -> int:
        """A step as a multiple of the bound, with 10 binary places, up to 256."""
        if size < 1 << 16:
            return min((size << 14) // self.bound, 1 << 18)
        return min((size << 4) // max(1, self.bound >> 10), 1 << 18)

    def _caution(self) -> int:
        """A factor for the demand, in 256ths, from how often the signal changes direction.

        A random walk turns at half of its steps. Its factor is 181: 1.96 / sqrt(12), times 1.25 to
        get from the mean step to the deviation. A trend never turns, and needs fewer readings.
        White noise turns at two thirds, and has sqrt(6) times the error of a walk with its steps.
        """
        beyond = (self.turns - _HALF) >> 6
        return min(181 + (6 * beyond if beyond > 0 else beyond // 2), 443)


def _root(number: int) -> int:
    """The square root of a number below 2**22, rounded down."""
    root, bit = 0, 1 << 10
    while bit:
        if (root + bit) * (root + bit) <= number:
            root += bit
        bit >>= 1
    return root
