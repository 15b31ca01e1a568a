"""Drives the engine over recorded events, with their times as its clock."""

from collections.abc import Iterable, Iterator, Mapping

from bide.core.globs import matches
from bide.core.rows import Rows
from bide.engine import Engine
from bide.errors import UsageError, suggest
from bide.events import Description, End, Event, SetQuery
from bide.query.mistake import QueryError
from bide.query.plan import Plan
from bide.query.warnings import rule_warnings
from bide.records import Result, Source
from bide.settings import Settings

# Enough for long runs, and few enough that their samples and results take little memory.
_ROWS_IN_A_STEP = 10_000


class Replay:
    """Iterate once for the results. A query that the sources cannot answer fails at once."""

    def __init__(
        self,
        descriptions: Iterable[Description],
        events: Iterable[tuple[int, Event] | Rows],
        queries: Mapping[str, str],
        settings: Settings,
    ) -> None:
        self.engine = Engine(settings)
        self._events = events
        for description in descriptions:
            self.engine.step(0, description)
        if (known := len(self.engine.sources)) and self.engine.dropped["too many sources"]:
            raise UsageError(f"the recording has more than {known:,} sources; split it")
        for name, text in queries.items():
            self.engine.check(name, text)
            self.engine.step(0, SetQuery(name, text))
        # About rules that are valid, but probably mistaken.
        self.warnings: list[QueryError] = []
        sources = list(self.engine.sources.values())
        for name, plan in self.engine.plans.items():
            check_against(name, plan, sources)
            self.warnings += rule_warnings(name, plan, settings, sources)

    def __iter__(self) -> Iterator[Result]:
        engine = self.engine
        for item in self._in_steps():
            effects = engine.step_rows(item) if isinstance(item, Rows) else engine.step(*item)
            yield from (effect for effect in effects if isinstance(effect, Result))
        ending = engine.step(engine.now_ms, End())
        yield from (effect for effect in ending if isinstance(effect, Result))

    def _in_steps(self) -> Iterator[tuple[int, Event] | Rows]:
        for item in self._events:
            if isinstance(item, Rows):
                starts = range(0, len(item), _ROWS_IN_A_STEP)
                yield from (item[start : start + _ROWS_IN_A_STEP] for start in starts)
            else:
                yield item


def check_against(name: str, plan: Plan, sources: list[Source]) -> None:
    """Raise QueryError for a source, field or tag that the query names and none of these has."""
    for at, problem in _unknown_names(plan, sources):
        raise QueryError(plan.text, max(0, at), problem, name)


def _unknown_names(plan: Plan, sources: list[Source]) -> Iterator[tuple[int, str]]:
    text, selection = plan.text, plan.selection
    context_fields = selection.context_fields if selection else []
    names = [source.name for source in sources]
    for glob in (*plan.sources, *(field.sources for field in (*plan.fields, *context_fields))):
        if not any(matches(each, glob) for each in names):
            yield text.find(f"'{glob}'"), f"no source matches {glob!r}; {suggest(glob, names)}"
    selected = [source for source in sources if plan.selects(source.name)]
    for field in (*plan.fields, *context_fields):
        is_outside = field.sources != "*" and field not in plan.fields
        tellers = sources if is_outside else selected
        known = {key for each in tellers if matches(each.name, field.sources) for key in each.units}
        if field.name == "null" and field.name not in known:
            yield field.at, "nothing equals NULL; write IS NULL or IS NOT NULL"
        elif field.name not in known:
            yield field.at, f"no source has the field {field.name!r}; {suggest(field.name, known)}"
    for each in plan.inputs:
        if not any(each.can_come_from(source.units.keys()) for source in selected):
            problem = "no one source has all of these fields; apply a function to each"
            yield each.expression.at, problem
    tags = {"source"}.union(*(source.tags for source in selected))
    for key in (key for key in plan.group_by if key not in tags):
        yield text.lower().rfind(key), f"no source has the tag {key!r}; {suggest(key, tags)}"
    kinds = {each.tags["type"].lower() for each in selected if "type" in each.tags}
    if selection and (kind := selection.type) and kind.lower() not in kinds:
        yield text.find(f"'{kind}'"), f"no source is of type {kind!r}; {suggest(kind, kinds)}"
