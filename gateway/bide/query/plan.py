"""The plan: a query that has been parsed and checked, in the form that the engine runs."""

from binascii import crc32
from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from dataclasses import field as dataclass_field
from functools import cached_property
from typing import Self

from bide.core.globs import matches
from bide.core.times import DAY_MS
from bide.operators.tallies import TallyKind
from bide.query.expressions import (
    Aggregate,
    Evaluator,
    Expression,
    Field,
    aggregates_in,
    fields_in,
    looks_for_null,
    over_values,
    required_fields,
)
from bide.query.quality import Selection
from bide.query.trends import may_settle_early
from bide.records import Source
from bide_node.distribution import ONE
from bide_node.plan import DEADLINE_TICKS_PER_READING
from bide_node.stopping import AUTOMATIC, DEFAULT_MEMORY_TICKS, Policy


@dataclass(frozen=True)
class Length:
    """A duration in milliseconds, ticks or months. A tick is one period of the sources."""

    # For months, the most milliseconds that they can last.
    amount: int
    in_ticks: bool = False
    # Left out of the repr, from which the ids of nodes' summaries are made.
    months: int = dataclass_field(default=0, repr=False)

    @classmethod
    def of_months(cls, months: int) -> Self:
        years, rest = divmod(months, 12)
        return cls((366 * years + 31 * rest) * DAY_MS, months=months)

    def ms(self, tick_ms: int) -> int:
        return self.amount * tick_ms if self.in_ticks else self.amount


@dataclass(frozen=True)
class Range:
    """[RANGE length SLIDE slide]: windows by the clock."""

    length: Length
    slide: Length

    @property
    def follows_the_calendar(self) -> bool:
        """Whether it counts months. If so, each of its windows starts and ends at midnight."""
        return bool(self.length.months or self.slide.months)


@dataclass(frozen=True)
class Since:
    """[SINCE 06:00]: a window that starts at a time of day, and grows until the next."""

    time_of_day_ms: int
    slide: Length


@dataclass(frozen=True)
class Last:
    """[LAST n READINGS]: each source's latest usable readings."""

    readings: int
    slide: int


@dataclass(frozen=True)
class Enough:
    """[ENOUGH n READINGS]: a window that closes when its stopping rule has enough readings."""

    readings: int
    each: bool = False
    # Either of these makes the stopping rule DAQM. With neither, it is DQM.
    aging: float | None = None
    cost: float | None = None
    within: Length | None = None
    model: int = AUTOMATIC
    memory_ticks: int = DEFAULT_MEMORY_TICKS

    @property
    def is_daqm(self) -> bool:
        return self.aging is not None or self.cost is not None

    def policy(self) -> Policy:
        aging = max(1, round((self.aging or 1) * ONE)) if self.is_daqm else 0
        cost = round((self.cost or 0) * ONE)
        return Policy(self.readings, aging, cost, self.model, self.memory_ticks)

    def deadline_ms(self, tick_ms: int) -> int:
        """How long a live window may stay open. In a replay it applies only if WITHIN is given."""
        default = Length(DEADLINE_TICKS_PER_READING * self.readings, in_ticks=True)
        return (self.within or default).ms(tick_ms)


@dataclass(frozen=True)
class Instant:
    """No window: a rule that acts on single readings."""

    # For a pattern, the time allowed between its steps; otherwise how long a reading counts.
    within: Length | None = None
    hysteresis: float | None = None
    followed_by: Expression | None = None


Window = Range | Since | Last | Enough | Instant


@dataclass(frozen=True)
class Output:
    """One named result of each window."""

    name: str
    expression: Expression

    @cached_property
    def aggregates(self) -> list[Aggregate]:
        return aggregates_in(self.expression)

    @cached_property
    def has_margin(self) -> bool:
        return bool(self.aggregates) and all(each.definition.has_margin for each in self.aggregates)


@dataclass(frozen=True, eq=False)
class Input:
    """An argument of one or more aggregates. Its values from one source make a stream."""

    expression: Expression
    sources: str
    fields: frozenset[str]
    tallies: tuple[TallyKind, ...]

    @cached_property
    def field(self) -> str | None:
        """The field's name if the input is a bare field, and otherwise None."""
        return self.expression.name if isinstance(self.expression, Field) else None

    def can_come_from(self, fields: Set[str]) -> bool:
        """Whether a source with these fields can give it a value."""
        return self._required <= fields and not (self.fields and self.fields.isdisjoint(fields))

    def value_in(self, values: Mapping[str, float]) -> float | None:
        """Its value in one reading. A condition gives 1 or 0."""
        # Otherwise CASE would give its ELSE for a reading of other fields.
        if self.fields.isdisjoint(values) and not self._looks_for_null:
            return None
        value = self._evaluate(values)
        return None if value is None else float(value)

    @cached_property
    def _evaluate(self) -> Evaluator[Mapping[str, float]]:
        return over_values(self.expression)

    @cached_property
    def _required(self) -> set[str]:
        return required_fields(self.expression) - {"*"}

    @cached_property
    def _looks_for_null(self) -> bool:
        return looks_for_null(self.expression)


