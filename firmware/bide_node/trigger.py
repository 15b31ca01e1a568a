"""A threshold that acts on a single reading and does not chatter."""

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

    def __init__(self, channel: int, sign: int, level: int, release: int, patience: int) -> None:
        self.channel = channel
        self.sign = sign
        self.level = level
        self.release = release
        self.latch = Latch(patience)

    def update(self, reading: int) -> bool:
        reading *= self.sign
        return self.latch.update(reading >= self.level, reading < self.release)

    def steady(self) -> "tuple[int, int]":
        """The lowest and the highest reading that cannot change the latch, however often."""
        if not self.latch.on:
            low, high = -MAX_VALUE, self.level - 1
        else:
            low, high = self.level if self.latch.patience else self.release, MAX_VALUE
        return (low, high) if self.sign > 0 else (-high, -low)
