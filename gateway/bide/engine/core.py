"""The engine's public face. It builds the parts, and routes each event to the one it concerns."""

from typing import assert_never

from bide import events
from bide.control.controller import Controller
from bide.control.views import QueryView, view_of
from bide.core.history import History
from bide.core.rows import Rows
from bide.core.state import Part, pack, unpack
from bide.core.times import NEVER, parse_zone
from bide.engine import checkpoint
from bide.engine.coordinator import Coordinator
from bide.engine.effects import AnswerSite, Configure, Effect, Effects
from bide.engine.life_cycle import LifeCycle
from bide.engine.nodes.configs import NodeConfigs
from bide.engine.nodes.sessions import NodeSessions
from bide.engine.queries import Queries
from bide.engine.sites import Sites
from bide.engine.sources import SourceRegistry
from bide.engine.view import Demand
from bide.forwarding.needs import Needs
from bide.query.parser import parse
from bide.query.plan import Plan
from bide.records import Source
from bide.settings import Settings
from bide.windows.memory import check_room

# With fewer rows for each source, stepping them one by one is as quick.
_LEAST_ROWS_A_SOURCE = 4


class Engine:
    """Live running, replay and simulation all drive this. The same events give the same effects.

    Given a history in which an earlier engine's state was saved, it goes on from that state.
    """

    # These are about this run alone.
    UNSAVED = ("steps", "is_resumed", "rebuild_cause", "dropped", "_unclaimed")

    def __init__(self, settings: Settings, history: History | None = None, now_ms: int = 0) -> None:
        self.settings = settings
        self.zone = parse_zone(settings.zone)
        self.steps = 0
        # Whether it went on from saved state. If there was something to rebuild instead, why.
        self.is_resumed = False
        self.rebuild_cause: str | None = None
        history = history or History()
        try:
            self._resume(history, now_ms)
        except Exception as error:
            # Whatever is wrong with the state, the samples can still give a running gateway.
            self.rebuild_cause = f"the saved state cannot be used ({error})"
        if not self.is_resumed:
            self._rebuild(history, now_ms)
        self._now_ms = now_ms
        # A program sets its queries after each start. One that it does not set again stops.
        self._unclaimed = set(self.plans)
        history.save_engine(self)

    def _build(self, history: History) -> None:
        settings = self.settings
        effects = self._effects = Effects()
        # Refused messages and other faults in the input, by reason.
        self.dropped = effects.faults
        registry = self._registry = SourceRegistry(settings, history, effects)
        queries = self._queries = Queries(settings, history, effects)
        self._controller = Controller(settings, history, registry.sources, queries.is_read_anyway)
        self._configs = NodeConfigs(settings, registry, queries, self._controller)
        life = self._life_cycle = LifeCycle(settings, registry, queries, self._controller, effects)
        self._coordinator = Coordinator(
            settings, history, registry, queries, self._controller, self._configs, life, effects
        )
        self._nodes = NodeSessions(registry, self._configs, self._coordinator, effects)
        self._sites = Sites(settings.zone, registry, queries, self._coordinator, effects)
        # Every part that has state, in the order of loading. The names are stored.
        self._parts: dict[str, Part] = {
            "sources": registry,
            "sites": self._sites,
            "queries": self._coordinator,
            "nodes": self._configs,
        }

    def _resume(self, history: History, now_ms: int) -> None:
        if not (state := history.engine_state()):
            return
        saved = checkpoint.decode(state)
        if changed := checkpoint.breaking_changes(saved.settings, self.settings):
            self.rebuild_cause = f"the configuration has changed ({', '.join(changed)})"
            return
        self._build(history)
        for name, packed in saved.parts.items():
            self._parts[name].load(unpack(self._parts[name], packed))
        self._life_cycle.reschedule()
        if now_ms != saved.now_ms:
            self._coordinator.follow_stop(saved.now_ms, now_ms)
        if self._has_missed_something(saved.now_ms, now_ms):
            self._after_outage(saved.now_ms, now_ms)
        self._life_cycle.excuse_downtime(saved.now_ms, now_ms)
        if saved.settings != self.settings:
            self._coordinator.follow_settings(saved.settings, now_ms)
        self.is_resumed = True

    def _rebuild(self, history: History, now_ms: int) -> None:
        """Start from the stored sources. Each query rebuilds its windows when it is set."""
        self._build(history)
        self._registry.rebuild(now_ms)
        self._sites.rebuild(now_ms)
        self._nodes.await_return(-NEVER, now_ms)
        self._life_cycle.excuse_downtime(self._life_cycle.last_news_ms(), now_ms)
        self._coordinator.note_new_clock()
        if self.sources and not self.rebuild_cause:
            self.rebuild_cause = "the store has no saved state, as after an upgrade"

    def _has_missed_something(self, since_ms: int, now_ms: int) -> bool:
        """Whether a timer, a frame or a batch was due while the engine was stopped."""
        marks = filter(None, (source.watermark for source in self.sources.values()))
        dues_ms = [mark.due_ms for mark in marks if mark.due_ms >= since_ms]
        return min([max(self.due_ms, since_ms) + self.settings.grace_ms, *dues_ms]) < now_ms

    def _after_outage(self, since_ms: int, now_ms: int) -> None:
        self._nodes.await_return(since_ms, now_ms)
        self._sites.await_return(since_ms, now_ms)
        self._coordinator.after_outage(since_ms, now_ms)

    def save(self) -> bytes:
        """All of the state between two steps. A new engine takes it from its history."""
        if not all(hasattr(group, "save") for group in self._queries.groups):
            return b""
        parts = {name: pack(part) for name, part in self._parts.items()}
        return checkpoint.encode(checkpoint.Checkpoint(self.settings, self._now_ms, parts))

    def keep_queries(self) -> None:
        """Go on with the saved queries, without waiting for them to be set again."""
        self._unclaimed.clear()

    @property
    def sources(self) -> dict[str, Source]:
        return self._registry.sources

    @property
    def plans(self) -> dict[str, Plan]:
        """The running queries, by name."""
        return self._queries.plans

    @property
    def now_ms(self) -> int:
        """The time of the last step."""
        return self._now_ms

    @property
    def is_starting(self) -> bool:
        """Whether some saved queries have not yet been set again."""
        return bool(self._unclaimed)

    @property
    def due_ms(self) -> int:
        """Step again by this time, with a Clock event if there is no other."""
        return min(
            self._queries.timers.due_ms, self._life_cycle.timers.due_ms, self._controller.due_ms
        )

    @property
    def upstream(self) -> events.Upstream:
        """The queries of the gateways above this one, if it forwards to any."""
        return self._queries.upstream

    @property
    def upstream_needs(self) -> Needs:
        """What those queries need of each source."""
        return self._queries.upstream_needs

    def check(self, name: str, text: str) -> None:
        """Raise QueryError for a query that does not parse, or that there is no room for."""
        check_room(name, self.plans | {name: parse(text, name)}, self.sources.values())

    def control(self, spares: int | None = None) -> list[QueryView]:
        """The state of each controlled query, with at most this many spare sources a group."""
        return [view_of(query, spares) for query in self._controller.queries.values()]

    def candidates(self) -> set[str]:
        """The sources that any controlled query could choose."""
        queries = self._controller.queries.values()
        return set().union(*(group.fits for query in queries for group in query.groups.values()))

    def preview(self, name: str, text: str) -> list[QueryView]:
        """What `control` would give if this query were added or revised. Changes nothing."""
        return self._coordinator.preview(name, parse(text, name), self._now_ms)

    def demand(self, source: str) -> Demand:
        """What the queries that have chosen this camera ask of it."""
        groups = [
            group
            for group in self._controller.groups_of(source)
            if group.keeps_awake(source, self._now_ms)
        ]
        widths = (round(group.requirement.limits.get("resolution", 0)) for group in groups)
        priorities = (group.selection.priority for group in groups)
        return Demand(max(widths, default=0) or None, max(priorities, default=0))

    def configurations(self) -> list[Configure]:
        """Every node's current configuration, to publish again after a reconnection."""
        nodes = (name for name, source in self.sources.items() if source.node)
        return [self._configs.configuration(name, self._now_ms) for name in nodes]

    def site_news(self) -> list[AnswerSite]:
        """For each site that forwards here, a message with the queries that it should serve."""
        return self._sites.news()

    def step(self, now_ms: int, event: events.Event) -> list[Effect]:
        """Raises only for a SetQuery that does not parse, and then changes nothing."""
        plan = (
            parse(event.text, event.name) if type(event) is events.SetQuery and event.text else None
        )
        self.steps += 1
        is_held = bool(self._unclaimed) and self._follow_start(event, now_ms)
        runs_timers = not is_held and type(event) is not events.ClockStep
        controller, queries, self._now_ms = self._controller, self._queries, now_ms
        if self._life_cycle.timers.due_ms <= now_ms and runs_timers:
            self._life_cycle.advance(now_ms)
            self._coordinator.settle(now_ms)
        if controller.due_ms <= now_ms and runs_timers:
            controller.advance(now_ms)
            self._coordinator.settle(now_ms)
        if queries.timers.due_ms <= now_ms and runs_timers:
            queries.advance(queries.timers.pop_due(now_ms), now_ms)
        if isinstance(event, events.SourceEvent):
            self._on_source_event(event, now_ms)
        else:
            self._on_own_event(event, plan, now_ms)
        if controller.queries:
            self._coordinator.settle(now_ms)
        return self._effects.take()

    def take_rows(self, rows: Rows) -> bool:
        """A short way to step rows in time order, where that would only add to open panes.

        Returns whether it took them. If not, nothing has changed.
        """
        first_ms, last_ms = rows.times_ms[0], rows.times_ms[-1]
        names = set(rows.sources)
        if (
            last_ms >= self.due_ms
            or len(rows) < _LEAST_ROWS_A_SOURCE * len(names)
            or self._controller.queries
            or not all(self._queries.takes_series(name, first_ms, last_ms) for name in names)
            or not self._registry.takes_rows(names, rows)
        ):
            return False
        self._now_ms = last_ms
        for name, series in rows.by_source().items():
            self._registry.take_series(self.sources[name], series)
            self._queries.offer_series(name, series)
        return True

    def _follow_start(self, event: events.Event, now_ms: int) -> bool:
        """Whether the queries are still being set. Timers wait, since a query may be revised."""
        if isinstance(event, events.SetQuery):
            self._unclaimed.discard(event.name)
            return True
        if isinstance(event, events.Upstream) or (event, now_ms) == (events.Clock(), self._now_ms):
            return True
        for name in sorted(self._unclaimed):
            self._coordinator.stop_query(name, now_ms)
        self._unclaimed.clear()
        return False

    def _on_source_event(self, event: events.SourceEvent, now_ms: int) -> None:
        if not isinstance(event, events.Refusal):
            self._coordinator.make_room_for(event.source, now_ms)
        if self._registry.rejects(event.source):
            return
        if isinstance(event, events.Reading):
            self._coordinator.take_reading(event, now_ms)
        elif isinstance(event, events.NodeFrame):
            self._nodes.receive(event, now_ms)
        elif isinstance(event, events.Description):
            self._coordinator.describe(event, now_ms)
        elif isinstance(event, events.Presence):
            self._coordinator.take_presence(event, now_ms)
        elif isinstance(event, events.Refusal):
            self._effects.drop(event.source, event.reason, event.detail)
        else:
            assert_never(event)

    def _on_own_event(self, event: events.OwnEvent, plan: Plan | None, now_ms: int) -> None:
        match event:
            case events.SetQuery():
                if not (plan and self._queries.runs(event.name, plan.text)):
                    self._coordinator.set_query(event.name, plan, now_ms)
            case events.Reconnected():
                self._after_outage(now_ms, now_ms)
            case events.ClockStep():
                self._coordinator.step_clock(event.by_ms, now_ms)
            case events.End():
                self._queries.finish(now_ms)
            case events.Pin():
                self._coordinator.pin(event, now_ms)
            case events.Proposal():
                self._controller.propose(event.assignment, now_ms)
            case events.SiteParcel():
                self._sites.receive(event, now_ms)
            case events.Upstream():
                self._coordinator.set_upstream(event, now_ms)
            case events.Clock():
                pass
            case _:
                assert_never(event)
