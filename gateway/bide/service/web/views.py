"""The gateway's state, put into the API's shapes."""

from collections import Counter, defaultdict
from datetime import tzinfo
from itertools import compress
from typing import Literal

from bide.control.views import QueryView as ControlView
from bide.core.battery import Battery, battery_of
from bide.core.control_records import Decision
from bide.core.life import Stage
from bide.core.times import format_time, parse_zone
from bide.engine import device_clocks
from bide.engine.delays import rule_delay
from bide.errors import BideError
from bide.query.mistake import QueryError
from bide.query.plan import Instant, Plan
from bide.query.result_units import unit_of
from bide.query.warnings import rule_warnings
from bide.records import Source, SourceState
from bide.replay import check_against
from bide.service.web.shapes import (
    AwaitedNodeView,
    DelayView,
    FleetSummary,
    OutputView,
    Problem,
    QueryKind,
    QueryView,
    SourceView,
    Status,
)
from bide.service.web.snapshot import Snapshot

# The gravest first.
TROUBLES = ("lost", "twin", "rejected", "battery", "clock")
# One rejected reading does not take a field's usable share below this, but two close together do.
_LEAST_SOUND_SHARE = 0.85
_GONE = Problem(
    "it is not running, because its plug-in is gone. Name that under `plugins` and restart,"
    " or else revise or remove the query"
)


def status_view(
    snapshot: Snapshot, decisions: list[Decision], queries: list[QueryView], fleet: FleetSummary
) -> Status:
    zone = parse_zone(snapshot.settings.zone)
    return Status(
        now=format_time(snapshot.now_ms, zone),
        started=format_time(snapshot.started_ms, zone),
        timezone=str(zone),
        broker_connected=snapshot.broker_connected,
        messages=snapshot.messages,
        results=snapshot.results,
        dropped=snapshot.dropped,
        outputs=snapshot.output_counters,
        queries=queries,
        sources=source_views(snapshot),
        control=snapshot.control,
        decisions=decisions,
        cameras=snapshot.cameras,
        fleet=fleet,
    )


def source_views(snapshot: Snapshot) -> list[SourceView]:
    zone, served = parse_zone(snapshot.settings.zone), defaultdict(list)
    for view in snapshot.control:
        for source in chosen_by(view):
            served[source].append(view.query)
    return [_source_view(snapshot, each, served[each.name], zone) for each in snapshot.sources]


def fleet_summary(snapshot: Snapshot) -> FleetSummary:
    sources = snapshot.sources
    return FleetSummary(
        len(sources),
        Counter(shown_state(each, snapshot.state_of(each)) for each in sources),
        sum(each.messages for each in sources if each.node),
        sum(messages_saved(each) or 0 for each in sources),
    )


def kind_of_source(source: Source) -> Literal["node", "device", "forwarded"]:
    return "forwarded" if source.site else "node" if source.node else "device"


def shown_state(source: Source, state: SourceState) -> str:
    """A node that has obeyed an order to stand by is more than asleep between two frames."""
    node = source.node
    stands_by = node and node.duty == "standby" and node.duty_id == node.confirmed_id
    return "standby" if state == "asleep" and stands_by else state


def troubles_of(
    source: Source, state: SourceState, battery: Battery | None, now_ms: int
) -> list[str]:
    found = (
        state == "lost",
        source.has_twin(now_ms),
        bool(_failing_fields(source)),
        bool(battery and battery.is_low),
        source.clock_offset_ms is not None,
    )
    return list(compress(TROUBLES, found))


def _failing_fields(source: Source) -> list[str]:
    return [field for field, share in source.counters.usable.items() if share < _LEAST_SOUND_SHARE]


def query_views(snapshot: Snapshot) -> list[QueryView]:
    # The engine moves a revised query to the end, which would shuffle a page.
    return [query_view(snapshot, name) for name in sorted({*snapshot.plans, *snapshot.suspended})]


