"""A closed window's panes, turned into results."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec.structs import replace

from bide.core.times import NEVER, format_time
from bide.operators.pane import Carry, Pane, SourceStatus, Span
from bide.operators.table import Answer
from bide.query.expressions import Aggregate, Expression, Leaf, evaluate, is_condition
from bide.query.plan import Input, Output
from bide.records import ClosedWindow, Result, Source
from bide.windows.context import Context, Group, Labels
from bide.windows.evidence import window_evidence
from bide.windows.stream import Stream

Panes = Mapping[Stream, Pane]


def report(
    context: Context,
    window: ClosedWindow,
    panes: Panes,
    flags: Sequence[str] = (),
    until_ms: int = NEVER,
) -> list[Result]:
    """The results of a window, given each stream's sum over it. No time after `until_ms` counts."""
    span = Span(window.start_ms, min(window.end_ms, until_ms))
    if flags:
        window = replace(window, flags=(*window.flags, *flags))
    groups: dict[Group, dict[Stream, Pane]] = {}
    for stream, pane in panes.items():
        if pane.used or _is_expected(stream.source, pane.status, window, context.plan.require_all):
            groups.setdefault(stream.group, {})[stream] = pane
    bounds = format_time(window.start_ms, context.zone), format_time(window.end_ms, context.zone)
    results = []
    for group, members in groups.items():
        results += _GroupReport(context, window, span, members).results(group, bounds)
    return results


def _is_expected(
    source: Source, status: SourceStatus, window: ClosedWindow, require_all: bool
) -> bool:
    """Whether a stream that has no reading in this window still counts in it."""
    if status.is_dormant:
        return False
    if status.released_ms is not None:
        return window.start_ms < status.released_ms and not require_all
    return require_all or (source.first_ms is not None and source.first_ms < window.end_ms)


class _Coverage:
    """How much of one input a group has."""

    __slots__ = ("expected", "flags", "on_change", "panes", "rejected", "silent", "used")

    def __init__(self) -> None:
        self.panes: list[Pane] = []
        self.silent: list[Pane] = []
        self.used = self.expected = self.rejected = 0
        self.flags: set[str] = set()
        # Silence from a source that reports on change is not loss, so it gives no margin.
        self.on_change = False

    def add(self, pane: Pane, span: Span) -> None:
        self.panes.append(pane)
        if pane.first is None:
            self.silent.append(pane)
        self.used += pane.used
        self.rejected += pane.rejected
        self.flags |= pane.flags
        self.on_change |= pane.status.on_change
        if (every_ms := pane.status.every_ms) and not pane.status.on_change:
            ticks = -span.start_ms // every_ms - -span.end_ms // every_ms
            self.expected += ticks
            if pane.skipped:
                self.expected -= min(pane.skipped, max(0, ticks - pane.used - pane.rejected))
        else:
            self.expected += pane.used + pane.rejected


