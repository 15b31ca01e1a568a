"""The tree of an expression, and its evaluation. As in SQL, None (null) means unknown."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import TypeVar

from bide.operators.table import OPERATORS, Operator
from bide.query.functions import FUNCTIONS, Function

_T = TypeVar("_T")
# An expression as a function of the data that its leaves read.
Evaluator = Callable[[_T], float | None]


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

    def __hash__(self) -> int:
        # Each result looks up its aggregates, and the default would walk the whole argument.
        return hash(self.operator)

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


def evaluate(expression: Expression, look_up: Callable[[Leaf], float | None]) -> float | None:
    """The value, which is a bool for a condition. To evaluate one often, use `compiled`."""

    def read(part: Expression) -> Evaluator[None] | None:
        return (lambda _: look_up(part)) if isinstance(part, Leaf) else None

    return compiled(expression, read)(None)


def over_values(expression: Expression) -> Evaluator[Mapping[str, float]]:
    """The expression as a function of one reading's values."""

    def read(part: Expression) -> Evaluator[Mapping[str, float]] | None:
        return (lambda values: values.get(part.name)) if isinstance(part, Field) else None

    return compiled(expression, read)


def compiled(
    expression: Expression, read: Callable[[Expression], Evaluator[_T] | None]
) -> Evaluator[_T]:
    """The expression as a function. `read` gives the function for a leaf, or for any other part."""
    if given := read(expression):
        return given
    operands = [compiled(each, read) for each in operands_of(expression)]
    match expression:
        case Number(value):
            return lambda _: value
        case Binary("AND" | "OR" as sign):
            return _logical(sign == "OR", *operands)
        case Binary(sign, _, Number(level)) if sign in COMPARISONS:
            return _threshold(COMPARISONS[sign], operands[0], level)
        case Binary(sign):
            return _binary(ARITHMETIC.get(sign) or COMPARISONS[sign], *operands)
        case Not():
            return lambda data: None if (truth := operands[0](data)) is None else not truth
        case IsNull():
            return lambda data: operands[0](data) is None
        case Call():
            function = expression.definition
            return lambda data: function([operand(data) for operand in operands])
        case Case(conditions):
            return _case(operands[: len(conditions)], operands[len(conditions) :])
    return lambda _: None


def _logical(decisive: bool, left: Evaluator[_T], right: Evaluator[_T]) -> Evaluator[_T]:
    """One side with the decisive truth settles it, even if the other is unknown."""

    def value_of(data: _T) -> bool | None:
        one, other = left(data), right(data)
        if one is decisive or other is decisive:
            return decisive
        return None if one is None or other is None else not decisive

    return value_of


def _threshold(
    compare: Callable[[float, float], bool], left: Evaluator[_T], level: float
) -> Evaluator[_T]:
    return lambda data: None if (value := left(data)) is None else compare(value, level)


def _binary(
    operate: Callable[[float, float], float], left: Evaluator[_T], right: Evaluator[_T]
) -> Evaluator[_T]:
    def value_of(data: _T) -> float | None:
        one, other = left(data), right(data)
        if one is None or other is None:
            return None
        value = operate(one, other)
        return value if math.isfinite(value) else None

    return value_of


def _case(conditions: list[Evaluator[_T]], results: list[Evaluator[_T]]) -> Evaluator[_T]:
    def value_of(data: _T) -> float | None:
        for condition, result in zip_longest(conditions, results):
            if condition is None or condition(data):
                return result(data)
        return None

    return value_of
