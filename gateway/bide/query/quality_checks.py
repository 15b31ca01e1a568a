"""Checks that the controller's clauses fit the rest of a query."""

from collections.abc import Mapping

from bide.query.mistake import MisplacedError
from bide.query.plan import Plan
from bide.query.quality import Selection
from bide.query.tokens import Clause

_KEYWORDS = {"TYPE", "COVERING", "QUALITY", "PRIORITY", "FOR", "MONITOR"}


def selection_in(clauses: Mapping[str, Clause]) -> Selection | None:
    given = {keyword: clause.value for keyword, clause in clauses.items()}
    _, count, place = given.get("FROM", ((), None, (0, 0)))
    if count is None and _KEYWORDS.isdisjoint(given):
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
    )


def check_selection(plan: Plan, selection: Selection, clauses: Mapping[str, Clause]) -> None:
    if selection.spares and not plan.pools_slots:
        problem = "a sequential monitor merges sources: it needs FROM ANY, and no GROUP BY source"
        raise MisplacedError(clauses["MONITOR"].at, problem)
    if (error := selection.policy("error")) and not any(each.has_margin for each in plan.outputs):
        raise MisplacedError(error.at, "error bounds a margin, which only AVG and TIME_AVG have")
    if error and plan.baseline:
        raise MisplacedError(error.at, "error bounds a margin, which a baseline does not have")
    if not plan.pools_slots:
        return
    if named := next((field for field in plan.fields if field.sources != "*"), None):
        raise MisplacedError(named.at, "FROM ANY chooses the sources; name none here")
    for aggregate in plan.aggregates:
        if aggregate.operator == "INCREASE":
            problem = "one meter cannot take over another's count; add GROUP BY source"
            raise MisplacedError(aggregate.at, problem)
