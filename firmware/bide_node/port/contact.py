"""A contact between a pin and ground, which is watched both awake and asleep.

Awake, a timer reads the pin, and a level counts once it has been read twice in a row. An interrupt
would be no better, and on a C3 it cannot share a pin with the wake-up from light sleep. Asleep, the
pin wakes the board when it leaves its last level.
"""

import time

from bide_node.limits import const
from bide_node.port.sensor import Sensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from bide_node.channel import Channel

# The first byte of a contact's state is one of these, or 0 before the pin is first read.
CLOSED = const(1)
OPEN = const(2)

_POLL_MS = const(10)
_BOUNCE_MS = const(20)
# Values of machine.wake_reason(). MicroPython has no name for the last.
_BY_EXT0 = const(2)
_BY_GPIO = const(7)

_watched: "list[Contact]" = []


class Contact:
    """Keeps a contact's level in `state[0]`, and calls `on_change` when that changes.

    `wake_source` is 1 or 2 on a sleeping node: an ESP32 has two sources that each take a level.
    """

    def __init__(
        self, pin: int, wake_source: int, state: bytearray, on_change: "Callable[[], None]"
    ) -> None:
        from machine import Pin, Timer

        self._pin: Any = Pin(pin, Pin.IN)
        self._wake_source = wake_source
        self._state = state
        self._on_change = on_change
        # Until the first reading or wake-up, `state` may not have been restored.
        self._is_polled = False
        self._last_polled = 0
        if not _watched:
            try:
                timer = Timer(0)
            except ValueError:  # A Pico W has only virtual timers.
                timer = Timer(-1)
            timer.init(period=_POLL_MS, callback=_poll_all)
        _watched.append(self)

    def sensor(
        self, channel: "Channel", read: "Callable[[], float]", is_urgent: "Callable[[], bool]"
    ) -> Sensor:
        """Make the sensor. `is_urgent` says whether it should be read before its tick."""

        def settled_read() -> float:
            self._settle()
            return read()

        def arm() -> bool:
            self._arm()
            return is_urgent()

        def woke() -> bool:
            self._woke()
            return is_urgent()

        sensor = Sensor(channel, settled_read)
        sensor.state, sensor.arm, sensor.woke = self._state, arm, woke
        return sensor

    def poll(self) -> None:
        level = self._level()
        if self._is_polled and level == self._last_polled:
            self._set(level)
        self._last_polled = level

    def _arm(self) -> None:
        import esp32

        self._settle()
        self._is_polled = False
        board: Any = esp32
        wakes_when_high = self._state[0] == CLOSED
        if not hasattr(board, "wake_on_ext0"):
            board.wake_on_gpio((self._pin,), wakes_when_high)
        elif self._wake_source == 1:
            board.wake_on_ext0(self._pin, wakes_when_high)
        else:
            board.wake_on_ext1((self._pin,), wakes_when_high)

    def _woke(self) -> None:
        import machine

        # A wake-up source takes the pin over until it is made an input again.
        self._pin.init(self._pin.IN)
        if machine.wake_reason() in (_BY_EXT0 + self._wake_source - 1, _BY_GPIO):
            # A pulse may be over by the time that the board has booted, but it did happen.
            self._set(CLOSED + OPEN - self._state[0])
            time.sleep_ms(_BOUNCE_MS)
        self._settle()

    def _settle(self) -> None:
        if self._level() != self._state[0]:
            time.sleep_ms(_BOUNCE_MS)
            self._set(self._level())
        self._is_polled = True

    def _level(self) -> int:
        return OPEN if self._pin() else CLOSED

    def _set(self, level: int) -> None:
        before, self._state[0] = self._state[0], level
        if before and before != level:
            self._on_change()


def _poll_all(_: object) -> None:
    for contact in _watched:
        contact.poll()
