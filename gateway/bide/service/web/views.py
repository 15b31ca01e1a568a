"""The gateway's state, put into the API's shapes."""

from collections import defaultdict
from datetime import tzinfo

from bide.control.views import QueryView as ControlView
from bide.core.battery import battery_of
from bide.core.control_records import Decision
from bide.core.life import Stage
from bide.core.times import format_time, parse_zone
from bide.engine import device_clocks
from bide.errors import BideError
from bide.query.mistake import QueryError
from bide.query.plan import Instant, Plan
from bide.query.result_units import unit_of
from bide.records import Source
from bide.replay import check_against
from bide.service.web.shapes import OutputView, Problem, QueryKind, QueryView, SourceView, Status
from bide.service.web.snapshot import Snapshot


def status_view(snapshot: Snapshot, decisions: list[Decision]) -> Status:
    zone = parse_zone(snapshot.settings.zone)
    served = defaultdict(list)
    for view in snapshot.control:
        for source in chosen_by(view):
            served[source].append(view.query)
    return Status(
        now=format_time(snapshot.now_ms, zone),
        started=format_time(snapshot.started_ms, zone),
        timezone=str(zone),
        broker_connected=snapshot.broker_connected,
        messages=snapshot.messages,
        results=snapshot.results,
        dropped=snapshot.dropped,
        outputs=snapshot.output_counters,
        queries=query_views(snapshot),
        sources=[
            _source_view(snapshot, each, served[each.name], zone) for each in snapshot.sources
        ],
        control=snapshot.control,
        decisions=decisions,
        cameras=snapshot.cameras,
    )


def query_views(snapshot: Snapshot) -> list[QueryView]:
    # The engine moves a revised query to the end, which would shuffle a page.
    return [query_view(snapshot, name) for name in sorted(snapshot.plans)]


def query_view(snapshot: Snapshot, name: str) -> QueryView:
    plan = snapshot.plans[name]
    return QueryView(
        name=name,
        text=plan.text,
        kind=_kind_of(plan),
        outputs=[
            OutputView(output.name, unit_of(plan, output, snapshot.sources))
            for output in plan.outputs
        ],
        group_by=list(plan.group_by),
        file_text=snapshot.config.queries.get(name),
        backfill=snapshot.backfills.get(name),
    )


def chosen_by(view: ControlView) -> list[str]:
    candidates = (each for group in view.groups for each in group.candidates)
    return [each.source for each in candidates if each.role in ("serving", "joining")]


def problem_view(error: BideError) -> Problem:
    if isinstance(error, QueryError):
        return Problem(str(error), error.problem, error.line, error.column)
    return Problem(str(error))


def warnings_about(name: str, plan: Plan, sources: list[Source]) -> list[Problem]:
    """A missing source or field is an error in a replay. Live it may still appear, so it warns."""
    try:
        if sources:
            check_against(name, plan, sources)
    except QueryError as error:
        return [problem_view(error)]
    return []


def messages_saved(source: Source) -> int | None:
    return max(0, source.usable_ticks - source.messages) if source.node else None


def _kind_of(plan: Plan) -> QueryKind:
    if isinstance(plan.window, Instant):
        return "pattern" if plan.window.followed_by else "threshold"
    return "rule" if plan.is_rule else "select"


def _source_view(snapshot: Snapshot, source: Source, serves: list[str], zone: tzinfo) -> SourceView:
    node = source.node
    battery = battery_of(source)
    return SourceView(
        name=source.name,
        kind="forwarded" if source.site else "node" if node else "device",
        state=snapshot.state_of(source),
        heard=None if source.heard_ms is None else format_time(source.heard_ms, zone),
        every_ms=source.every_ms,
        on_change=source.on_change,
        beta=source.beta,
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
    )
