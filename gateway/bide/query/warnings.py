"""Warnings about a query that is valid, but is unlikely to do what its author meant."""

import math
from collections.abc import Iterator, Sequence

from bide.core.calibration import UNCALIBRATED
from bide.core.globs import matches
from bide.core.physics import possible_range
from bide.core.times import HOUR_MS, SECOND_MS, describe_duration
from bide.query.expressions import Aggregate, Binary, Call, Expression, Field, Number, walk
from bide.query.feasibility import ANYTHING, Bounds, can_be_true
from bide.query.mistake import QueryError
from bide.query.plan import Instant, Last, Plan, Range
from bide.query.trends import operands_joined_by
from bide.records import Source
from bide.settings import Settings

_NEVER = "this rule can never be true"


def rule_warnings(
    name: str, plan: Plan, settings: Settings | None = None, sources: Sequence[Source] = ()
) -> list[QueryError]:
    """With sources, it also knows which of their values Bide would reject."""
    found = list(dict.fromkeys(_about_comparisons(plan)))
    if plan.is_rule:
        read = [source for source in sources if plan.reads(source)]
        found = found or list(_about_condition(plan, settings or Settings(), read))
        found[:0] = _about_lifetime(plan)
    return [QueryError(plan.text, at, problem, name) for at, problem in found]


def _about_comparisons(plan: Plan) -> Iterator[tuple[int, str]]:
    """It is natural to write BETWEEN -15 AND -25, or x = NULL. No value meets either."""
    second_step = plan.window.followed_by if isinstance(plan.window, Instant) else None
    expressions = (
        *(each.expression for each in plan.outputs),
        *(each.expression for each in plan.aggregates.values()),
        *filter(None, (second_step, plan.where, plan.having)),
    )
    for part in (part for expression in expressions for part in walk(expression)):
        match part:
            case Binary("AND", Binary(">=", _, Number(low)), Binary("<=", _, Number(high))):
                # The comparisons that BETWEEN stands for have its place in the text.
                if low > high and part.left.at == part.at:
                    fix = f"put the lower number first: BETWEEN {high:.15g} AND {low:.15g}"
                    yield part.at, f"this BETWEEN can never be true; {fix}"
            case Binary("=" | "!=" as sign, _, Field("null")):
                fix = "IS NULL" if sign == "=" else "IS NOT NULL"
                yield part.at, f"this reads a field named null; for a missing value, write {fix}"


def _about_lifetime(plan: Plan) -> Iterator[tuple[int, str]]:
    if not (plan.selection and (lifetime_ms := plan.selection.lifetime_ms)):
        return
    at, sustained = plan.selection.lifetime_at, plan.sustained
    ending = f"FOR ends this rule {describe_duration(lifetime_ms)} after it is added"
    if sustained is None:
        yield at, f"{ending}; to wait until the condition has held that long, write SUSTAINED"
    elif not sustained.in_ticks and sustained.amount >= lifetime_ms:
        yield at, f"{_NEVER}: {ending}, before SUSTAINED is over"


def _about_condition(
    plan: Plan, settings: Settings, sources: Sequence[Source]
) -> Iterator[tuple[int, str]]:
    def by_nature(quantity: Expression) -> Bounds:
        return _natural_bounds(plan, quantity)

    def as_screened(quantity: Expression) -> Bounds:
        field = quantity
        if isinstance(quantity, Aggregate) and quantity.definition.lies_among_readings:
            field = quantity.argument
        if isinstance(field, Field):
            return _accepted(field, settings, sources)
        return by_nature(quantity)

    is_instant = isinstance(plan.window, Instant)
    second_step = plan.window.followed_by if isinstance(plan.window, Instant) else None
    for step in filter(None, (plan.outputs[0].expression, second_step)):
        parts = list(operands_joined_by("AND", step))
        impossible = [part for part in parts if not can_be_true(part, by_nature)]
        rejected = [part for part in parts if not can_be_true(part, as_screened)]
        if impossible:
            yield impossible[0].at, f"{_NEVER}: no value meets this"
        elif rejected:
            yield rejected[0].at, f"{_NEVER}: Bide rejects every reading that would meet this"
        elif not can_be_true(step, by_nature):
            # On single readings, each comparison may be met by another source.
            is_shared = is_instant and "source" not in plan.group_by
            lead = "no one source can make this rule true" if is_shared else _NEVER
            yield step.at, f"{lead}: no value meets all of its comparisons; did you mean OR?"
        elif plan.where and not can_be_true(
            Binary("AND", step, plan.where) if is_instant else plan.where, by_nature
        ):
            yield plan.where.at, f"{_NEVER}: WHERE leaves out every reading that would meet it"


def _natural_bounds(plan: Plan, quantity: Expression) -> Bounds:
    if isinstance(quantity, Call):
        return (0, math.inf) if quantity.definition.is_size else ANYTHING
    if not (isinstance(quantity, Aggregate) and quantity.definition.is_never_negative):
        return ANYTHING
    window, operator, is_one_source = plan.window, quantity.definition, "source" in plan.group_by
    if is_one_source and operator.takes_star and isinstance(window, Last):
        return 0, window.readings
    if is_one_source and operator.takes_a_condition and isinstance(window, Range):
        # A window that goes by the wall clock gains an hour when summer time ends.
        length_ms = window.length.amount + HOUR_MS * (window.slide.amount > HOUR_MS)
        return 0, math.inf if window.length.in_ticks else length_ms / SECOND_MS
    return 0, math.inf


def _accepted(field: Field, settings: Settings, sources: Sequence[Source]) -> Bounds:
    """The values of this field that the screening of any source lets through."""
    ends: list[float] = []
    for source in sources:
        if field.name not in source.units or not matches(source.name, field.sources):
            continue
        if preset := settings.presets_of(source.name).get(field.name):
            calibration = settings.calibration_of(source.name).get(field.name, UNCALIBRATED)
            if preset.min is None or preset.max is None:
                return ANYTHING
            ends += calibration.apply(preset.min), calibration.apply(preset.max)
        else:
            ends += possible_range(field.name, source.units[field.name])
    return (min(ends), max(ends)) if ends else ANYTHING
