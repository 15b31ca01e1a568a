"""Turns whatever a driver gives into a scaled integer, or into the reason why it is unusable."""

from math import isfinite

from bide_node.channel import EXPIRED, FAILED, MISSING, NOT_FINITE, OUT_OF_RANGE, Channel
from bide_node.limits import MAX_VALUE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


class Sensor:
    """A channel, and the function that reads it.

    `read` returns a number, None, or a cached number with its age in milliseconds.
    """

    def __init__(
        self,
        channel: Channel,
        read: "Callable[[], float | tuple[float, int] | None]",
        expiry_ms: "int | None" = None,
    ) -> None:
        self.channel = channel
        self._read = read
        self._expiry_ms = expiry_ms

    def sample(self) -> int:
        try:
            value = self._read()
            if isinstance(value, tuple):
                value, age_ms = value
                if self._expiry_ms is not None and age_ms > self._expiry_ms:
                    return EXPIRED
            if value is None:
                return MISSING
            if not isfinite(value):
                return NOT_FINITE
            scaled = value * self.channel.scale
            return round(scaled) if abs(scaled) <= MAX_VALUE else OUT_OF_RANGE
        except Exception:  # Drivers raise what they like; a loose wire must not stop the node.
            return FAILED
