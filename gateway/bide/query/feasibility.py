"""Finds conditions that no values can meet.

A condition is spelt out as alternatives, each a list of tests that must all pass. Every test that
is a threshold narrows the range of one quantity, and an empty range rules the alternative out. Any
other test is taken to be possible, so a condition is never called impossible by mistake.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import islice, product

from bide.query.expressions import (
    COMPARISONS,
    Aggregate,
    Binary,
    Call,
    Expression,
    Field,
    IsNull,
    Not,
    Number,
    evaluate,
    rewrite,
    walk,
)
from bide.query.trends import leaves_of, trend_with

Bounds = tuple[float, float]
ANYTHING = (-math.inf, math.inf)

_MOST_ALTERNATIVES = 64
# Thresholds are looked for up to this size.
_LARGEST = 1e15
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "=": "!=", "!=": "="}


def can_be_true(condition: Expression, bounds_of: Callable[[Expression], Bounds]) -> bool:
    """`bounds_of` gives the lowest and the highest value of a field, an aggregate or a call."""
    alternatives = _alternatives(condition, True)
    return any(_can_all_pass(tests, bounds_of) for tests in alternatives)


def _alternatives(condition: Expression, truth: bool) -> list[list[Expression]]:
    match condition:
        case Not(operand):
            return _alternatives(operand, not truth)
        case Binary("AND" | "OR" as sign, left, right):
            first, second = _alternatives(left, truth), _alternatives(right, truth)
            both = (one + other for one, other in product(first, second))
            found = both if (sign == "AND") == truth else iter(first + second)
            some = list(islice(found, _MOST_ALTERNATIVES))
            # An alternative without tests stands for all that were left out.
            return some if len(some) < _MOST_ALTERNATIVES else [[]]
        case Binary(sign, _, _) if not truth:
            return [[replace(condition, sign=_OPPOSITES[sign])]]
    return [[condition] if truth else []]


def _can_all_pass(tests: list[Expression], bounds_of: Callable[[Expression], Bounds]) -> bool:
    ranges: dict[Expression, Bounds] = {}
    for test in tests:
        if not isinstance(test, Binary):
            continue
        if not leaves_of(test) and not evaluate(test, lambda leaf: None):
            return False
        if test.left == test.right and not COMPARISONS[test.sign](0, 0):
            return False
        for quantity, (low, high) in _thresholds(test):
            least, most = ranges.get(quantity) or bounds_of(quantity)
            ranges[quantity] = max(low, least), min(high, most)
    are_null = {test.operand for test in tests if isinstance(test, IsNull)}
    has_room = all(low <= high for low, high in ranges.values())
    return has_room and are_null.isdisjoint(ranges) and _are_in_order(ranges)


def _are_in_order(ranges: Mapping[Expression, Bounds]) -> bool:
    """No level of a window, such as its mean, lies below its MIN or above its MAX."""
    levels = [
        each
        for each in ranges
        if isinstance(each, Aggregate) and each.definition.lies_among_readings
    ]
    for extreme, other in product(levels, levels):
        if (running := extreme.definition.running) and extreme.argument == other.argument:
            lower, upper = (extreme, other) if running.trend < 0 else (other, extreme)
            if ranges[lower][0] > ranges[upper][1]:
                return False
    return True


def _thresholds(test: Binary) -> Iterator[tuple[Expression, Bounds]]:
    signs = {"=": (">=", "<="), "!=": ()}.get(test.sign, (test.sign,))
    for sign in signs:
        if found := _threshold(replace(test, sign=sign)):
            yield found


@lru_cache(maxsize=1024)
def _threshold(test: Binary) -> tuple[Expression, Bounds] | None:
    """The innermost quantity with which the test moves one way, and the values that pass."""
    quantities = [part for part in walk(test) if isinstance(part, Field | Aggregate | Call)]
    quantity = next((each for each in reversed(quantities) if trend_with(test, each)), None)
    if quantity is None:
        return None
    trend = trend_with(test, quantity) or 0

    def passes(signed: float) -> bool:
        filled = rewrite(test, lambda part: Number(trend * signed) if part == quantity else None)
        return evaluate(filled, lambda leaf: None) is True

    failing, passing = -_LARGEST, _LARGEST
    if passes(failing) or not passes(passing):
        return None
    while failing < (middle := (failing + passing) / 2) < passing:
        failing, passing = (failing, middle) if passes(middle) else (middle, passing)
    return quantity, (passing, math.inf) if trend > 0 else (-math.inf, -passing)
