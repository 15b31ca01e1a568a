"""Checks that a statement's parts fit together, and makes the plan."""

from collections.abc import Mapping

from bide.core.limits import MAX_WINDOWS_PER_READING
from bide.core.times import DAY_MS
from bide.operators.table import OPERATORS
from bide.query.builder import Clause, Statement
from bide.query.expressions import (
    Aggregate,
    Binary,
    Case,
    Expression,
    Field,
    IsNull,
    Not,
    Number,
    aggregates_in,
    fields_in,
    is_condition,
    looks_for_null,
    operands_of,
    replace_fields,
    rewrite,
    walk,
)
from bide.query.literals import check_fixed
from bide.query.mistake import OffsetError
from bide.query.plan import Enough, Instant, Last, Length, Output, Plan, Range, Since, Window
from bide.query.quality import Selection
from bide.query.result_names import name_outputs

_SELECTION_KEYWORDS = {"TYPE", "COVERING", "QUALITY", "PRIORITY", "FOR", "MONITOR"}
_NOT_A_CONDITION = "a number, not a condition; use WHERE, or CASE WHEN x > 0 THEN 1 ELSE 0 END"


def check(text: str, statement: Statement) -> Plan:
    given = {keyword: clause.value for keyword, clause in statement.clauses.items()}
    end = len(text.rstrip())
    if statement.is_rule:
        window, outputs = _check_rule(statement)
    else:
        window, outputs = _check_select(statement, end)
    if where := given.get("WHERE"):
        _check_types(where, condition=True)
        _check_reading_level(where, "WHERE; use HAVING")
        if named := next((field for field in fields_in(where) if field.sources != "*"), None):
            raise OffsetError(named.at, "WHERE tests each reading's own fields; name no source")
    if having := given.get("HAVING"):
        aliases = {output.name.lower(): output.expression for output in outputs}
        having = replace_fields(having, lambda field: aliases.get(field.name, field))
        _check_window_level(having, condition=True)
    if "USING" in given:
        window = _baseline_window(window, statement.clauses["USING"].at)
    if isinstance(window, Range):
        _check_range(window, statement)
    selection = _selection_in(statement.clauses)
    plan = Plan(
        text,
        outputs,
        given["FROM"].globs if "FROM" in given else ("*",),
        window,
        is_rule=statement.is_rule,
        where=where,
        having=having,
        group_by=given.get("GROUP", ()),
        require_all="REQUIRE" in given,
        baseline=given.get("USING"),
        selection=selection,
        sustained=given.get("SUSTAINED"),
    )
    if selection:
        _check_context(selection)
        _check_selection(plan, selection, statement.clauses)
    return plan


def _check_context(selection: Selection) -> None:
    for policy in selection.policies:
        for condition in filter(None, (each.when for each in policy.thresholds)):
            _check_types(condition, condition=True)
            _check_reading_level(condition, "WHEN")
    for coordinate in selection.covering or ():
        _check_types(coordinate, condition=False)
        if not isinstance(coordinate, Number):
            _check_reading_level(coordinate, "COVERING")


def _check_select(statement: Statement, end: int) -> tuple[Window, tuple[Output, ...]]:
    _forbid(statement, "WITHIN", "goes inside an ENOUGH window's brackets, or in a rule")
    _forbid(statement, "HYSTERESIS", "belongs in a rule")
    _forbid(
        statement, "SUSTAINED", "belongs in a rule; here, measure the time with DURATION(x > 8)"
    )
    tags = statement.clauses["GROUP"].value if "GROUP" in statement.clauses else ()
    for item in statement.items:
        _forbid_label(item.expression, tags)
        _check_window_level(item.expression, condition=is_condition(item.expression))
    if "FROM" not in statement.clauses:
        raise OffsetError(end, "expected FROM, as in FROM * or FROM 'lab/*'")
    if "a window" not in statement.clauses:
        raise OffsetError(end, "expected a window, as in [RANGE 1 HOUR] or [ENOUGH 10 READINGS]")
    return statement.clauses["a window"].value, name_outputs(statement.items)


