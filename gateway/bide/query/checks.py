"""Checks that a statement's parts fit together, and makes the plan."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from bide.core.limits import MAX_WINDOWS_PER_READING
from bide.operators.table import HOLD
from bide.query.builder import Item, Statement
from bide.query.expressions import (
    Aggregate,
    Binary,
    Expression,
    Field,
    Not,
    Number,
    aggregates_in,
    fields_in,
    is_condition,
    walk,
)
from bide.query.mistake import MisplacedError
from bide.query.plan import Enough, Instant, Last, Length, Output, Plan, Range, Since, Window
from bide.query.quality import Selection
from bide.query.quality_checks import check_selection, selection_in

_SIGN_WORDS = {"+": "plus", "-": "minus", "*": "times", "/": "over"}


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
            raise MisplacedError(named.at, "WHERE tests each reading's own fields; name no source")
    if having := given.get("HAVING"):
        aliases = {output.name.lower(): output.expression for output in outputs}
        having = _replace_fields(having, lambda field: aliases.get(field.name, field))
        _check_window_level(having, condition=True)
    if "USING" in given:
        window = _baseline_window(window, statement.clauses["USING"].at)
    if isinstance(window, Range):
        _check_overlap(window, statement)
    selection = selection_in(statement.clauses)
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
    )
    if selection:
        _check_context(selection)
        check_selection(plan, selection, statement.clauses)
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
    for item in statement.items:
        _check_window_level(item.expression, condition=is_condition(item.expression))
    if "FROM" not in statement.clauses:
        raise MisplacedError(end, "expected FROM, as in FROM * or FROM 'lab/*'")
    if "a window" not in statement.clauses:
        raise MisplacedError(end, "expected a window, as in [RANGE 1 HOUR] or [ENOUGH 10 READINGS]")
    return statement.clauses["a window"].value, _name_outputs(statement.items)


def _check_rule(statement: Statement) -> tuple[Window, tuple[Output, ...]]:
    _forbid(statement, "HAVING", "does not belong in a rule; add it to the condition with AND")
    (condition, name), clauses = statement.items[0], statement.clauses
    assert name is not None
    within = clauses["WITHIN"].value if "WITHIN" in clauses else None
    if "a window" not in clauses and (statement.followed_by or not aggregates_in(condition)):
        return _check_instant(statement, within), (Output(name, condition),)
    _forbid(statement, "HYSTERESIS", "is for rules on single readings")
    if statement.followed_by:
        raise MisplacedError(clauses["a window"].at, "a pattern takes WITHIN, not a window")
    if "a window" in clauses:
        _forbid(statement, "WITHIN", "cannot stand beside a window; a deadline goes inside it")
    elif within is None:
        raise MisplacedError(condition.at, "expected WITHIN or a window after this condition")
    condition = _replace_fields(condition, lambda field: Aggregate("LAST", field, at=field.at))
    _check_window_level(condition, condition=True)
    window = Range(within, within) if within else clauses["a window"].value
    return window, (Output(name, condition),)


def _check_instant(statement: Statement, within: Length | None) -> Instant:
    for keyword in ("USING", "REQUIRE"):
        _forbid(statement, keyword, "needs a window")
    for step in filter(None, (statement.items[0].expression, statement.followed_by)):
        _check_types(step, condition=True)
        _check_reading_level(step, "a pattern")
    if statement.followed_by and within is None:
        raise MisplacedError(statement.followed_by.at, "expected WITHIN after a pattern")
    hysteresis = statement.clauses.get("HYSTERESIS")
    return Instant(within, hysteresis.value if hysteresis else None, statement.followed_by)


def _forbid(statement: Statement, keyword: str, reason: str) -> None:
    if keyword in statement.clauses:
        raise MisplacedError(statement.clauses[keyword].at, f"{keyword} {reason}")


def _check_types(expression: Expression, condition: bool) -> None:
    if is_condition(expression) != condition:
        wanted = "a condition, as in temperature > 30" if condition else "a number, not a condition"
        raise MisplacedError(expression.at, f"expected {wanted}")
    if isinstance(expression, Not):
        _check_types(expression.operand, condition=True)
    elif isinstance(expression, Binary):
        for side in (expression.left, expression.right):
            _check_types(side, condition=expression.sign in ("AND", "OR"))


def _check_reading_level(expression: Expression, place: str) -> None:
    if nested := aggregates_in(expression):
        raise MisplacedError(nested[0].at, f"{nested[0].operator} cannot stand in {place}")
    if not fields_in(expression):
        raise MisplacedError(expression.at, "expected a field")


def _check_window_level(expression: Expression, condition: bool) -> None:
    _check_types(expression, condition)
    for part in walk(expression):
        if isinstance(part, Field):
            raise MisplacedError(part.at, f"expected a function, as in AVG({part.name})")
        if isinstance(part, Aggregate):
            _check_types(part.argument, condition=False)
            _check_reading_level(part.argument, part.operator)
            if len({field.sources for field in fields_in(part.argument)}) > 1:
                raise MisplacedError(part.at, "one function reads the same sources throughout")
    if not aggregates_in(expression):
        raise MisplacedError(expression.at, "expected a function, as in AVG(temperature)")


def _check_overlap(window: Range, statement: Statement) -> None:
    comparable = window.length.in_ticks == window.slide.in_ticks
    if comparable and window.length.amount > MAX_WINDOWS_PER_READING * window.slide.amount:
        problem = f"RANGE is more than {MAX_WINDOWS_PER_READING:,} times SLIDE; slide further"
        raise MisplacedError(statement.clauses["a window"].at, problem)


def _baseline_window(window: Window, at: int) -> Window:
    if isinstance(window, Since | Range):
        return window
    if isinstance(window, Enough | Last):
        return Range(Length(window.readings, in_ticks=True), Length(1, in_ticks=True))
    raise MisplacedError(at, "USING needs a window")


def _replace_fields(expression: Expression, by: Callable[[Field], Expression]) -> Expression:
    match expression:
        case Field():
            return by(expression)
        case Not():
            return replace(expression, operand=_replace_fields(expression.operand, by))
        case Binary():
            left, right = (
                _replace_fields(side, by) for side in (expression.left, expression.right)
            )
            return replace(expression, left=left, right=right)
    return expression


def _name_outputs(items: list[Item]) -> tuple[Output, ...]:
    """Short names, made longer only where two would be the same."""
    short = Counter(alias or _name(expression, False) for expression, alias in items)
    outputs: dict[str, Output] = {}
    for expression, alias in items:
        name = alias or _name(expression, in_full=short[_name(expression, False)] > 1)
        if name in outputs:
            raise MisplacedError(
                expression.at, f"two results are named {name!r}; rename one with AS"
            )
        outputs[name] = Output(name, expression)
    return tuple(outputs.values())


def _name(expression: Expression, in_full: bool) -> str:
    match expression:
        case Number(value):
            words = [f"{value:g}"]
        case Field(name, sources):
            words = [sources if in_full else "", name]
        case Aggregate(operator, argument, parameter):
            held = operator == "TIME_AVG" and parameter == HOLD
            detail = "" if parameter is None else "hold" if held else f"{parameter:g}"
            words = [operator, _name(argument, in_full), detail if in_full else ""]
        case Binary("HYPOT"):
            words = ["distance"]
        case Binary(sign, left, right):
            words = [_name(left, in_full), _SIGN_WORDS.get(sign, "vs"), _name(right, in_full)]
        case Not(operand):
            words = ["not", _name(operand, in_full)]
    return re.sub(r"[\W_]+", "_", "_".join(words)).strip("_").lower()
