"""Whether the clock can be believed. A Pi has no battery clock, and starts where it left off."""

import ctypes
import sys
import time
from datetime import UTC, datetime

from bide.core.times import MINUTE_MS, format_time, to_ms
from bide_tools.doctor.finding import Finding, Level

# No clock that is right shows a time before this program was written.
_EARLIEST_MS = to_ms(datetime(2026, 1, 1, tzinfo=UTC))
_TIME_ERROR = 5
_MORE_THAN_TIMEX_BYTES = 512
_ADVICE = "Turn on network time (sudo timedatectl set-ntp true), or fit a real-time clock."


def check(last_heard_ms: int | None) -> Finding:
    return judge(int(time.time()) * 1000, last_heard_ms, _is_synchronised())


def judge(now_ms: int, last_heard_ms: int | None, is_synchronised: bool | None) -> Finding:
    now = format_time(now_ms)
    if now_ms < _EARLIEST_MS:
        return Finding(Level.FAIL, f"{now} cannot be right", _ADVICE)
    if last_heard_ms is not None and now_ms < last_heard_ms - MINUTE_MS:
        text = f"{now} is before the last stored message, at {format_time(last_heard_ms)}"
        return Finding(Level.FAIL, text, _ADVICE)
    if is_synchronised is None:
        return Finding(Level.OK, f"{now}; this system does not say whether it is synchronised")
    if not is_synchronised:
        return Finding(Level.WARN, f"{now}, not synchronised", _ADVICE)
    return Finding(Level.OK, f"{now}, synchronised")


def _is_synchronised() -> bool | None:
    """The kernel knows, whichever NTP client runs. A struct timex of zeros only asks."""
    if sys.platform != "linux":
        return None
    state = int(ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(_MORE_THAN_TIMEX_BYTES)))
    return None if state < 0 else state != _TIME_ERROR
