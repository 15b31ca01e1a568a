"""What the queries of the gateways above need of a site's sources."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, NamedTuple

from msgspec import structs

from bide.core.globs import matches
from bide.core.times import parse_zone
from bide.events import UpstreamQuery
from bide.query.expressions import Field
from bide.query.parser import parse
from bide.query.plan import Length, Plan, Range, Since
from bide.records import Source
from bide.windows.schedule import Schedule, schedule_for

_EACH_TICK = Range(Length(1, in_ticks=True), Length(1, in_ticks=True))


class Need(NamedTuple):
    # The windows above. A summary must not span their boundaries, and a batch is due at each.
    schedules: tuple[Schedule, ...]
    # Whether single readings must be sent, because summaries would not do.
    readings: bool
    # Whether any reading may complete a result above, so that none may wait for a boundary.
    at_once: bool


@dataclass(frozen=True)
class _UpstreamPlan:
    plan: Plan
    prefix: str
    schedule: Schedule | None

    @property
    def takes_summaries(self) -> bool:
        """Only where order does not matter: a late reading cannot be put inside a summary."""
        plan = self.plan
        if self.schedule is None or plan.where or plan.baseline:
            return False
        operators = (each.definition for each in plan.aggregates)
        is_plain = all(each.field and each.fields for each in plan.inputs)
        return is_plain and all(each.served_by_site_summary for each in operators)

    def reads(self, source: Source) -> bool:
        name, selection = self.prefix + source.name, self.plan.selection
        context = selection.context_fields if selection else ()
        return self.plan.reads(structs.replace(source, name=name)) or any(
            each.name in source.units and matches(name, each.sources) for each in context
        )


class Needs:
    """Raises UsageError for a query or a zone that this release does not know."""

    UNSAVED = ("_known",)

    def __init__(self, site: str = "", asked: Iterable[UpstreamQuery] = ()) -> None:
        self._plans = []
        for each in asked:
            plan = parse(each.text)
            self._plans.append(
                _UpstreamPlan(plan, f"{each.prefix}{site}/", _schedule_of(plan, each.zone))
            )
        self._known: dict[str, tuple[int, Need]] = {}

    def of(self, source: Source) -> Need:
        known = self._known.get(source.name)
        if known is None or known[0] != len(source.units):
            readers = [each for each in self._plans if each.reads(source)]
            need = Need(
                tuple(each.schedule for each in readers if each.schedule),
                readings=not all(each.takes_summaries for each in readers),
                at_once=not all(each.schedule for each in readers),
            )
            known = self._known[source.name] = len(source.units), need
        return known[1]

    def plans_reading(self, source: Source) -> list[Plan]:
        """As if they were the site's own, so that its nodes are told what serves them too."""
        return [_local(each, source.name) for each in self._plans if each.reads(source)]


def _schedule_of(plan: Plan, zone: str) -> Schedule | None:
    window = plan.window
    if plan.selection or not isinstance(window, Range | Since) or window.slide.in_ticks:
        return None
    if isinstance(window, Range) and window.length.in_ticks:
        return None
    return schedule_for(window, parse_zone(zone), tick_ms=1)


def _local(upstream: _UpstreamPlan, name: str) -> Plan:
    def localised(part: Any) -> Any:
        if isinstance(part, Field):
            return replace(
                part, sources="*" if matches(upstream.prefix + name, part.sources) else ""
            )
        if isinstance(part, tuple):
            return tuple(map(localised, part))
        if is_dataclass(part) and not isinstance(part, type):
            changes = {each.name: localised(getattr(part, each.name)) for each in fields(part)}
            return replace(part, **changes)
        return part

    plan = upstream.plan
    if plan.selection:
        # The controller above cannot command these nodes, and judges them by what they send.
        plan = replace(plan, selection=None, window=_EACH_TICK)
    local: Plan = localised(replace(plan, sources=("*",)))
    # The gateway above knows a node's summaries by the id that it worked out itself.
    vars(local)["summary_id"] = plan.summary_id
    return local
