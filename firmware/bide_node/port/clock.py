"""Time, where the interpreters differ."""

import sys
import time

if sys.implementation.name == "micropython":
    from time import sleep_ms, ticks_diff, ticks_ms
else:

    def ticks_ms() -> int:  # type: ignore[misc]
        return time.monotonic_ns() // 1_000_000  # type: ignore[attr-defined,no-any-return]

    def ticks_diff(later: int, earlier: int) -> int:  # type: ignore[no-redef]
        return later - earlier

    def sleep_ms(length_ms: int) -> None:  # type: ignore[misc]
        time.sleep(length_ms / 1000)


_SECONDS_FROM_1970_TO_2000 = 946_684_800


def unix_ms(board_ms: int, epoch_year: int) -> int:
    return board_ms + (_SECONDS_FROM_1970_TO_2000 * 1000 if epoch_year == 2000 else 0)


def wall_ms() -> int:
    """Read the board's real-time clock. It runs through a deep sleep, but jumps when it is set."""
    return unix_ms(time.time_ns() // 1_000_000, time.gmtime(0)[0])


class Clock:
    """Unix time that never steps or wraps. If it starts out wrong, the gateway corrects for it.

    Read it at least every six days, which is half of the range of a board's ticks.
    """

    def __init__(self) -> None:
        self.set(wall_ms())

    def set(self, now_ms: int) -> None:
        """Set the time, so as to go on from where an earlier boot left off."""
        self._now_ms = now_ms
        self._ticks = ticks_ms()

    def now_ms(self) -> int:
        ticks = ticks_ms()
        self._now_ms += ticks_diff(ticks, self._ticks)
        self._ticks = ticks
        return self._now_ms

    def sleep(self, length_ms: int) -> None:
        sleep_ms(length_ms)
