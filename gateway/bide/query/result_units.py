"""The unit of a query's output, worked out from the units of the fields that it reads."""

from collections.abc import Iterable, Sequence

from bide.core.globs import matches
from bide.operators.table import OPERATORS
from bide.query.expressions import Aggregate, Binary, Expression, Field, Number, is_condition
from bide.query.plan import Output, Plan
from bide.records import Source


def unit_of(plan: Plan, output: Output, sources: Iterable[Source]) -> str:
    """Empty if there is none, if it is unknown, or if these sources disagree on it."""
    return _unit(output.expression, [each for each in sources if plan.selects(each.name)])


def _unit(expression: Expression, sources: Sequence[Source]) -> str:
    if isinstance(expression, Field):
        named = (each for each in sources if matches(each.name, expression.sources))
        return _only({each.units.get(expression.name, "") for each in named} - {""})
    if isinstance(expression, Aggregate) and OPERATORS[expression.operator].keeps_unit:
        return _unit(expression.argument, sources)
    if isinstance(expression, Binary) and not is_condition(expression):
        return _unit_of_arithmetic(expression, sources)
    return ""


def _unit_of_arithmetic(expression: Binary, sources: Sequence[Source]) -> str:
    # A factor may be a change of unit, as in power / 1000, so only sums and differences keep one.
    if expression.sign not in ("+", "-"):
        return ""
    terms = (expression.left, expression.right)
    return _only({_unit(term, sources) for term in terms if not isinstance(term, Number)})


def _only(units: set[str]) -> str:
    return units.pop() if len(units) == 1 else ""
