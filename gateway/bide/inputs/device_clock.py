"""The time in a live message. `engine.device_clocks` judges the clock that it came from."""

from datetime import UTC, datetime, tzinfo

from bide.core.times import DAY_MS, HOUR_MS, to_ms
from bide.events import Reading
from bide.inputs.dates import split_time
from bide.inputs.devices.message import Sample
from bide.inputs.limits import FIRST_CREDIBLE_MS, MAX_CLOCK_LEAD_MS, RESEND_MS
from bide.inputs.problems import AmbiguousError, UnreadableError
from bide.inputs.timestamps import Timestamps

# MicroPython boards count from 2000.
_BOARD_EPOCH_MS = to_ms(datetime(2000, 1, 1, tzinfo=UTC))


def stated_time(zone: tzinfo, now_ms: int, stamp: object, *, local: bool = False) -> int | None:
    """The instant, right or wrong, or None if the message does not state one."""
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
    return time_ms


def timed_reading(source: str, sample: Sample, now_ms: int, redelivered: bool) -> Reading:
    """A reading gets the time of its arrival if its own is missing, or cannot be true."""
    time_ms, values = sample.time_ms, sample.values
    identity, repeat_ms = sample.identity, sample.repeat_ms
    if time_ms is None:
        return Reading(source, now_ms, values, identity, repeat_ms)
    if FIRST_CREDIBLE_MS <= time_ms <= now_ms + MAX_CLOCK_LEAD_MS:
        return Reading(source, time_ms, values, identity, repeat_ms, None, sample.is_numbered)
    if time_ms < FIRST_CREDIBLE_MS and not (sample.is_numbered or redelivered):
        # A clock that was never set states the same times again after each reboot.
        repeat_ms = repeat_ms or RESEND_MS
    return Reading(source, now_ms, values, identity, repeat_ms, time_ms, sample.is_numbered)


def _lacks_zone(stamp: object) -> bool:
    written = split_time(stamp) if isinstance(stamp, str) else None
    return written is not None and written.offset is None
