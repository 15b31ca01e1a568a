"""What the builders read from single tokens."""

import math
from typing import Any, NamedTuple

from lark import Token

from bide.core.times import HOUR_MS, MAX_DURATION_MS, MINUTE_MS, UNIT_MS
from bide.errors import suggest
from bide.query.mistake import MisplacedError
from bide.query.plan import Length

_MAX_COUNT = 1_000_000
_UNITS = ("MILLISECONDS", "SECONDS", "MINUTES", "HOURS", "DAYS", "WEEKS", "TICKS")


class Clause(NamedTuple):
    keyword: str
    at: int
    value: Any


def at_of(token: Token) -> int:
    return token.start_pos or 0


def unquote(text: str) -> str:
    quote = text[0]
    return text[1:-1].replace(quote * 2, quote) if quote in "'\"`" else str(text)


def amount_of(number: Token) -> float:
    if not math.isfinite(float(number)):
        raise MisplacedError(at_of(number), "this number is too large")
    return float(number)


def whole(number: Token, unit: str, least: int = 1) -> int:
    if not (least <= float(number) <= _MAX_COUNT and float(number).is_integer()):
        problem = f"expected a whole number of {unit}, {least} to {_MAX_COUNT:,}"
        raise MisplacedError(at_of(number), problem)
    return int(float(number))


def length_of(amount: Token, unit: Token) -> Length:
    if unit.lower() in ("tick", "ticks"):
        return Length(whole(amount, "ticks"), in_ticks=True)
    if unit.lower() not in UNIT_MS:
        is_calendar = unit.lower().startswith(("mon", "y"))
        hint = "months and years vary, so count DAYS" if is_calendar else suggest(unit, _UNITS)
        raise MisplacedError(at_of(unit), f"expected a unit of time; {hint}")
    length_ms = float(amount) * UNIT_MS[unit.lower()]
    if not 1 <= length_ms <= MAX_DURATION_MS:
        raise MisplacedError(at_of(amount), "expected from 1 millisecond to 10 years")
    return Length(round(length_ms))


def time_of_day_ms(time: Token) -> int:
    hour, minute = map(int, time.split(":"))
    if hour > 23 or minute > 59:
        raise MisplacedError(at_of(time), "expected a time of day from 00:00 to 23:59")
    return hour * HOUR_MS + minute * MINUTE_MS
