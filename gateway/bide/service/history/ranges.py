"""The range in which a field should stay: as given, or as the gateway's rules imply it."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from msgspec import Struct

from bide.core.globs import matches
from bide.errors import UsageError
from bide.query.expressions import Aggregate, Binary, Expression, Field, Not, Number
from bide.query.mistake import QueryError
from bide.query.parser import parse
from bide.query.plan import Instant, Plan

_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
# A rule that compares one of these with a number bounds the readings themselves.
_LEVELS = ("AVG", "TIME_AVG", "MEDIAN", "MIN", "MAX", "LAST")


class Range(Struct, frozen=True):
    """A value that equals a bound is in range, unless that bound is open."""

    low: float | None = None
    high: float | None = None
    is_low_open: bool = False
    is_high_open: bool = False
    # The rules that it was taken from.
    rules: tuple[str, ...] = ()

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest value in range."""
        low = -math.inf if self.low is None else self.low
        high = math.inf if self.high is None else self.high
        return (
            math.nextafter(low, math.inf) if self.is_low_open else low,
            math.nextafter(high, -math.inf) if self.is_high_open else high,
        )

    def within(self, other: "Range") -> "Range":
        below = max(self, other, key=lambda each: each.bounds[0])
        above = min(self, other, key=lambda each: each.bounds[1])
        rules = tuple(dict.fromkeys((*below.rules, *above.rules)))
        return Range(below.low, above.high, below.is_low_open, above.is_high_open, rules)


def parse_ranges(texts: Iterable[str]) -> dict[str, Range]:
    """Read texts such as "temperature=2..8" and "humidity=..80"."""
    ranges = {}
    for text in filter(None, map(str.strip, texts)):
        number = r"\s*([-+]?\d+(?:\.\d+)?)?\s*"
        match = re.fullmatch(rf"(.+?)\s*={number}\.\.{number}", text)
        if not match or not (match[2] or match[3]):
            raise UsageError(
                f"{text[:80]!r} is not a range; write one like temperature=2..8 or humidity=..80"
            )
        low, high = (None if each is None else float(each) for each in (match[2], match[3]))
        if low is not None and high is not None and low > high:
            raise UsageError(f"the range {text!r} must have its lower bound first")
        ranges[match[1].lower()] = Range(low, high)
    return ranges


def plain_rules(queries: Mapping[str, str]) -> dict[str, Plan]:
    """The rules that hold whatever else is going on. One whose plug-in is gone is left out."""
    rules = {}
    for name, text in queries.items():
        with suppress(QueryError):
            plan = parse(text)
            is_pattern = isinstance(plan.window, Instant) and plan.window.followed_by
            if plan.is_rule and not (plan.where or is_pattern):
                rules[name] = plan
    return rules


def implied_range(rules: Mapping[str, Plan], source: str, field: str) -> Range | None:
    """The widest range in which none of the rules would be true of this field."""
    found = None
    for name, plan in rules.items():
        for subject, sign, level in _limits(plan.outputs[0].expression, is_negated=False):
            if subject.name == field and plan.selects(source) and matches(source, subject.sources):
                if sign.startswith("<"):
                    limit = Range(low=level, is_low_open=sign == "<=", rules=(name,))
                else:
                    limit = Range(high=level, is_high_open=sign == ">=", rules=(name,))
                found = found.within(limit) if found else limit
    return found


def _limits(condition: Expression, is_negated: bool) -> Iterator[tuple[Field, str, float]]:
    """The comparisons of a field with a number, any one of which makes the condition true."""
    if isinstance(condition, Not):
        yield from _limits(condition.operand, not is_negated)
    elif isinstance(condition, Binary) and condition.sign == ("AND" if is_negated else "OR"):
        yield from _limits(condition.left, is_negated)
        yield from _limits(condition.right, is_negated)
    elif isinstance(condition, Binary) and condition.sign in _NEGATED:
        sign = _NEGATED[condition.sign] if is_negated else condition.sign
        subject, level = condition.left, condition.right
        if isinstance(subject, Number):
            subject, level, sign = level, subject, _MIRRORED[sign]
        if isinstance(subject, Aggregate) and subject.operator in _LEVELS:
            subject = subject.argument
        if isinstance(subject, Field) and isinstance(level, Number):
            yield subject, sign, level.value
