"""Splits a written date and time into parts. `timestamps` decides which is the day or month."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from bide.inputs.limits import MAX_NUMERAL_LENGTH

DATE_ORDERS = ("dmy", "mdy", "ymd")
_MONTHS = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
_MONTH_NUMBERS = {name[:n]: month for month, name in enumerate(_MONTHS, 1) for n in (3, 4, 9)}

_CLOCK = r"""
    (?P<hour>\d{1,2})
    (?: [:.](?P<minute>\d\d) (?: [:.](?P<second>\d\d) (?:[.,](?P<fraction>\d+))? )?
      | (?=\s*[ap]\.?\s?m) )
    (?: \s*(?P<half>[ap]) (?:\.?\s?m\.?|\b) )?
    (?: \s*(?P<zone>[a-z]{1,5})?? \s*(?P<offset>[-+]\d{1,2}(?::?\d\d)?)?
        (?(offset)(?:\s[a-z]{3,5})?) )
"""
_DATE = r"""
    (?: (?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+ )?
    (?P<first>\d{1,4}|[a-z]{3,9}) (?:st|nd|rd|th)? (?P<mark>[-/.\s])\s?
    (?P<middle>\d{1,2}|[a-z]{3,9}) (?:st|nd|rd|th)? (?:[-/.,\s]\s?)
    (?P<last>\d{4}|\d{1,2})
"""
_FLAGS = re.VERBOSE | re.IGNORECASE | re.ASCII
_CLOCK_ALONE = re.compile(_CLOCK, _FLAGS)
_DATE_AND_CLOCK = re.compile(rf"{_DATE} (?: (?:[T_]|,?\s+(?:at\s|-\s)?) {_CLOCK} )?", _FLAGS)
_CTIME = re.compile(r"(\w{3} \w{3} +\d+) (\d\d:\d\d:\d\d(?: [A-Z]+)?) (\d{4})")
_COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)(?:[T_ ]?(\d\d)(\d\d)?(\d\d(?:\.\d+)?)?(Z|[-+]\d+)?)?")
# JavaScript ends a time with its zone's full name.
_ZONE_IN_WORDS = re.compile(r"(?<=[-+]\d{4}) \([^()]+\)$")
_UTC_IN_HEADING = re.compile(
    r"(?:utc|gmt)(?:(?![a-z])|(?=time|date)) ?([-+]\d{1,2}(?::?\d\d)?)?", re.IGNORECASE | re.ASCII
)
_ORDER_IN_HEADING = re.compile(
    r"(?<![a-z])(dd?|tt|mm?|yy(?:yy)?)([-/.])(dd?|mm?)\2(dd?|yy(?:yy)?|jj(?:jj)?)(?![a-z])",
    re.IGNORECASE | re.ASCII,
)
_ZONE_KEY = re.compile(r"[A-Z][a-z]+(?:/[A-Z][\w+-]+)+", re.ASCII)


class WrittenTime(NamedTuple):
    # The date's three numbers, as written.
    numbers: tuple[int, int, int]
    # Such as "ymd", if the spelling shows it.
    order: str | None
    dotted: bool
    # Since midnight. None for a date alone.
    clock: timedelta | None
    offset: timedelta | None
    # An abbreviation, such as CEST.
    zone_name: str | None

    def wall_time(self, order: str) -> datetime:
        """The time without its zone, if the numbers are in this order. Raises ValueError."""
        year, month, day = (self.numbers[order.index(part)] for part in "ymd")
        if year < 100:
            year += 2000 if year < 69 else 1900
        return datetime(year, month, day) + (self.clock or timedelta())


def split_time(text: str) -> WrittenTime | None:
    text = text.strip().replace("\u202f", " ").replace("\u00a0", " ")
    text = _ZONE_IN_WORDS.sub("", text) if text.endswith(")") else text
    if len(text) > MAX_NUMERAL_LENGTH:
        return None
    match = _DATE_AND_CLOCK.fullmatch(text) or _DATE_AND_CLOCK.fullmatch(_respell(text))
    if not match:
        return None
    try:
        numbers, order = _date(match["first"], match["middle"], match["last"])
        clock = _clock(match) if match["hour"] else None
    except (KeyError, ValueError):
        return None
    zone_name = match["zone"] and match["zone"].upper()
    offset = timedelta() if zone_name in ("Z", "UTC", "GMT") else None
    if match["offset"]:
        offset = _offset(match["offset"])
    return WrittenTime(numbers, order, match["mark"] == ".", clock, offset, zone_name)


def is_date(text: str) -> bool:
    """Whether this is written as a date. A bare 20250314 is not: it may as well be a number."""
    return not text.strip().replace(".", "", 1).isdigit() and split_time(text) is not None


def is_clock(text: str) -> bool:
    return bool(_CLOCK_ALONE.fullmatch(text.strip().replace("\u202f", " ")))


def zone_in_heading(heading: str) -> tzinfo | None:
    """The zone in a heading such as timestamp_utc, "Time, GMT-05:00" or "Time (Europe/Rome)"."""
    with suppress(ValueError, OSError, ZoneInfoNotFoundError):
        if key := _ZONE_KEY.findall(heading)[-1:]:
            return ZoneInfo(key[0])
    with suppress(ValueError):
        if match := _UTC_IN_HEADING.search(heading):
            return timezone(_offset(match[1])) if match[1] else UTC
    return None


def order_in_heading(heading: str) -> str | None:
    """The order in a heading such as "Time (DD/MM/YYYY)" or the German "Datum [TT.MM.JJ]"."""
    found = _ORDER_IN_HEADING.search(heading)
    letters = "".join(found[part][0] for part in (1, 3, 4)).lower() if found else ""
    order = letters.replace("t", "d").replace("j", "y")
    return order if order in DATE_ORDERS else None


def _respell(text: str) -> str:
    if ctime := _CTIME.fullmatch(text):
        return f"{ctime[1]} {ctime[3]} {ctime[2]}"
    if compact := _COMPACT.fullmatch(text):
        year, month, day, hour, minute, second = compact.groups("00")[:6]
        return f"{year}-{month}-{day} {hour}:{minute}:{second}{compact[7] or ''}"
    return re.sub(r"^(\d{4})(\d\d)(\d\d)(?=[T ])", r"\1-\2-\3", text)


def _date(first: str, middle: str, last: str) -> tuple[tuple[int, int, int], str | None]:
    order = "ymd" if len(first) == 4 and first.isdigit() else None
    if first.isalpha():
        return (_MONTH_NUMBERS[first.lower()], int(middle), int(last)), "mdy"
    if middle.isalpha():
        month, order = _MONTH_NUMBERS[middle.lower()], order or "dmy"
    else:
        month = int(middle)
    if len(first) == 3 or (order is None and len(last) == 1):
        raise ValueError("no year")
    return (int(first), month, int(last)), order


def _clock(match: re.Match[str]) -> timedelta:
    hour, minute, second = int(match["hour"]), int(match["minute"] or 0), int(match["second"] or 0)
    if match["half"] and hour <= 12:
        hour = hour % 12 + (12 if match["half"] in "pP" else 0)
    # Some loggers end the day at 24:00, and a leap second is the 60th.
    if (hour, minute, second) > (24, 0, 0) or minute > 59 or second > 60:
        raise ValueError("no such time of day")
    microseconds = int((match["fraction"] or "")[:6].ljust(6, "0"))
    return timedelta(0, hour * 3600 + minute * 60 + second, microseconds)


def _offset(text: str) -> timedelta:
    digits = text[1:].replace(":", "")
    hours, minutes = (digits, "0") if len(digits) <= 2 else (digits[:-2], digits[-2:])
    return timedelta(hours=int(hours), minutes=int(minutes)) * (-1 if text[0] == "-" else 1)