def _forbid_label(expression: Expression, tags: tuple[str, ...]) -> None:
    """SQL users select what they group by, but here every result carries its labels."""
    if not isinstance(expression, Field):
        return
    name = expression.name
    if name in tags:
        raise OffsetError(
            expression.at, f"remove {name} here: each result already names its {name}"
        )
    if name == "source":
        raise OffsetError(expression.at, "remove source here, and add GROUP BY source")
    if name in ("time", "timestamp"):
        raise OffsetError(expression.at, f"remove {name}: each result has a start and an end")


def _check_rule(statement: Statement) -> tuple[Window, tuple[Output, ...]]:
    _forbid(statement, "HAVING", "does not belong in a rule; add it to the condition with AND")
    (condition, name), clauses = statement.items[0], statement.clauses
    assert name is not None
    within = clauses["WITHIN"].value if "WITHIN" in clauses else None
    if sustained := clauses.get("SUSTAINED"):
        check_fixed(sustained.value, sustained.at)
    if statement.followed_by:
        _forbid(statement, "SUSTAINED", "cannot stand in a pattern")
    # A value can be missing only from some stretch of time, so a test for null needs a window.
    needs_window = aggregates_in(condition) or looks_for_null(condition)
    if "a window" not in clauses and (statement.followed_by or not needs_window):
        return _check_instant(statement, within), (Output(name, condition),)
    _forbid(statement, "HYSTERESIS", "is for rules on single readings")
    if statement.followed_by:
        raise OffsetError(clauses["a window"].at, "a pattern takes WITHIN, not a window")
    if "a window" in clauses:
        _forbid(statement, "WITHIN", "cannot stand beside a window; a deadline goes inside it")
    elif within is None:
        raise OffsetError(
            condition.at, "this condition needs a window; add one, such as WITHIN 10 MINUTES"
        )
    condition = replace_fields(condition, lambda field: Aggregate("LAST", field, at=field.at))
    _check_window_level(condition, condition=True)
    window = Range(within, within) if within else clauses["a window"].value
    return window, (Output(name, rewrite(condition, _null_as_nothing)),)


def _null_as_nothing(part: Expression) -> Expression | None:
    """In a rule a count of nothing is 0, so that is what COUNT(x) IS NULL asks about."""
    operand = part.operand if isinstance(part, IsNull) else None
    if isinstance(operand, Aggregate) and (nothing := operand.definition.of_nothing) is not None:
        return Binary("=", operand, Number(nothing), at=part.at)
    return None


def _check_instant(statement: Statement, within: Length | None) -> Instant:
    for keyword in ("USING", "REQUIRE"):
        _forbid(statement, keyword, "needs a window")
    for step in filter(None, (statement.items[0].expression, statement.followed_by)):
        _check_types(step, condition=True)
        _check_reading_level(step, "a pattern")
        if looks_for_null(step):
            raise OffsetError(step.at, "a pattern follows readings, so it cannot test for null")
    if statement.followed_by and within is None:
        raise OffsetError(statement.followed_by.at, "expected WITHIN after a pattern")
    if within:
        check_fixed(within, statement.clauses["WITHIN"].at)
    hysteresis = statement.clauses.get("HYSTERESIS")
    return Instant(within, hysteresis.value if hysteresis else None, statement.followed_by)


def _forbid(statement: Statement, keyword: str, reason: str) -> None:
    if keyword in statement.clauses:
        raise OffsetError(statement.clauses[keyword].at, f"{keyword} {reason}")


def _check_types(expression: Expression, condition: bool) -> None:
    if is_condition(expression) != condition:
        wanted = "a condition, as in temperature > 30" if condition else _NOT_A_CONDITION
        raise OffsetError(expression.at, f"expected {wanted}")
    for position, operand in enumerate(operands_of(expression)):
        match expression:
            case Not() | Binary("AND" | "OR"):
                _check_types(operand, condition=True)
            case Case(conditions):
                _check_types(operand, condition=position < len(conditions))
            case IsNull():
                _check_types(operand, condition=is_condition(operand))
            case _:
                _check_types(operand, condition=False)


