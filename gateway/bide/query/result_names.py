"""The names of results that have no alias, such as avg_temperature.

Topics, stored results and Home Assistant's entities are known by these, so they must not change.
"""

import re
from collections import Counter
from collections.abc import Mapping

from bide.query.builder import Item
from bide.query.expressions import (
    Aggregate,
    Binary,
    Call,
    Case,
    Expression,
    Field,
    IsNull,
    Not,
    Number,
)
from bide.query.mistake import OffsetError
from bide.query.plan import Output

# Any other sign is "vs".
_SIGN_WORDS = {"+": "plus", "-": "minus", "*": "times", "/": "over"}
# Inside DURATION and CASE, the direction of a comparison is what tells two results apart.
_CONDITION_WORDS = _SIGN_WORDS | {
    ">": "over",
    ">=": "from",
    "<": "under",
    "<=": "up_to",
    "=": "is",
    "!=": "is_not",
    "AND": "and",
    "OR": "or",
}


def name_outputs(items: list[Item]) -> tuple[Output, ...]:
    """Name the results that have no alias. A name is spelt in full only if two would clash."""
    short = Counter(alias or _name(expression, False) for expression, alias in items)
    outputs: dict[str, Output] = {}
    for expression, alias in items:
        name = alias or _name(expression, in_full=short[_name(expression, False)] > 1)
        if name in outputs:
            raise OffsetError(expression.at, f"two results are named {name!r}; rename one with AS")
        outputs[name] = Output(name, expression)
    return tuple(outputs.values())


def _name(expression: Expression, in_full: bool, signs: Mapping[str, str] = _SIGN_WORDS) -> str:
    def name_of(part: Expression, signs: Mapping[str, str] = signs) -> str:
        return _name(part, in_full, signs)

    match expression:
        case Number(value):
            words = [f"{value:g}"]
        case Field(name, sources):
            words = [sources if in_full else "", name]
        case Aggregate(operator, argument) if expression.definition.takes_a_condition:
            words = [operator, name_of(argument, _CONDITION_WORDS)]
        case Aggregate(operator, argument, parameter):
            detail = "" if parameter is None else "hold" if expression.holds else f"{parameter:g}"
            words = [operator, name_of(argument), detail if in_full else ""]
        case Call(function, arguments):
            named = arguments if expression.definition.names_arguments else ()
            words = [function, *map(name_of, named)]
        case Binary(sign, left, right):
            words = [name_of(left), signs.get(sign, "vs"), name_of(right)]
        case Not(operand):
            words = ["not", name_of(operand)]
        case IsNull(operand):
            words = [name_of(operand), "is_null"]
        case Case(conditions):
            words = ["case", name_of(conditions[0], _CONDITION_WORDS)]
    return re.sub(r"[\W_]+", "_", "_".join(words)).strip("_").lower()