def query_view(snapshot: Snapshot, name: str) -> QueryView:
    file_text = snapshot.config.queries.get(name)
    if text := snapshot.suspended.get(name):
        return QueryView(name, text, "select", [], [], file_text, warnings=[_GONE], suspended=True)
    plan = snapshot.plans[name]
    return QueryView(
        name=name,
        text=plan.text,
        kind=kind_of_query(plan),
        outputs=[
            OutputView(output.name, unit_of(plan, output, snapshot.sources))
            for output in plan.outputs
        ],
        group_by=list(plan.group_by),
        file_text=file_text,
        backfill=snapshot.backfills.get(name),
        delay=_delay_view(snapshot, plan) if plan.is_rule else None,
        warnings=_rule_warnings(name, plan, snapshot),
        earlier=snapshot.earlier_texts.get(name, []),
    )


def _delay_view(snapshot: Snapshot, plan: Plan) -> DelayView:
    settings, zone = snapshot.settings, parse_zone(snapshot.settings.zone)
    delay = rule_delay(plan, settings, [each for each in snapshot.sources if plan.reads(each)])
    awaited = [
        AwaitedNodeView(name, format_time(by_ms, zone) if by_ms else None)
        for name, by_ms in delay.awaited
    ]
    return DelayView(delay.worst_ms, awaited, delay.sentences(settings, snapshot.now_ms))


def _rule_warnings(name: str, plan: Plan, snapshot: Snapshot) -> list[Problem]:
    found = rule_warnings(name, plan, snapshot.settings, snapshot.sources)
    return [problem_view(each) for each in found]


def chosen_by(view: ControlView) -> list[str]:
    candidates = (each for group in view.groups for each in group.candidates)
    return [each.source for each in candidates if each.role in ("serving", "joining")]


def problem_view(error: BideError) -> Problem:
    if isinstance(error, QueryError):
        return Problem(str(error), error.problem, error.line, error.column)
    return Problem(str(error))


def warnings_about(name: str, plan: Plan, snapshot: Snapshot) -> list[Problem]:
    """A missing source or field is an error in a replay. Live it may still appear, so it warns."""
    found = _rule_warnings(name, plan, snapshot)
    try:
        if snapshot.sources:
            check_against(name, plan, snapshot.sources)
    except QueryError as error:
        found.insert(0, problem_view(error))
    return found


def messages_saved(source: Source) -> int | None:
    return max(0, source.usable_ticks - source.messages) if source.node else None


def kind_of_query(plan: Plan) -> QueryKind:
    if isinstance(plan.window, Instant):
        return "pattern" if plan.window.followed_by else "threshold"
    return "rule" if plan.is_rule else "select"


def _source_view(snapshot: Snapshot, source: Source, serves: list[str], zone: tzinfo) -> SourceView:
    node = source.node
    battery, state = battery_of(source), snapshot.state_of(source)
    stale = source.latest if state == "lost" else _failing_fields(source)
    read_ms = {field: source.counters.time_of(field) for field in stale}
    return SourceView(
        name=source.name,
        kind=kind_of_source(source),
        state=state,
        heard=None if source.heard_ms is None else format_time(source.heard_ms, zone),
        every_ms=source.every_ms,
        on_change=source.on_change,
        beta=source.present_beta(state),
        battery=str(battery) if battery else None,
        battery_low=bool(battery and battery.is_low),
        latest=source.latest,
        units=source.units,
        tags=source.tags,
        readings=source.readings,
        duplicates=source.duplicates,
        rejections=source.rejections,
        messages=source.messages,
        messages_saved=messages_saved(source),
        duty=node.duty if node else None,
        confirmed=node.duty_id == node.confirmed_id if node else None,
        pinned=source.pinned,
        serves=serves,
        is_candidate=source.name in snapshot.candidates,
        traits=source.traits,
        dormant=source.life.stage is Stage.DORMANT,
        clock=device_clocks.describe(source.clock),
        clock_offset_ms=source.clock_offset_ms,
        troubles=troubles_of(source, state, battery, snapshot.now_ms),
        stale={field: format_time(at_ms, zone) for field, at_ms in read_ms.items() if at_ms},
        firmware=snapshot.firmware[source.name],
    )