def _check_reading_level(expression: Expression, place: str) -> None:
    """Check an expression that is evaluated on each reading: it has fields, and no operator."""
    if nested := aggregates_in(expression):
        raise OffsetError(nested[0].at, f"{nested[0].operator} cannot stand in {place}")
    if not fields_in(expression):
        raise OffsetError(expression.at, "expected a field")


def _check_window_level(expression: Expression, condition: bool) -> None:
    """Check an expression that is evaluated on each window: every field is inside an operator."""
    _check_types(expression, condition)
    for part in walk(expression):
        if isinstance(part, Field):
            problem = f"a window has many values of {part.name}; use one such as AVG({part.name})"
            raise OffsetError(part.at, problem)
        if isinstance(part, Aggregate):
            _check_types(part.argument, condition=part.definition.takes_a_condition)
            _check_reading_level(part.argument, part.operator)
            if len({field.sources for field in fields_in(part.argument)}) > 1:
                raise OffsetError(
                    part.at, f"the fields inside {part.operator} must all name the same sources"
                )
    if not aggregates_in(expression):
        raise OffsetError(expression.at, "expected an operator, as in AVG(temperature)")


def _check_range(window: Range, statement: Statement) -> None:
    lengths = (window.length, window.slide)
    if window.follows_the_calendar and any(
        each.in_ticks or each.amount % DAY_MS for each in lengths
    ):
        problem = "beside months or years, RANGE and SLIDE must be whole days, as in SLIDE 1 DAY"
        raise OffsetError(statement.clauses["a window"].at, problem)
    comparable = window.length.in_ticks == window.slide.in_ticks
    if comparable and window.length.amount > MAX_WINDOWS_PER_READING * window.slide.amount:
        problem = f"RANGE is more than {MAX_WINDOWS_PER_READING:,} times SLIDE; use a longer SLIDE"
        raise OffsetError(statement.clauses["a window"].at, problem)


def _baseline_window(window: Window, at: int) -> Window:
    if isinstance(window, Since | Range):
        return window
    if isinstance(window, Enough | Last):
        return Range(Length(window.readings, in_ticks=True), Length(1, in_ticks=True))
    raise OffsetError(at, "USING needs a window")


def _selection_in(clauses: Mapping[str, Clause]) -> Selection | None:
    given = {keyword: clause.value for keyword, clause in clauses.items()}
    _, count, place = given.get("FROM", ((), None, (0, 0)))
    if count is None and _SELECTION_KEYWORDS.isdisjoint(given):
        return None
    return Selection(
        count,
        place,
        type=given.get("TYPE"),
        covering=given.get("COVERING"),
        policies=given.get("QUALITY", ()),
        priority=given.get("PRIORITY", 0),
        lifetime_ms=given.get("FOR"),
        spares=given.get("MONITOR", 0),
        lifetime_at=clauses["FOR"].at if "FOR" in clauses else 0,
    )


def _check_selection(plan: Plan, selection: Selection, clauses: Mapping[str, Clause]) -> None:
    if selection.spares and not plan.pools_slots:
        problem = "a sequential monitor merges sources: it needs FROM ANY, and no GROUP BY source"
        raise OffsetError(clauses["MONITOR"].at, problem)
    if (error := selection.policy("error")) and not any(each.has_margin for each in plan.outputs):
        names = " and ".join(name for name, each in OPERATORS.items() if each.has_margin)
        raise OffsetError(error.at, f"error bounds a margin, which only {names} have")
    if error and plan.baseline:
        raise OffsetError(error.at, "error bounds a margin, which a baseline does not have")
    if not plan.pools_slots:
        return
    if named := next((field for field in plan.fields if field.sources != "*"), None):
        raise OffsetError(named.at, "FROM ANY chooses the sources; name none here")
    for aggregate in plan.aggregates:
        if aggregate.definition.follows_a_meter:
            problem = "one meter cannot take over another's count; add GROUP BY source"
            raise OffsetError(aggregate.at, problem)
