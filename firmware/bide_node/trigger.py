"""A threshold that acts on a single reading and does not chatter."""

from bide_node.channel import MISSING
from bide_node.limits import MAX_VALUE

NO_PATIENCE = 0


class Latch:
    """A condition with hysteresis, which sets as soon as it is met.

    It clears when the value is well away from the threshold, or after `patience` updates in a row
    that do not meet it.
    """

    def __init__(self, patience: int) -> None:
        self.patience = patience
        self.on = False
        self._misses = 0

    def update(self, met: bool, well_away: bool) -> bool:
        """Say whether the latch has changed."""
        was_on = self.on
        if met:
            self.on = True
            self._misses = 0
        elif was_on:
            if self.patience:
                self._misses += 1
            self.on = not (well_away or 0 < self.patience <= self._misses)
        return self.on != was_on


class Trigger:
    """A latch on one channel, which makes a node send its frame at once when it changes.

    It is met when sign * reading >= level, and well away when sign * reading < release.
    """

    # What a step changes, apart from the latch. It is kept through a deep sleep.
    STATE: "tuple[str, ...]" = ("_is_unsure",)
    # How long it must be met before it sets. See bide_node.sustain.
    hold_ticks = 0

    def __init__(self, channel: int, sign: int, level: int, release: int, patience: int) -> None:
        self.channel = channel
        self.sign = sign
        self.level = level
        self.release = release
        self.latch = Latch(patience)
        self._is_unsure = False

    def start_unsure(self) -> None:
        """The gateway's latch may be on already, so report whichever state shows first."""
        self.latch.on = self._is_unsure = True

    def update(self, reading: int) -> bool:
        """Take one tick's reading or code, and say whether a frame is due."""
        if reading >= MISSING:
            return False
        reading *= self.sign
        is_met = reading >= self.level
        if self.latch.update(is_met, reading < self.release) or (is_met and self._is_unsure):
            self._is_unsure = False
            return True
        return False

    def note_frame(self) -> None:
        """Called whenever a frame is made."""

    def steady(self) -> "tuple[int, int]":
        """The lowest and the highest reading that cannot make a frame due, however often."""
        if self._is_unsure:
            return MAX_VALUE, -MAX_VALUE
        if not self.latch.on:
            return self._between(-MAX_VALUE, self.level - 1)
        return self._between(self.level if self.latch.patience else self.release, MAX_VALUE)

    def steady_ticks(self, ticks: int) -> int:
        """For how many of the next `ticks` that holds."""
        return ticks

    def _between(self, low: int, high: int) -> "tuple[int, int]":
        return (low, high) if self.sign > 0 else (-high, -low)