class _GroupReport:
    """The results of one window for one group of GROUP BY."""

    def __init__(self, context: Context, window: ClosedWindow, span: Span, members: Panes) -> None:
        self._context = context
        self._window = window
        self._members = members
        self._span = span
        self._coverage: defaultdict[Input, _Coverage] = defaultdict(_Coverage)
        self._error_limit = math.inf
        for stream, pane in members.items():
            self._coverage[stream.input].add(self._without_stale_value(stream, pane), span)
            if pane.status.error_limit is not None:
                self._error_limit = min(self._error_limit, pane.status.error_limit)
        self._answers: dict[Leaf, Answer] = {}
        for aggregate, input in context.plan.aggregates.items():
            self._answers[aggregate] = self._answer(aggregate, self._coverage[input])

    def results(self, group: Group, bounds: tuple[str, str]) -> list[Result]:
        plan = self._context.plan
        if plan.having and evaluate(plan.having, self._value_of) is not True:
            return []
        labels = self._context.labels(group)
        results = [self._result(output, labels, bounds) for output in plan.outputs]
        history, truth = self._context.history, results[0].value
        if plan.is_rule and truth is not None and history.remembers:
            reading = window_evidence(plan, bool(truth), self._answers, self._members, self._span)
            if reading:
                history.save_evidence(results[0], reading)
        return results

    def _without_stale_value(self, stream: Stream, pane: Pane) -> Pane:
        """The reading before the window is not used if it has expired, or its source is lost."""
        is_lost = pane.first is None and pane.status.is_lost
        needed_until_ms = pane.first[0] if pane.first else self._span.end_ms
        if is_lost or (pane.before and needed_until_ms - pane.before[0] > stream.expiry_ms):
            pane = pane.followed_by()
            pane.carry = Carry(usual_step=pane.carry.usual_step)
            pane.flag(*["lost"] * is_lost)
        return pane

    def _answer(self, aggregate: Aggregate, coverage: _Coverage) -> Answer:
        operator, plan = aggregate.definition, self._context.plan
        answer = operator.answer(coverage.panes, self._span, aggregate.parameter)
        if answer.value is None and plan.is_rule and operator.of_nothing is not None:
            return Answer(operator.of_nothing)
        if coverage.silent and answer.value is not None and _is_partial(answer, coverage.silent):
            if plan.require_all:
                return Answer(None, flags=("partial",))
            answer = answer._replace(flags=(*answer.flags, "partial"))
        return answer._replace(margin=None) if plan.baseline or coverage.on_change else answer

    def _value_of(self, leaf: Leaf) -> float | None:
        return self._answers[leaf].value

    def _result(self, output: Output, labels: Labels, bounds: tuple[str, str]) -> Result:
        context, expression = self._context, output.expression
        value, margin, own_flags = (
            self._answers[expression] if type(expression) is Aggregate else self._compound(output)
        )
        flags = {*self._window.flags, *own_flags}
        used = expected = rejected = 0
        for each in context.plan.inputs_of[output.name]:
            coverage = self._coverage[each]
            used += coverage.used
            expected += coverage.expected
            rejected += coverage.rejected
            flags |= coverage.flags
        if self._error_limit < math.inf and output.has_margin and self._exceeds(output, margin):
            flags.add("error_exceeded")
        source, tags = labels
        return Result(
            context.name,
            source,
            output.name,
            *bounds,
            value,
            margin,
            used,
            expected,
            rejected,
            closed_by=self._window.closed_by,
            revision=0,
            flags=tuple(sorted(flags)) if flags else (),
            tags=tags,
        )

    def _compound(self, output: Output) -> Answer:
        value = evaluate(output.expression, self._value_of)
        flags = tuple(flag for each in output.aggregates for flag in self._answers[each].flags)
        if not isinstance(value, bool):
            return Answer(
                value, None if value is None else self._carried_margin(output, value), flags
            )
        is_borderline = any(other is not value for pair in self._extremes(output) for other in pair)
        return Answer(value, None, (*flags, "borderline") if is_borderline else flags)

    def _exceeds(self, output: Output, margin: float | None) -> bool:
        margins = [margin]
        if is_condition(output.expression):
            margins = [self._answers[each].margin for each in output.aggregates]
        return any(each is None or each > self._error_limit for each in margins)

    def _carried_margin(self, output: Output, value: float) -> float | None:
        """Margins add up through arithmetic, since one source's errors are not independent."""
        if any(self._answers[each].margin is None for each in output.aggregates):
            return None
        margin = 0.0
        for low, high in self._extremes(output):
            if low is None or high is None:
                return None
            margin += max(abs(low - value), abs(high - value))
        return margin

    def _extremes(self, output: Output) -> Iterable[tuple[float | None, float | None]]:
        """The expression's values with each aggregate in turn at either end of its margin."""
        for aggregate in output.aggregates:
            value, margin, _ = self._answers[aggregate]
            if value is not None and margin:
                yield (
                    _with(output.expression, self._value_of, aggregate, value - margin),
                    _with(output.expression, self._value_of, aggregate, value + margin),
                )


def _is_partial(answer: Answer, silent: Iterable[Pane]) -> bool:
    """A silent stream still has its part in the answer if its last value was held."""
    return "held" not in answer.flags or any(pane.carry.held is None for pane in silent)


def _with(
    expression: Expression, look_up: Callable[[Leaf], float | None], leaf: Leaf, value: float
) -> float | None:
    return evaluate(expression, lambda each: value if each == leaf else look_up(each))
