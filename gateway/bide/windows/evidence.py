"""Finds the value that made a rule over a window true or false, for its alarm to quote."""

from collections.abc import Mapping

from bide.core.notifications import AlarmReading
from bide.operators.pane import Pane, Span
from bide.operators.table import Answer
from bide.query.expressions import (
    COMPARISONS,
    Aggregate,
    Binary,
    Expression,
    Leaf,
    aggregates_in,
    evaluate,
    walk,
)
from bide.query.plan import Output, Plan
from bide.query.result_units import unit_of
from bide.records import Source, VirtualSource
from bide.windows.stream import Stream


def window_evidence(
    plan: Plan,
    truth: bool,
    answers: Mapping[Leaf, Answer],
    panes: Mapping[Stream, Pane],
    span: Span,
) -> AlarmReading | None:
    """`answers` and `panes` are those of one group."""
    aggregate = deciding_aggregate(plan.outputs[0].expression, truth, answers)
    if aggregate is None or (value := answers[aggregate].value) is None:
        return None
    input = plan.aggregates[aggregate]
    own = [(stream.source, pane) for stream, pane in panes.items() if stream.input is input]
    sources = [source for source, _ in own]
    unit = unit_of(plan, Output("", aggregate), sources)
    if len(sources) > 1 and truth:
        # One source may account for the value alone, as it does for a MIN.
        answer, parameter = aggregate.definition.answer, aggregate.parameter
        sources = [each for each, pane in own if answer([pane], span, parameter).value == value]
    name = real_name(sources[0], span.start_ms, span.end_ms) if len(sources) == 1 else None
    field = input.field or ", ".join(sorted(input.fields))
    return AlarmReading(field, value, unit, name, aggregate.operator)


def real_name(source: Source, start_ms: int, end_ms: int) -> str | None:
    """The name of a slot that sources fill in turn would mean nothing to the reader."""
    return source.real_name(start_ms, end_ms) if isinstance(source, VirtualSource) else source.name


def deciding_aggregate(
    condition: Expression, truth: bool, answers: Mapping[Leaf, Answer]
) -> Aggregate | None:
    """The first in a comparison that agrees with the rule, or else the first of all."""
    agreeing = (
        part
        for part in walk(condition)
        if isinstance(part, Binary)
        and part.sign in COMPARISONS
        and evaluate(part, lambda leaf: answers[leaf].value) is truth
    )
    return next(iter(aggregates_in(next(agreeing, condition))), None)
