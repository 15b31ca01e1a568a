"""The unit of a query's output, worked out from the units of the fields that it reads."""

from collections.abc import Iterable, Sequence

from bide.core.globs import matches
from bide.query.expressions import Aggregate, Binary, Call, Case, Expression, Field, Number
from bide.query.plan import Output, Plan
from bide.records import Source

# The usual names of the units that integrals and rates give.
_SIMPLER = {
    **{f"{unit}·h": f"{unit}h" for unit in ("W", "kW", "MW", "A", "mA", "VA", "var")},
    **{f"{unit}h/h": unit for unit in ("W", "kW", "MW", "A", "mA", "VA", "var")},
}


def unit_of(plan: Plan, output: Output, sources: Iterable[Source]) -> str:
    """Empty if there is none, if it is unknown, or if these sources disagree on it."""
    return _unit(output.expression, [each for each in sources if plan.selects(each.name)])


def _unit(expression: Expression, sources: Sequence[Source]) -> str:
    if isinstance(expression, Field):
        named = (each for each in sources if matches(each.name, expression.sources))
        return _only({each.units.get(expression.name, "") for each in named} - {""})
    if isinstance(expression, Aggregate):
        return _fill_in(expression.definition.unit, _unit(expression.argument, sources))
    if isinstance(expression, Call):
        return _fill_in(expression.definition.unit, _shared_unit(expression.arguments, sources))
    if isinstance(expression, Case):
        return _shared_unit(expression.values, sources)
    # A factor may be a change of unit, as in power / 1000, so only sums and differences keep one.
    if isinstance(expression, Binary) and expression.sign in ("+", "-"):
        return _shared_unit((expression.left, expression.right), sources)
    return ""


def _shared_unit(terms: Iterable[Expression], sources: Sequence[Source]) -> str:
    return _only({_unit(term, sources) for term in terms if not isinstance(term, Number)})


def _fill_in(unit: str, argument_unit: str) -> str:
    """In the unit of a function or an operator, "{}" stands for the argument's unit."""
    if "{}" in unit and not argument_unit:
        return ""
    unit = unit.replace("{}", argument_unit).removesuffix("/h·h")
    return _SIMPLER.get(unit, unit)


def _only(units: set[str]) -> str:
    return units.pop() if len(units) == 1 else ""
