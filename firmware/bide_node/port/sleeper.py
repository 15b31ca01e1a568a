"""Sleep, and the quick wake-up from deep sleep, which reads the sensors without the agent.

A quick wake-up appends its readings to the RTC's memory and sleeps again, for as long as the
lookout says that they can wait. The next full wake-up steps the agent through them, so the frames
are those of a node that never slept. Every byte of this module is loaded at each wake-up.

The RTC's memory holds a checksum, the header, the lookout, the drivers' states, the node's own
snapshot, and then the waiting readings. Only the firmware that wrote it ever reads it.
"""

import time
from array import array
from binascii import crc32
from struct import pack, unpack_from

import machine

from bide_node.limits import RTC_BYTES, const
from bide_node.lookout import NUMBERS_A_CHANNEL, can_wait
from bide_node.port.sensor import call_all, read_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from bide_node.port.sensor import Sensor

# When to wake, the time from one reading to the next, and the snapshot's length.
_HEADER = "<qqH"
_HEADER_BYTES = const(18)
_CHECKSUM_BYTES = const(4)
_NUMBER_BYTES = const(4)
_MAX_LIGHT_SLEEP_MS = const(30_000)
# A shorter deep sleep would save less than the boot after it costs.
LEAST_DEEP_MS = const(500)


def rtc_ms() -> int:
    """Read the clock that runs on through a deep sleep."""
    return time.time_ns() // 1_000_000


class Sleeper:
    """Puts the board to sleep, and holds what the RTC's memory keeps through a deep sleep."""

    def __init__(
        self, settings: "dict[str, Any]", sensors: "list[Sensor]", feed: "Callable[[], None]"
    ) -> None:
        self._sensors = sensors
        self._feed = feed
        self._every_ms: int = settings["every_ms"]
        self._longest_nap_ms: int = settings.get("watchdog_ms", 0) // 2 or _MAX_LIGHT_SLEEP_MS
        self._states = [sensor.state for sensor in sensors if sensor.state]
        # Whether a sensor has asked for the coming reading at once.
        self.is_prompted = False
        # The snapshot is empty unless the board has woken from a deep sleep.
        self.snapshot = self.readings = b""

    def nap(self, length_ms: int, or_prompted: bool = False) -> None:
        """Sleep lightly, and feed the watchdog."""
        self._feed()
        end = time.ticks_add(time.ticks_ms(), length_ms)
        while length_ms > 0:
            if self._tell("arm") and or_prompted:
                return
            machine.lightsleep(min(length_ms, self._longest_nap_ms))
            self._feed()
            self._tell("woke")
            length_ms = time.ticks_diff(end, time.ticks_ms())

    def spare_readings(self, snapshot: bytearray) -> int:
        """For how many ticks' readings the memory has room. It is negative if nothing fits."""
        channels = len(self._sensors)
        used = _CHECKSUM_BYTES + _HEADER_BYTES + len(snapshot) + sum(map(len, self._states))
        return (RTC_BYTES - used - _lookout_bytes(channels)) // (_NUMBER_BYTES * channels)

    def sleep_deeply(self, due_ms: int, stride_ms: int, lookout: "array[int]") -> None:
        """Wake at `due_ms`, to read unless `stride_ms` is 0. It returns if that is too soon."""
        if not self._tell("arm") and (length_ms := due_ms - rtc_ms()) > LEAST_DEEP_MS:
            header = pack(_HEADER, due_ms, stride_ms, len(self.snapshot))
            body = header + bytes(lookout)
            for part in self._states + [self.snapshot, self.readings]:
                body += part
            machine.RTC().memory(pack("<I", crc32(body)) + body)
            machine.deepsleep(length_ms)

    def wake_quickly(self) -> None:
        """Load the memory, and take the reading that is due. Return only if the agent is needed."""
        # After any other reset, what the memory holds is stale.
        memory = machine.RTC().memory() if machine.reset_cause() == machine.DEEPSLEEP_RESET else b""
        body, sensors = memory[_CHECKSUM_BYTES:], self._sensors
        if pack("<I", crc32(body)) != memory[:_CHECKSUM_BYTES] or not body:
            return
        due_ms, stride_ms, length = unpack_from(_HEADER, body)
        at = _HEADER_BYTES + _lookout_bytes(len(sensors))
        lookout = array("i", body[_HEADER_BYTES:at])
        for state in self._states:
            state[:] = body[at : at + len(state)]
            at += len(state)
        self.snapshot, self.readings = body[at : at + length], body[at + length :]
        self._tell("woke")
        if (early_ms := due_ms - rtc_ms()) > LEAST_DEEP_MS:
            # A pin woke the board.
            self.sleep_deeply(due_ms, stride_ms, lookout)
        elif stride_ms and early_ms > -self._every_ms:
            self.nap(early_ms)
            readings = array("i", [0] * len(sensors))
            read_all(sensors, readings, self.nap)
            self.is_prompted = False
            self.readings += bytes(readings)
            if can_wait(lookout, [sensor.channel for sensor in sensors], readings):
                self.sleep_deeply(due_ms + stride_ms, stride_ms, lookout)

    def _tell(self, hook: str) -> bool:
        if call_all(self._sensors, hook, []):
            self.is_prompted = True
        return self.is_prompted


def _lookout_bytes(channels: int) -> int:
    return _NUMBER_BYTES * (1 + NUMBERS_A_CHANNEL * channels)
