"""The system's clock, watched for steps. A Pi has no battery clock, and NTP may move it by days."""

import time

_LEAST_STEP_MS = 2000


class WallClock:
    """An *instant* is a reading of the monotonic clock. `time_of` converts it to Unix time."""

    def __init__(self) -> None:
        self._offset_ms = self._measure_offset()
        self._latest_ms = 0

    @staticmethod
    def instant_ms() -> int:
        return time.monotonic_ns() // 1_000_000

    def time_ms(self) -> int:
        """The time now. It is never before a time already given, unless the clock has stepped."""
        return max(self.time_of(self.instant_ms()), self._latest_ms)

    def time_of(self, instant_ms: int) -> int:
        time_ms = instant_ms + self._offset_ms
        self._latest_ms = max(self._latest_ms, time_ms)
        return time_ms

    def follow(self) -> int:
        """Follow the system's clock. Returns how far it stepped, or 0 if it only drifted."""
        before_ms, self._offset_ms = self._offset_ms, self._measure_offset()
        step_ms = self._offset_ms - before_ms
        if abs(step_ms) < _LEAST_STEP_MS:
            return 0
        self._latest_ms += step_ms
        return step_ms

    def _measure_offset(self) -> int:
        return time.time_ns() // 1_000_000 - self.instant_ms()
