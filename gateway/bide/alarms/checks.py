"""The health checks. Each says what is wrong now, and keeps no state.

A check is told whether its alarm is raised already. It then asks for more before it lets go, so
that a value near the limit does not make the alarm flap.
"""

from collections.abc import Callable
from datetime import tzinfo
from typing import NamedTuple

from bide.alarms import limits
from bide.alarms.alarm import Kind, Trouble
from bide.alarms.wording import clock_time
from bide.core.battery import battery_of
from bide.core.limits import MOST_STRIKES, NODE_GRACE_MS
from bide.core.notifications import AlarmReading
from bide.engine import device_clocks
from bide.records import Source


class Moment(NamedTuple):
    """What a check knows besides its subject."""

    now_ms: int
    zone: tzinfo
    has_broker: bool = True
    # The last time at which an alarm said that the broker could not be reached.
    cut_off_ms: int | None = None


def _silence(source: Source, is_raised: bool, moment: Moment) -> Trouble | None:
    if not source.is_lost:
        return None
    lost_ms = source.life.lost_ms or moment.now_ms
    heard_ms = source.heard_ms or lost_ms
    if not is_raised and _may_yet_return(heard_ms, lost_ms, moment):
        return None
    detail = f"last heard at {clock_time(heard_ms, moment.zone)}"
    if not moment.has_broker:
        detail += "; the gateway cannot reach its broker"
    elif (battery := battery_of(source)) and battery.is_low:
        detail += f", with a low battery ({battery})"
    return Trouble(source.name, detail, silence_ms=(heard_ms, lost_ms))


def _may_yet_return(heard_ms: int, lost_ms: int, moment: Moment) -> bool:
    """Once the broker is back, a source gets as long to return as it took to be lost."""
    if moment.cut_off_ms is None or heard_ms > moment.cut_off_ms:
        return False
    patience_ms = max(lost_ms - heard_ms, limits.SHORTEST_RETURN_MS)
    return 0 <= moment.now_ms - moment.cut_off_ms < patience_ms


def _rejections(source: Source, is_raised: bool, moment: Moment) -> Trouble | None:
    for field, strikes in source.counters.strikes.items():
        if is_raised or strikes.count >= MOST_STRIKES:
            detail = f"{field} keeps being rejected ({strikes.reason.replace('_', ' ')})"
            if strikes.value is None:
                return Trouble(source.name, detail)
            reading = AlarmReading(field, strikes.value, source.units.get(field, ""), source.name)
            return Trouble(source.name, f"{detail}; it read {reading}", reading)
    return None


def _battery(source: Source, is_raised: bool, moment: Moment) -> Trouble | None:
    battery = battery_of(source)
    if not battery or not (battery.is_nearly_low if is_raised else battery.is_low):
        return None
    if battery.level is None:
        return Trouble(source.name, "it says that its battery is low")
    reading = AlarmReading(battery.field, battery.level, battery.unit, source.name)
    return Trouble(source.name, f"its battery is at {battery}", reading)


def _clock(source: Source, is_raised: bool, moment: Moment) -> Trouble | None:
    if source.clock_offset_ms is None:
        return None
    fault = device_clocks.describe(source.clock)
    return Trouble(source.name, f"its clock is {fault}, so the gateway times its readings")


def _twin(source: Source, is_raised: bool, moment: Moment) -> Trouble | None:
    if not source.has_twin(moment.now_ms):
        return None
    return Trouble(source.name, "only one is listened to; flash the other with a new name")


SourceCheck = Callable[[Source, bool, Moment], Trouble | None]
SOURCE_CHECKS: dict[Kind, SourceCheck] = {
    Kind.LOST: _silence,
    Kind.REJECTED: _rejections,
    Kind.BATTERY: _battery,
    Kind.CLOCK: _clock,
    Kind.TWIN: _twin,
}


def is_established(source: Source) -> bool:
    """Whether the source belongs here. A radio also hears neighbours' sensors and passing cars."""
    if source.node:
        return True
    if source.first_ms is None or source.heard_ms is None:
        return False
    # No passer-by has a last will.
    if not source.online:
        return True
    span_ms = limits.ESTABLISHED_MS
    # rtl_433 and Theengs tag what they overhear with its model. A car may wait for a few periods.
    if source.every_ms and "model" not in source.own_tags:
        span_ms = min(span_ms, 2 * source.every_ms)
    is_often = source.messages - source.duplicates >= limits.ESTABLISHED_MESSAGES
    return is_often and source.heard_ms - source.first_ms >= span_ms


def is_late(source: Source, now_ms: int) -> bool:
    """Whether a source that is not lost yet has missed a report."""
    if source.watermark:
        return now_ms > source.watermark.due_ms + NODE_GRACE_MS
    if source.on_change or not source.every_ms or source.heard_ms is None:
        return False
    return now_ms - source.heard_ms > 1.5 * source.every_ms


def check_output(
    name: str, since_ms: int, cause: str, is_raised: bool, moment: Moment
) -> Trouble | None:
    """For an output whose attempts have all failed since some time."""
    if not is_raised and moment.now_ms - since_ms < limits.FAILING_OUTPUT_MS:
        return None
    return Trouble(name, f"it has failed since {clock_time(since_ms, moment.zone)} ({cause})")


def check_broker(since_ms: int, is_raised: bool, moment: Moment) -> Trouble | None:
    """`since_ms` is when the gateway last had its broker, or else when it started."""
    if moment.has_broker or not (is_raised or moment.now_ms - since_ms >= limits.ABSENT_BROKER_MS):
        return None
    since = clock_time(since_ms, moment.zone)
    return Trouble("the broker", f"no source has been heard through it since {since}")


def check_disk(folder: str, total_bytes: int, free_bytes: int, is_raised: bool) -> Trouble | None:
    least_bytes = min(limits.LEAST_FREE_SHARE * total_bytes, limits.LEAST_FREE_BYTES)
    if free_bytes >= least_bytes * (limits.FREE_TO_CLEAR if is_raised else 1):
        return None
    reading = AlarmReading("free", round(free_bytes / 1e6), "MB")
    return Trouble(folder, f"{reading} are free, and the gateway stops when none are", reading)
