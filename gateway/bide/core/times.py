"""Instants and durations. Inside Bide both are whole milliseconds, instants since 1970 UTC."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from difflib import get_close_matches
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

from bide.errors import UsageError

SECOND_MS = 1000
MINUTE_MS = 60 * SECOND_MS
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
WEEK_MS = 7 * DAY_MS
NEVER = 1 << 62

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_UNITS: dict[str, tuple[int, *tuple[str, ...]]] = {
    "week": (WEEK_MS, "w"),
    "day": (DAY_MS, "d"),
    "hour": (HOUR_MS, "h", "hr", "hrs"),
    "minute": (MINUTE_MS, "m", "min", "mins"),
    "second": (SECOND_MS, "s", "sec", "secs"),
    "millisecond": (1, "ms"),
}
UNIT_MS = {
    spelling: length_ms
    for name, (length_ms, *short) in _UNITS.items()
    for spelling in (name, name + "s", *short)
}
MAX_DURATION_MS = 3660 * DAY_MS


def parse_duration(text: str) -> int:
    """Read "30s", "1.5 hours" and the like."""
    match = re.fullmatch(r"\s*(\d+(?:\.\d*)?|\.\d+)\s*([a-z]+)\s*", text.lower())
    if not match or match[2] not in UNIT_MS:
        raise UsageError(f"{text!r} is not a duration; write one like '500ms', '30s', '5m' or '1h'")
    length_ms = float(match[1]) * UNIT_MS[match[2]]
    if not 1 <= length_ms <= MAX_DURATION_MS:
        raise UsageError(f"the duration {text!r} must lie between 1 millisecond and 10 years")
    return round(length_ms)


def describe_duration(length_ms: float) -> str:
    """A duration in words, such as "90 seconds" or "2.5 hours"."""
    for name, (unit_ms, *_) in _UNITS.items():
        if length_ms >= 2 * unit_ms or length_ms == unit_ms:
            count = round(length_ms / unit_ms, 1)
            return f"{count:g} {name}{'' if count == 1 else 's'}"
    return f"{length_ms:g} milliseconds"


def parse_zone(name: str) -> tzinfo:
    if name.upper() == "UTC":
        return UTC
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise UsageError(f"unknown time zone {name!r}; {_zone_hint(name)}") from None


def _zone_hint(name: str) -> str:
    advice = "write a region and city, such as 'Europe/Berlin' or 'America/New_York'"
    wanted = name.strip().lower().replace(" ", "_")
    zones = sorted(available_timezones())
    if offset := re.fullmatch(r"(?:utc|gmt)?_?([+-]\d\d?)(?::?00)?", wanted):
        fixed = f"Etc/GMT{-int(offset[1]):+d}"
        if fixed in zones:
            return f"{advice}, or {fixed!r} for this offset all year (its sign is reversed)"
    # An abbreviation or offset that is spelt nearly like another means a different time.
    cities = [zone for zone in zones if "/" in zone and not zone.startswith("Etc/")]
    known = {zone.rpartition("/")[2].lower(): zone for zone in cities}
    known |= {zone.lower(): zone for zone in cities}
    if len(wanted) > 5 or wanted in known:
        for nearest in get_close_matches(wanted, known, n=1, cutoff=0.8):
            return f"did you mean {known[nearest]!r}?"
    return advice


def to_ms(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def to_datetime(time_ms: int, zone: tzinfo = UTC) -> datetime:
    return (_EPOCH + time_ms * _MILLISECOND).astimezone(zone)


@lru_cache(maxsize=256)
def format_time(time_ms: int, zone: tzinfo = UTC) -> str:
    precision = "milliseconds" if time_ms % SECOND_MS else "seconds"
    return to_datetime(time_ms, zone).isoformat(timespec=precision)
