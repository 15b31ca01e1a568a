"""Which way an expression moves when one of its parts does.

Two things follow from that. A comparison that moves one way with a field is a threshold, which a
node can watch. And a comparison that further readings can only move towards true is settled as soon
as it holds, before its window ends.
"""

from collections.abc import Callable, Iterator

from bide.query.expressions import (
    Aggregate,
    Binary,
    Call,
    Expression,
    Field,
    Leaf,
    Not,
    evaluate,
    walk,
)

# 1 if a comparison is true when its left side is high, and -1 if when it is low.
DIRECTIONS = {">": 1, ">=": 1, "<": -1, "<=": -1}
# 1 if it never falls, -1 if it never rises, 0 if it is constant, and None if it may do either.
Trend = int | None


def leaves_of(expression: Expression) -> list[Leaf]:
    return list(dict.fromkeys(p for p in walk(expression) if isinstance(p, Field | Aggregate)))


def operands_joined_by(sign: str, condition: Expression) -> Iterator[Expression]:
    """The parts of a chain of AND, or of OR. Any other condition is its own only part."""
    if isinstance(condition, Binary) and condition.sign == sign:
        yield from operands_joined_by(sign, condition.left)
        yield from operands_joined_by(sign, condition.right)
    else:
        yield condition


def trend_of(expression: Expression, given: Callable[[Expression], Trend]) -> Trend:
    """`given` is the trend of each leaf. For a comparison, rising means from false to true."""
    if not leaves_of(expression):
        return 0
    if (trend := given(expression)) is not None:
        return trend
    match expression:
        case Binary("+", left, right):
            return _together(trend_of(left, given), trend_of(right, given))
        case Binary("-", left, right):
            return _together(trend_of(left, given), _times(-1, trend_of(right, given)))
        case Binary("*" | "/", left, right) if factor := _constant(right):
            return _times(factor, trend_of(left, given))
        case Binary("*", left, right) if factor := _constant(left):
            return _times(factor, trend_of(right, given))
        case Binary(sign, left, right) if sign in DIRECTIONS:
            return _times(DIRECTIONS[sign], trend_of(Binary("-", left, right), given))
        case Call(_, (first, *others)) if expression.definition.keeps_order:
            return None if any(map(leaves_of, others)) else trend_of(first, given)
    return None


def trend_with(expression: Expression, part: Expression) -> Trend:
    """How it moves as this part rises. It is None if it has a leaf outside that part."""
    return trend_of(expression, lambda each: 1 if each == part else None)


def trend_in_window(comparison: Expression) -> Trend:
    """How it moves as a window takes more readings."""

    def given(part: Expression) -> Trend:
        running = part.definition.running if isinstance(part, Aggregate) else None
        return running.trend if running else None

    return trend_of(comparison, given)


def is_settled(
    condition: Expression, look_up: Callable[[Leaf], float | None], truth: bool = True
) -> bool:
    """Whether the aggregates' values so far make it certain to have this truth at the end."""
    return _settle(condition, lambda part, wanted: evaluate(part, look_up) is wanted, truth)


def may_settle_early(condition: Expression) -> bool:
    return _settle(condition, lambda part, wanted: True, True)


def always_settles_early(condition: Expression, truth: bool = True) -> bool:
    """Whether every window in which it is true has a reading that settles it."""
    match condition:
        case Not(operand):
            return always_settles_early(operand, not truth)
        case Binary("AND" | "OR", left, right):
            return always_settles_early(left, truth) and always_settles_early(right, truth)
    return trend_in_window(condition) == (1 if truth else -1)


def _settle(condition: Expression, has: Callable[[Expression, bool], bool], truth: bool) -> bool:
    match condition:
        case Not(operand):
            return _settle(operand, has, not truth)
        case Binary("AND" | "OR" as sign, left, right):
            join = all if (sign == "AND") == truth else any
            return join(_settle(each, has, truth) for each in (left, right))
    return has(condition, truth) and trend_in_window(condition) == (1 if truth else -1)


def _constant(expression: Expression) -> float | None:
    return None if leaves_of(expression) else evaluate(expression, lambda leaf: None)


def _times(factor: float, trend: Trend) -> Trend:
    return trend if trend is None or factor > 0 else -trend


def _together(first: Trend, second: Trend) -> Trend:
    if first is None or second is None or first * second < 0:
        return None
    return first or second
