"""Tells a device's wrong clock from a backlog, and finds the true time of each reading.

An old time alone proves nothing, since the reading may have waited. But a backlog catches up,
while a slow clock stays behind by the same amount. So a clock is wrong if it states a time that
cannot be true, if it keeps a steady distance from the gateway's, or if it has stopped.

A reading from a wrong clock is placed at its arrival. If the clock's error is steady, a backlog
is corrected by that error, and so still lands at its own times.
"""

from bide.core.limits import STOPPED_CLOCK_MS
from bide.core.times import DAY_MS, MINUTE_MS, NEVER, SECOND_MS, describe_duration
from bide.events import Reading
from bide.records import DeviceClock, Streak

# No backlog is older than this.
_OLDEST_BACKLOG_MS = 366 * DAY_MS
# An error is steady after this many readings, over at least this long. A burst proves nothing.
_STEADY_READINGS = 3
_STEADY_MS = 5 * SECOND_MS
_JITTER_MS = 2 * SECOND_MS
# A corrected time this far in the future shows that the clock has been set since.
_SET_FORWARD_MS = 30 * SECOND_MS
# Under a stopped clock, the same values again are a copy only if they come this soon.
_COPY_MS = 10 * SECOND_MS


def follow(
    clock: DeviceClock | None, reading: Reading, now_ms: int, tolerance_ms: int
) -> tuple[DeviceClock | None, int]:
    """Returns what is now known of the clock, or None if it is right, and the reading's time."""
    stated_ms = reading.device_time_ms
    offset_ms = stated_ms - now_ms
    is_possible = reading.stated_ms is None and (
        offset_ms > -_OLDEST_BACKLOG_MS or tolerance_ms == NEVER
    )
    if is_possible and _is_right(clock, offset_ms, now_ms, tolerance_ms):
        return None, stated_ms
    clock = clock or DeviceClock(Streak(offset_ms, now_ms), Streak(stated_ms, now_ms))
    # A clock that was never set starts again at each reboot, with a new error.
    has_restarted = not is_possible and stated_ms < min(clock.same_time.value, now_ms)
    _note_time(clock, stated_ms, now_ms)
    if _note_offset(clock, offset_ms, now_ms, tolerance_ms) or clock.is_stopped:
        clock.offset_ms, clock.is_steady = offset_ms, not clock.is_stopped
        time_ms = now_ms
    elif not has_restarted and (corrected_ms := _corrected_ms(clock, stated_ms, now_ms)):
        time_ms = corrected_ms if corrected_ms < now_ms - tolerance_ms else now_ms
        # Punctual readings follow the clock's drift.
        clock.offset_ms = stated_ms - time_ms
    else:
        clock.offset_ms, clock.is_steady = None if is_possible else offset_ms, False
        time_ms = stated_ms if is_possible else now_ms
    clock.arrived_ms, clock.was_late = now_ms, time_ms < now_ms
    return clock, time_ms


def is_new_despite_identity(
    clock: DeviceClock, reading: Reading, now_ms: int, tick_ms: int
) -> bool:
    """Whether a reading that looks like a copy is only an unchanged value under a stopped clock."""
    stated_ms = reading.device_time_ms
    if reading.is_numbered or clock.offset_ms is None or stated_ms != clock.same_time.value:
        return False
    if now_ms - clock.arrived_ms <= min(_COPY_MS, tick_ms // 2):
        return False
    _note_time(clock, stated_ms, now_ms)
    clock.arrived_ms = now_ms
    return clock.is_stopped


def describe(clock: DeviceClock | None) -> str | None:
    """What is wrong with the clock, such as "10 minutes slow", if anything."""
    if clock is None or clock.offset_ms is None:
        return None
    if clock.is_stopped:
        return "stopped"
    amount_ms = abs(clock.offset_ms)
    years = amount_ms / (365.25 * DAY_MS)
    # Rounded, so that the time a message takes does not make 2 hours into 119.9 minutes.
    rounded_ms = round(amount_ms, -3 if amount_ms < 5 * MINUTE_MS else -4)
    amount = f"{years:.1f} years" if years >= 1 else describe_duration(rounded_ms)
    return f"{amount} {'fast' if clock.offset_ms > 0 else 'slow'}"


def _is_right(clock: DeviceClock | None, offset_ms: int, now_ms: int, tolerance_ms: int) -> bool:
    if clock is None or clock.offset_ms is None:
        return offset_ms >= -tolerance_ms
    # The backlog of a fast clock passes through the present.
    if clock.offset_ms > 0 and clock.was_late and now_ms - clock.arrived_ms < _STEADY_MS:
        return False
    # Half the tolerance, so that a clock near the limit does not change sides at every reading.
    return offset_ms >= -tolerance_ms // 2


def _corrected_ms(clock: DeviceClock, stated_ms: int, now_ms: int) -> int | None:
    """The time by the clock's known error, unless that shows that the clock has been set."""
    if clock.offset_ms is None or not clock.is_steady:
        return None
    time_ms = stated_ms - clock.offset_ms
    return time_ms if now_ms - _OLDEST_BACKLOG_MS < time_ms <= now_ms + _SET_FORWARD_MS else None


def _note_time(clock: DeviceClock, stated_ms: int, now_ms: int) -> None:
    if stated_ms != clock.same_time.value:
        clock.same_time = Streak(stated_ms, now_ms)
    streak = clock.same_time
    streak.readings += 1
    clock.is_stopped = (
        streak.readings >= _STEADY_READINGS and now_ms - streak.since_ms > STOPPED_CLOCK_MS
    )


def _note_offset(clock: DeviceClock, offset_ms: int, now_ms: int, tolerance_ms: int) -> bool:
    """Returns whether the offset is steady. In a backlog it shrinks as fast as time passes."""
    streak = clock.same_offset
    slack_ms = max(_JITTER_MS, min((now_ms - streak.since_ms) // 4, tolerance_ms))
    if abs(offset_ms - streak.value) > slack_ms:
        streak = clock.same_offset = Streak(offset_ms, now_ms)
    streak.readings += 1
    return streak.readings >= _STEADY_READINGS and now_ms - streak.since_ms >= _STEADY_MS
