"""Instants and durations. Inside Bide both are whole milliseconds, instants since 1970 UTC."""

import re
from contextlib import suppress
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


def named_duration(name: str, text: str, hint: str = "") -> int:
    """The duration of an option or a key. An error starts with its name, and ends with the hint."""
    try:
        return parse_duration(text)
    except UsageError as error:
        raise UsageError(f"{name}: {error}{hint}") from None


def table_duration(key: str, text: str, hint: str = "") -> int:
    """The same for a table that checks itself. Its ValueError gains the table's place."""
    try:
        return named_duration(key, text, hint)
    except UsageError as error:
        raise ValueError(str(error)) from None


def parse_time(text: str, zone: tzinfo, now_ms: int) -> int:
    """Read an age such as "7d", a day by name, a month, ISO 8601 or milliseconds since 1970."""
    text = text.strip()
    today = to_datetime(now_ms, zone).replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
    named = {"now": now_ms, "today": to_ms(today), "yesterday": to_ms(today - timedelta(days=1))}
    if text.lower() in named:
        return named[text.lower()]
    if re.fullmatch(r"0|[0-9]{12,14}", text):
        return int(text)
    if re.fullmatch(r"[\d.]+\s*M", text):
        # Grafana's M is a month, and a duration's is a minute.
        raise UsageError(f"{text!r} may be minutes or months; write an age like '5min' or '30d'")
    with suppress(UsageError):
        return now_ms - parse_duration(text)
    with suppress(ValueError):
        moment = datetime.fromisoformat(text + "-01" * bool(re.fullmatch(r"\d{4}-\d\d", text)))
        if 1970 <= moment.year < 9000:
            return to_ms(moment if moment.tzinfo else moment.replace(tzinfo=zone))
    raise UsageError(
        f"{text[:80]!r} is not a time; write one like '2026-03-01', '2026-03-01T06:30', 'yesterday'"
        " or, for an age of up to 10 years, '7d'"
    )


def parse_span(
    start: int | str | None,
    end: int | str | None,
    zone: tzinfo,
    now_ms: int,
    usual_length_ms: int | None = None,
) -> tuple[int, int]:
    """[start, end). A bound that is left out is open, unless there is a usual length."""
    start_ms, end_ms = (
        parse_time(each, zone, now_ms) if isinstance(each, str) else each for each in (start, end)
    )
    if end_ms is None:
        end_ms = NEVER if usual_length_ms is None else now_ms
    if start_ms is None:
        start_ms = -NEVER if usual_length_ms is None else end_ms - usual_length_ms
    if start_ms >= end_ms:
        raise UsageError(
            f"the span from {format_time(start_ms, zone)} to {format_time(end_ms, zone)} is empty;"
            " it includes its start, but not its end"
        )
    return start_ms, end_ms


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


# The windows of all groups end at the same few times.
@lru_cache(maxsize=256)
def format_time(time_ms: int, zone: tzinfo = UTC) -> str:
    precision = "milliseconds" if time_ms % SECOND_MS else "seconds"
    return to_datetime(time_ms, zone).isoformat(timespec=precision)
