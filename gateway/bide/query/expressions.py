"""The tree of an expression, and its evaluation. As in SQL, None (null) means unknown."""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from bide.operators.table import HOLD_PARAMETER, OPERATORS, Operator
from bide.query.functions import FUNCTIONS, Function


@dataclass(frozen=True)
class _Node:
    # Its offset in the query's text, for error messages.
    at: int = field(default=0, compare=False, repr=False, kw_only=True)


@dataclass(frozen=True)
class Number(_Node):
    value: float


@dataclass(frozen=True)
class Field(_Node):
    """A field of the sources that match a glob. The name "*" is any reading, as in COUNT(*)."""

    name: str
    sources: str = "*"


@dataclass(frozen=True)
class Aggregate(_Node):
    """An operator applied to a window, as in AVG(temperature)."""

    operator: str
    argument: "Expression"
    parameter: float | None = None

    @property
    def definition(self) -> Operator:
        return OPERATORS[self.operator]

    @property
    def holds(self) -> bool:
        """Whether it has HOLD, so that each reading stands until the next."""
        return self.parameter is not None and self.definition.parameter is HOLD_PARAMETER


@dataclass(frozen=True)
class Call(_Node):
    """A scalar function applied to single values, as in DISTANCE(x, y, 0, 0)."""

    function: str
    arguments: tuple["Expression", ...]

    @property
    def definition(self) -> Function:
        return FUNCTIONS[self.function]


@dataclass(frozen=True)
class Binary(_Node):
    """Arithmetic, a comparison, AND or OR."""

    sign: str
    left: "Expression"
    right: "Expression"


@dataclass(frozen=True)
class Not(_Node):
    operand: "Expression"


Expression = Number | Field | Aggregate | Call | Binary | Not
# The parts whose values come from outside the expression.
Leaf = Field | Aggregate

ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda left, right: left / right if right else math.nan,
}
COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "!=": operator.ne,
}


def is_condition(expression: Expression) -> bool:
    return isinstance(expression, Not) or (
        isinstance(expression, Binary) and expression.sign not in ARITHMETIC
    )


def walk(expression: Expression) -> Iterator[Expression]:
    """Every part, from left to right, without looking inside aggregates."""
    yield expression
    if isinstance(expression, Binary):
        yield from walk(expression.left)
        yield from walk(expression.right)
    elif isinstance(expression, Not):
        yield from walk(expression.operand)
    elif isinstance(expression, Call):
        for argument in expression.arguments:
            yield from walk(argument)


def replace_fields(expression: Expression, by: Callable[[Field], Expression]) -> Expression:
    """A copy in which each field outside an aggregate is replaced."""
    match expression:
        case Field():
            return by(expression)
        case Not(operand):
            return replace(expression, operand=replace_fields(operand, by))
        case Binary(_, left, right):
            left, right = replace_fields(left, by), replace_fields(right, by)
            return replace(expression, left=left, right=right)
        case Call(_, arguments):
            replaced = tuple(replace_fields(each, by) for each in arguments)
            return replace(expression, arguments=replaced)
    return expression


def fields_in(expression: Expression) -> list[Field]:
    return [part for part in walk(expression) if isinstance(part, Field)]


def aggregates_in(expression: Expression) -> list[Aggregate]:
    return list(dict.fromkeys(part for part in walk(expression) if isinstance(part, Aggregate)))


def evaluate(
    expression: Expression,
    look_up: Callable[[Leaf], float | None],
    compare: Callable[[Binary], bool | None] | None = None,
) -> float | None:
    """The value, which is a bool for a condition. If given, `compare` decides each comparison."""
    if isinstance(expression, Field | Aggregate):
        return look_up(expression)
    if isinstance(expression, Number):
        return expression.value
    if isinstance(expression, Not):
        operand = evaluate(expression.operand, look_up, compare)
        return None if operand is None else not operand
    if isinstance(expression, Call):
        arguments = [evaluate(each, look_up, compare) for each in expression.arguments]
        return expression.definition(arguments)
    sign = expression.sign
    if compare and sign in COMPARISONS:
        return compare(expression)
    left = evaluate(expression.left, look_up, compare)
    right = evaluate(expression.right, look_up, compare)
    if sign in ("AND", "OR"):
        decisive = sign == "OR"
        if left is decisive or right is decisive:
            return decisive
        return None if left is None or right is None else not decisive
    if left is None or right is None:
        return None
    value = (ARITHMETIC.get(sign) or COMPARISONS[sign])(left, right)
    return value if math.isfinite(value) else None
