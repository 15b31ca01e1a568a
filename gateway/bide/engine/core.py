"""Routes each event to the sources and queries that it concerns."""

from collections import Counter
from contextlib import suppress
from typing import NamedTuple, assert_never

from bide import events
from bide.control.controller import ControlEffects, Controller
from bide.control.views import QueryView, view_of
from bide.core.history import History
from bide.core.limits import MAX_SOURCES
from bide.core.rows import Rows
from bide.core.times import parse_zone
from bide.engine.clock_steps import move_open_samples
from bide.engine.effects import Configure, Dropped, Effect, Improve
from bide.engine.nodes.sessions import Nodes
from bide.engine.preview import preview
from bide.engine.queries import Queries
from bide.engine.sites import Sites
from bide.engine.sources import Fleet
from bide.query.mistake import QueryError
from bide.query.parser import parse
from bide.query.plan import Plan
from bide.records import Source
from bide.settings import Settings
from bide.windows.context import Context
from bide.windows.group import ClockChange
from bide.windows.memory import check_room
from bide_node.codec import WireError
from bide_node.gateway_side import Announcement, Delivery, decode
from bide_node.limits import MAX_TEXT_BYTES

# With fewer, single readings are as quick.
_LEAST_ROWS_A_SOURCE = 4


class Demand(NamedTuple):
    """What queries ask of a camera."""

    # The least width in pixels.
    resolution: int | None
    priority: int


