"""The tree of an expression, and its evaluation. As in SQL, None (null) means unknown."""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from bide.operators.table import OPERATORS, Operator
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
        row = OPERATORS[self.operator]
        return row.with_hold if row.with_hold and self.parameter else row

    @property
    def holds(self) -> bool:
        return self.definition.holds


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


@dataclass(frozen=True)
class IsNull(_Node):
    operand: "Expression"


@dataclass(frozen=True)
class Case(_Node):
    """CASE WHEN … THEN … END. If there is one more value than conditions, it is the ELSE."""

    conditions: tuple["Expression", ...]
    values: tuple["Expression", ...]


Expression = Number | Field | Aggregate | Call | Binary | Not | IsNull | Case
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
    return isinstance(expression, Not | IsNull) or (
        isinstance(expression, Binary) and expression.sign not in ARITHMETIC
    )


def operands_of(expression: Expression) -> tuple[Expression, ...]:
    """The expressions directly inside this one. An aggregate's argument is not among them."""
    match expression:
        case Binary(_, left, right):
            return left, right
        case Not(operand) | IsNull(operand):
            return (operand,)
        case Call(_, arguments):
            return arguments
        case Case(conditions, values):
            return *conditions, *values
    return ()


def walk(expression: Expression) -> Iterator[Expression]:
    """Every part, without looking inside aggregates."""
    yield expression
    for operand in operands_of(expression):
        yield from walk(operand)


def replace_fields(expression: Expression, by: Callable[[Field], Expression]) -> Expression:
    """A copy in which each field outside an aggregate is replaced."""
    return rewrite(expression, lambda part: by(part) if isinstance(part, Field) else None)


def rewrite(expression: Expression, by: Callable[[Expression], Expression | None]) -> Expression:
    """A copy in which each part is replaced for which `by` gives a replacement."""
    if replacement := by(expression):
        return replacement
    match expression:
        case Not(operand) | IsNull(operand):
            return replace(expression, operand=rewrite(operand, by))
        case Binary(_, left, right):
            return replace(expression, left=rewrite(left, by), right=rewrite(right, by))
        case Call(_, arguments):
            return replace(expression, arguments=tuple(rewrite(each, by) for each in arguments))
        case Case(conditions, values):
            conditions = tuple(rewrite(each, by) for each in conditions)
            values = tuple(rewrite(each, by) for each in values)
            return replace(expression, conditions=conditions, values=values)
    return expression


def fields_in(expression: Expression) -> list[Field]:
    return [part for part in walk(expression) if isinstance(part, Field)]


def aggregates_in(expression: Expression) -> list[Aggregate]:
    return list(dict.fromkeys(part for part in walk(expression) if isinstance(part, Aggregate)))


def looks_for_null(expression: Expression) -> bool:
    """Whether it says what to do about a missing value, with IS NULL or COALESCE."""
    return any(
        isinstance(part, IsNull) or (isinstance(part, Call) and part.definition.takes_nulls)
        for part in walk(expression)
    )


def required_fields(expression: Expression) -> set[str]:
    """The names of the fields without which it is always null."""
    if isinstance(expression, Field):
        return {expression.name}
    if isinstance(expression, IsNull):
        return set()
    operands = [required_fields(each) for each in operands_of(expression)]
    match expression:
        case Case(_, values):
            return set.intersection(*map(required_fields, values))
        case Binary("AND" | "OR"):
            return set.intersection(*operands)
        case Call() if expression.definition.takes_nulls:
            return set.intersection(*operands)
    return set().union(*operands)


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
    if isinstance(expression, IsNull):
        return evaluate(expression.operand, look_up, compare) is None
    if isinstance(expression, Case):
        for condition, result in zip_longest(expression.conditions, expression.values):
            if condition is None or evaluate(condition, look_up, compare):
                return evaluate(result, look_up, compare)
        return None
    return _evaluate_binary(expression, look_up, compare)


def _evaluate_binary(
    expression: Binary,
    look_up: Callable[[Leaf], float | None],
    compare: Callable[[Binary], bool | None] | None,
) -> float | None:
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
