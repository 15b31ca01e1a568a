"""Turns whatever a driver gives into a scaled integer, or into the reason why it is unusable."""

from math import isfinite

from bide_node.channel import EXPIRED, FAILED, MISSING, NOT_FINITE, OUT_OF_RANGE, Channel
from bide_node.limits import MAX_VALUE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, MutableSequence


class Sensor:
    """A channel, and the function that reads it.

    `read` returns a number, None, or a cached number with its age in milliseconds. A driver may
    also set the attributes below.
    """

    # Before a reading, these two are called in turn. Each says how many milliseconds it needs.
    power_up: "Callable[[], int] | None" = None
    start: "Callable[[], int] | None" = None
    power_down: "Callable[[], None] | None" = None
    # These are called before and after each sleep. True asks for the coming reading at once.
    arm: "Callable[[], bool | None] | None" = None
    woke: "Callable[[], bool | None] | None" = None
    # Bytes that are kept through a deep sleep. Their number must not change.
    state: "bytearray | None" = None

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


def call_all(sensors: "list[Sensor]", hook: str, failed: "list[Sensor]") -> int:
    """Call a hook of each sensor that has it, and give the greatest answer."""
    most = 0
    for sensor in sensors:
        if function := getattr(sensor, hook):
            try:
                most = max(most, function() or 0)
            except Exception:
                failed.append(sensor)
    return most


def read_all(
    sensors: "list[Sensor]", readings: "MutableSequence[int]", wait: "Callable[[int], object]"
) -> None:
    """Take one tick's readings. The sensors warm up together, and then convert together.

    `wait` passes some milliseconds, and feeds the watchdog even if that is 0.
    """
    failed: list[Sensor] = []
    wait(call_all(sensors, "power_up", failed))
    wait(call_all(sensors, "start", failed))
    for index, sensor in enumerate(sensors):
        readings[index] = FAILED if sensor in failed else sensor.sample()
        wait(0)
    call_all(sensors, "power_down", failed)