class Engine:
    """Live running, replay and simulation all drive this. The same events give the same effects."""

    def __init__(self, settings: Settings, history: History | None = None, now_ms: int = 0) -> None:
        self.settings = settings
        self.zone = parse_zone(settings.zone)
        self.dropped: Counter[str] = Counter()
        self._history = history or History()
        self._fleet = Fleet(settings, self._history, now_ms)
        self._effects: list[Effect] = []
        self._queries = Queries(self._effects)
        self.sites = Sites(
            self._fleet, self._queries, settings.zone, self._describe, self._drop, now_ms
        )
        reading = self.sites.plain_plans_reading
        self._controller = Controller(
            settings, self._history, self.sources, lambda s: bool(reading(s))
        )
        self._nodes = Nodes(self._fleet, settings, self._controller, reading, now_ms)
        self._now_ms = now_ms
        self._older_id = self._history.last_sample_id()

    @property
    def sources(self) -> dict[str, Source]:
        return self._fleet.sources

    @property
    def plans(self) -> dict[str, Plan]:
        return self._queries.plans

    @property
    def now_ms(self) -> int:
        return self._now_ms

    @property
    def due_ms(self) -> int:
        """Step by then, with a Clock event if there is no other."""
        return min(self._queries.timers.due_ms, self._controller.due_ms)

    def check(self, name: str, text: str) -> None:
        """Raise QueryError for a query that does not parse, or that there is no room for."""
        check_room(name, self.plans | {name: parse(text, name)}, self.sources.values())

    def control(self, spares: int | None = None) -> list[QueryView]:
        return [view_of(query, spares) for query in self._controller.queries.values()]

    def candidates(self) -> set[str]:
        """The sources that any controlled query could choose."""
        queries = self._controller.queries.values()
        return set().union(*(group.fits for query in queries for group in query.groups.values()))

    def preview(self, name: str, text: str) -> list[QueryView]:
        """What `control` would give if this query were added or revised. Changes nothing."""
        context = self._context(name, parse(text, name))
        plans = (self.plans | {name: context.plan}).values()
        plain = [plan for plan in plans if not plan.selection]

        def is_read_anyway(source: Source) -> bool:
            return any(plan.reads(source) for plan in plain)

        return preview(self._controller, self.sources, context, is_read_anyway, self._now_ms)

    def demand(self, source: str) -> Demand:
        groups = [
            group
            for group in self._controller.groups_of(source)
            if group.keeps_awake(source, self._now_ms)
        ]
        widths = (round(group.requirement.limits.get("resolution", 0)) for group in groups)
        priorities = (group.selection.priority for group in groups)
        return Demand(max(widths, default=0) or None, max(priorities, default=0))

    def configurations(self) -> list[Configure]:
        nodes = (name for name, source in self.sources.items() if source.node and not source.site)
        return [self._nodes.configuration(name, self._now_ms) for name in nodes]

    def step(self, now_ms: int, event: events.Event) -> list[Effect]:
        """Raises only for a SetQuery that does not parse, and then changes nothing."""
        plan = (
            parse(event.text, event.name) if type(event) is events.SetQuery and event.text else None
        )
        controller, queries, self._now_ms = self._controller, self._queries, now_ms
        if controller.due_ms <= now_ms and type(event) is not events.ClockStep:
            controller.advance(now_ms)
            self._follow(controller.settle())
        if queries.timers.due_ms <= now_ms and type(event) is not events.ClockStep:
            queries.advance(queries.timers.pop_due(now_ms), now_ms)
        if type(event) is events.Reading and event.source in self._fleet.sources:
            self._on_reading(event)
        elif isinstance(event, events.SourceEvent):
            self._on_source_event(event)
        else:
            self._on_own_event(event, plan)
        if controller.queries:
            self._follow(controller.settle())
        effects = self._effects.copy()
        self._effects.clear()
        return effects

    def take_rows(self, rows: Rows) -> bool:
        """A short way to step rows in time order, where that would only add to open panes.

        Says whether it has; if not, nothing has changed.
        """
        first_ms, last_ms = rows.times_ms[0], rows.times_ms[-1]
        names = set(rows.sources)
        if (
            last_ms >= self.due_ms
            or len(rows) < _LEAST_ROWS_A_SOURCE * len(names)
            or self._controller.queries
            or not all(self._queries.takes_series(name, first_ms, last_ms) for name in names)
            or not self._fleet.passes(names, rows)
        ):
            return False
        self._now_ms = last_ms
        for name, series in rows.by_source().items():
            self._fleet.take_series(self.sources[name], series)
            self._queries.offer_series(name, series)
        return True

    def _on_source_event(self, event: events.SourceEvent) -> None:
        if len(self.sources) >= MAX_SOURCES and event.source not in self.sources:
            self._drop(event.source, "too many sources", f"a gateway has at most {MAX_SOURCES:,}")
            return
        if self.sites.turns_away(event.source):
            return
        match event:
            case events.Reading():
                self._fleet.get(event.source)
                self._on_reading(event)
            case events.NodeFrame():
                self._on_frame(event)
            case events.Description():
                self._describe(event)
            case events.Presence():
                self._on_presence(event)
            case events.Refusal():
                self._drop(event.source, event.reason, event.detail)
            case _:
                assert_never(event)

    def _on_own_event(self, event: events.OwnEvent, plan: Plan | None) -> None:
        match event:
            case events.SetQuery():
                self._set_query(event.name, plan)
            case events.ClockStep():
                self._step_clock(event.by_ms)
            case events.End():
                self._queries.finish(self._now_ms)
            case events.Pin():
                self._on_pin(event)
            case events.Proposal():
                self._controller.propose(event.assignment, self._now_ms)
            case events.SiteParcel():
                self.sites.receive(event, self._controller, self._now_ms)
            case events.Upstream():
                self._follow(
                    self._controller.settle()._replace(to_reconfigure=self.sites.follow(event))
                )
            case events.Clock():
                pass
            case _:
                assert_never(event)

    def _on_reading(self, reading: events.Reading) -> None:
        source = self._fleet.sources[reading.source]
        if source.site and self.sites.turns_away(source.name):
            return
        is_new = source.first_ms is None
        for field in reading.values:
            if field not in source.units:
                source.units[field], is_new = "", True
        sample = self._fleet.take(source, reading, self._now_ms)
        if is_new:
            self._admit(source)
        if sample:
            self._queries.offer(sample, self._now_ms)
        if self._controller.queries:
            self._controller.observe(source, [sample] if sample else [], self._now_ms)

    def _on_frame(self, event: events.NodeFrame) -> None:
        name = event.source
        if not (name.isprintable() and 0 < len(name.encode()) <= MAX_TEXT_BYTES):
            self._drop(repr(name[:MAX_TEXT_BYTES]), "bad node name", "1 to 64 printable bytes")
            return
        try:
            message = decode(event.payload)
        except WireError as error:
            self._drop(name, *error.args)
            return
        try:
            if isinstance(message, Announcement):
                self._on_announcement(name, message)
            else:
                self._on_delivery(name, message)
        except WireError as error:
            self._drop(name, *error.args)
        if self._controller.queries:
            self._follow(self._controller.settle(), but=name)
        self._effects.append(self._nodes.configuration(name, self._now_ms))

    def _on_announcement(self, name: str, announcement: Announcement) -> None:
        tags = self._tags_in_use(name)
        source, problems = self._nodes.greet(name, announcement, self._now_ms)
        for problem in problems:
            self._drop(name, "bad trait", problem)
        self._readmit(source, tags)

    def _on_delivery(self, name: str, delivery: Delivery) -> None:
        samples = self._nodes.receive(name, delivery, self._now_ms)
        self._queries.offer_all(name, samples, self._now_ms)
        if self._controller.queries:
            self._controller.observe(self.sources[name], samples, self._now_ms)

    def _on_presence(self, presence: events.Presence) -> None:
        source = self._fleet.get(presence.source)
        source.online = presence.online
        self._fleet.keep(source)
        self._controller.admit(source, self._now_ms)

    def _on_pin(self, pin: events.Pin) -> None:
        source = self.sources.get(pin.source)
        if source and source.pinned != pin.pinned:
            source.pinned = pin.pinned
            self._fleet.keep(source)
            self._controller.pin(source, self._now_ms)
            self._follow(self._controller.settle())

    def _describe(self, description: events.Description) -> None:
        tags = self._tags_in_use(description.source)
        self._readmit(self._fleet.describe(description), tags)

    def _tags_in_use(self, name: str) -> dict[str, str] | None:
        known = self.sources.get(name)
        return known.tags if known and known.first_ms is not None else None

    def _readmit(self, source: Source, tags: dict[str, str] | None) -> None:
        if tags not in (None, source.tags) and self._history.remembers:
            for name, plan in self.plans.items():
                if set(plan.group_by) - {"source"}:
                    self._set_query(name, plan)
        self._admit(source)
        self._queries.offer_all(source.name, (), self._now_ms)

    def _admit(self, source: Source) -> None:
        self._queries.admit(source, self._now_ms)
        self._controller.admit(source, self._now_ms)

    def _set_query(self, name: str, plan: Plan | None) -> None:
        now_ms, before = self._now_ms, self._queries.remove(name) or self._stored_plan(name, plan)
        earlier = self._history.cursors(name)
        self._history.save_query(name, plan.text if plan else None)
        query = self._queries.add(self._context(name, plan)) if plan else None
        if query and query.context.plan.selection:
            self._controller.set_query(query.context, now_ms)
        else:
            self._controller.remove_query(name, now_ms)
        outcome = self._controller.settle()
        if query:
            stand_ins = [feed.virtual for feed in outcome.feeds if feed.query == name]
            for source in (*self.sources.values(), *stand_ins):
                self._queries.admit(source, now_ms, query)
            query.resume(now_ms, earlier, before)
            self._queries.advance(query.scopes.values(), now_ms)
        plans = [each for each in (before, plan) if each]
        read = (
            key for key, source in self.sources.items() if source.node and _concerns(plans, source)
        )
        self._follow(outcome._replace(to_reconfigure=[*outcome.to_reconfigure, *read]))

    def _stored_plan(self, name: str, plan: Plan | None) -> Plan | None:
        """What ran under this name before a restart, where that is about to be revised."""
        if plan and (text := self._history.queries().get(name)) and text != plan.text:
            with suppress(QueryError):
                return parse(text)
        return None

    def _context(self, name: str, plan: Plan) -> Context:
        return Context(name, plan, self.settings, self.zone, self._history)

    def _step_clock(self, by_ms: int) -> None:
        change = ClockChange(by_ms, self._now_ms, self._older_id, {})
        if change.is_large:
            newest_id = self._history.last_sample_id()
            moved = move_open_samples(self._queries.scopes, by_ms, self._older_id)
            change = change._replace(after_id=newest_id, moved_ms=moved)
            self._older_id = change.after_id
        self._fleet.step_clock(by_ms, self._now_ms)
        self._queries.step_clock(change)
        self._controller.step_clock(by_ms, self._now_ms)
        for name, query in list(self._queries.running.items()):
            if change.is_large and query.is_timed:
                self._set_query(name, query.context.plan)
        self._queries.advance(self._queries.scopes, self._now_ms)

    def _follow(self, outcome: ControlEffects, but: str | None = None) -> None:
        """`but` is a node that is about to be sent its configuration anyway."""
        self._queries.feed(outcome.feeds, self._now_ms)
        for name in outcome.to_reconfigure:
            if self.sources[name].site:
                continue
            if self._nodes.replan(self.sources[name], self._now_ms) and name != but:
                self._effects.append(self._nodes.configuration(name, self._now_ms))
        if outcome.to_improve and self.settings.live:
            self._effects.append(Improve(*outcome.to_improve))

    def _drop(self, source: str, reason: str, detail: str) -> None:
        self.dropped[reason] += 1
        self._effects.append(Dropped(source, reason, detail))


def _concerns(plans: list[Plan], source: Source) -> bool:
    return any(
        plan.reads(source) or (plan.selection and plan.selection.context_fields) for plan in plans
    )
