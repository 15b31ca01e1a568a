"""Whether to believe the time in a live message."""

from datetime import UTC, datetime, tzinfo

from bide.core.times import DAY_MS, HOUR_MS, to_ms
from bide.inputs.dates import split_time
from bide.inputs.limits import MAX_CLOCK_LEAD_MS
from bide.inputs.problems import AmbiguousError, UnreadableError
from bide.inputs.timestamps import Timestamps

# MicroPython boards count from 2000.
_BOARD_EPOCH_MS = to_ms(datetime(2000, 1, 1, tzinfo=UTC))
# A clock that was never set starts in 1970 or in 2000.
_FIRST_CREDIBLE_MS = to_ms(datetime(2001, 1, 1, tzinfo=UTC))


def believed_time(zone: tzinfo, now_ms: int, stamp: object, *, local: bool = False) -> int | None:
    """The instant, or None if the reading is better placed at its arrival."""
    if stamp is None or (local and _lacks_zone(stamp)):
        return None
    times = Timestamps(zone)
    try:
        time_ms = times.read(stamp)
    except (UnreadableError, AmbiguousError):
        return None
    if now_ms - time_ms > HOUR_MS // 2 and _lacks_zone(stamp):
        # Read again, a time in the hour that the clocks repeat is taken as its second pass.
        time_ms = min(time_ms, times.read(stamp), key=lambda either: abs(now_ms - either))
    if abs(now_ms - time_ms - _BOARD_EPOCH_MS) < 30 * DAY_MS < time_ms:
        time_ms += _BOARD_EPOCH_MS
    return time_ms if _FIRST_CREDIBLE_MS <= time_ms <= now_ms + MAX_CLOCK_LEAD_MS else None


def _lacks_zone(stamp: object) -> bool:
    written = split_time(stamp) if isinstance(stamp, str) else None
    return written is not None and written.offset is None