@dataclass(frozen=True)
class Plan:
    """What a query computes, from which sources, over which windows."""

    text: str
    outputs: tuple[Output, ...]
    sources: tuple[str, ...]
    window: Window
    is_rule: bool = False
    where: Expression | None = None
    having: Expression | None = None
    group_by: tuple[str, ...] = ()
    require_all: bool = False
    baseline: tuple[str, float] | None = None
    selection: Selection | None = None
    # How long a rule's condition must hold before the rule turns true.
    sustained: Length | None = None

    @cached_property
    def passes_where(self) -> Evaluator[Mapping[str, float]] | None:
        """WHERE as a function of a reading's values. The reading counts if that gives True."""
        return over_values(self.where) if self.where else None

    @cached_property
    def pools_slots(self) -> bool:
        """Whether the sources that FROM ANY chooses take turns to fill the same windows."""
        return bool(self.selection and self.selection.count) and "source" not in self.group_by

    @cached_property
    def aggregates(self) -> dict[Aggregate, Input]:
        found = [each for expression in self._expressions for each in aggregates_in(expression)]
        inputs = {}
        for argument in dict.fromkeys(each.argument for each in found):
            operators = [each.definition for each in found if each.argument == argument]
            tallies = tuple(dict.fromkeys(kind for each in operators for kind in each.tallies))
            fields = fields_in(argument)
            names = frozenset(field.name for field in fields) - {"*"}
            inputs[argument] = Input(argument, fields[0].sources, names, tallies)
        return {each: inputs[each.argument] for each in found}

    @cached_property
    def inputs(self) -> list[Input]:
        return list(dict.fromkeys(self.aggregates.values()))

    @cached_property
    def inputs_of(self) -> dict[str, list[Input]]:
        """The inputs that each output reads, by the output's name."""
        return {
            output.name: list(dict.fromkeys(self.aggregates[each] for each in output.aggregates))
            for output in self.outputs
        }

    @cached_property
    def fields(self) -> list[Field]:
        """Every field that the query names."""
        expressions = [*self._expressions, *(each.expression for each in self.inputs), self.where]
        found = (field for each in expressions if each for field in fields_in(each))
        return [field for field in dict.fromkeys(found) if field.name != "*"]

    @cached_property
    def looks_back(self) -> bool:
        return any(each.definition.looks_back for each in self.aggregates)

    @cached_property
    def holds(self) -> bool:
        return any(each.holds for each in self.aggregates)

    @cached_property
    def settles_early(self) -> bool:
        """Whether it is a rule that a reading can make true before its window has ended."""
        is_timed = isinstance(self.window, Range | Since | Enough)
        needs_the_end = self.require_all or self.baseline or self.sustained
        condition = self.outputs[0].expression
        return self.is_rule and is_timed and not needs_the_end and may_settle_early(condition)

    @cached_property
    def summary_id(self) -> int:
        """An id shared by the queries that the same node summaries can answer, or else 0."""
        per_source = isinstance(self.window, Enough) and self.window.each
        if not per_source or "source" not in self.group_by or self.where or self.baseline:
            return 0
        if self.selection or not all(each.field and each.fields for each in self.inputs):
            return 0
        if not all(each.definition.served_by_summary for each in self.aggregates):
            return 0
        signature = (self.window, sorted((each.field, each.sources) for each in self.inputs))
        return crc32(repr(signature).encode()) % 0xFFFF + 1

    def differs_only_in_policy_from(self, other: "Plan") -> bool:
        is_alike = replace(self, text=other.text, selection=other.selection) == other
        return is_alike and bool(self.selection) == bool(other.selection)

    def selects(self, source: str) -> bool:
        return any(matches(source, glob) for glob in self.sources)

    def inputs_from(self, source: Source) -> list[Input]:
        return [
            each
            for each in self.inputs
            if each.can_come_from(source.units.keys()) and matches(source.name, each.sources)
        ]

    def reads(self, source: Source) -> bool:
        if not self.selects(source.name):
            return False
        if not isinstance(self.window, Instant):
            return bool(self.inputs_from(source))
        fields = (field for field in self.fields if matches(source.name, field.sources))
        return any(field.name in source.units for field in fields)

    @property
    def _expressions(self) -> list[Expression]:
        second_step = self.window.followed_by if isinstance(self.window, Instant) else None
        found = (*(output.expression for output in self.outputs), self.having, second_step)
        return [expression for expression in found if expression]
