"""Reads the values that a query spells out: names, numbers, durations and times of day."""

import math
from difflib import get_close_matches

from lark import Token

from bide.core.times import HOUR_MS, MAX_DURATION_MS, MINUTE_MS, UNIT_MS
from bide.query.mistake import OffsetError
from bide.query.plan import Length
from bide.query.quality import Place

_MAX_COUNT = 1_000_000
_UNITS = (
    "MILLISECONDS",
    "SECONDS",
    "MINUTES",
    "HOURS",
    "DAYS",
    "WEEKS",
    "MONTHS",
    "YEARS",
    "TICKS",
)
_MONTHS_IN = {"month": 1, "months": 1, "year": 12, "years": 12, "y": 12}
_MAX_MONTHS = 120


def place_of(first: Token, last: Token) -> Place:
    return offset_of(first), offset_of(last) + len(last)


def offset_of(token: Token) -> int:
    return token.start_pos or 0


def unquote(text: str) -> str:
    quote = text[0]
    return text[1:-1].replace(quote * 2, quote) if quote in "'\"`" else str(text)


def finite_number(number: Token) -> float:
    if not math.isfinite(float(number)):
        raise OffsetError(offset_of(number), "this number is too large")
    return float(number)


def whole_number(number: Token, unit: str, least: int = 1) -> int:
    if not (least <= float(number) <= _MAX_COUNT and float(number).is_integer()):
        problem = f"expected a whole number of {unit}, {least} to {_MAX_COUNT:,}"
        raise OffsetError(offset_of(number), problem)
    return int(float(number))


def length_of(amount: Token, unit: Token) -> Length:
    if unit.lower() in ("tick", "ticks"):
        return Length(whole_number(amount, "ticks"), in_ticks=True)
    if unit.lower() in _MONTHS_IN:
        months = float(amount) * _MONTHS_IN[unit.lower()]
        if not (1 <= months <= _MAX_MONTHS and months.is_integer()):
            raise OffsetError(offset_of(amount), "expected whole months, from 1 month to 10 years")
        return Length.of_months(int(months))
    if unit.lower() in ("reading", "readings"):
        problem = f"expected a unit of time; to count readings, write [LAST {amount} READINGS]"
        raise OffsetError(offset_of(unit), problem)
    if unit.lower() not in UNIT_MS:
        nearest = get_close_matches(unit.upper(), _UNITS, n=1)
        hint = f"; did you mean {nearest[0]!r}?" if nearest else f", as in {amount} MINUTES"
        raise OffsetError(offset_of(unit), f"expected a unit of time{hint}")
    length_ms = float(amount) * UNIT_MS[unit.lower()]
    if not 1 <= length_ms <= MAX_DURATION_MS:
        raise OffsetError(offset_of(amount), "expected from 1 millisecond to 10 years")
    return Length(round(length_ms))


def check_fixed(length: Length | None, at: int) -> None:
    """Refuse months and years where there is no calendar to count them on."""
    if length and length.months:
        raise OffsetError(at, "months and years vary in length, so count DAYS here")


def time_of_day_ms(time: Token) -> int:
    hour, minute = map(int, time.split(":"))
    if hour > 23 or minute > 59:
        raise OffsetError(offset_of(time), "expected a time of day from 00:00 to 23:59")
    return hour * HOUR_MS + minute * MINUTE_MS
