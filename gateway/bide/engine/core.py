"""The engine's public face. It builds the parts, and routes each event to the one it concerns."""

from typing import assert_never

from bide import events
from bide.control.controller import Controller
from bide.control.views import QueryView, view_of
from bide.core.history import History
from bide.core.rows import Rows
from bide.core.times import parse_zone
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
    """Live running, replay and simulation all drive this. The same events give the same effects."""

    def __init__(self, settings: Settings, history: History | None = None, now_ms: int = 0) -> None:
        self.settings = settings
        self.zone = parse_zone(settings.zone)
        self._now_ms = now_ms
        history = history or History()
        effects = self._effects = Effects()
        # Refused messages and other faults in the input, by reason.
        self.dropped = effects.faults
        registry = self._registry = SourceRegistry(settings, history, effects, now_ms)
        queries = self._queries = Queries(settings, history, effects)
        self._controller = Controller(settings, history, registry.sources, queries.is_read_anyway)
        self._configs = NodeConfigs(settings, registry, queries, self._controller)
        life = self._life_cycle = LifeCycle(settings, registry, queries, self._controller, effects)
        self._coordinator = Coordinator(
            settings, history, registry, queries, self._controller, self._configs, life, effects
        )
        self._nodes = NodeSessions(registry, self._configs, self._coordinator, effects, now_ms)
        self._sites = Sites(settings.zone, registry, queries, self._coordinator, effects, now_ms)
        life.excuse_downtime(life.last_news_ms(), now_ms)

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
        controller, queries, self._now_ms = self._controller, self._queries, now_ms
        if self._life_cycle.timers.due_ms <= now_ms and type(event) is not events.ClockStep:
            self._life_cycle.advance(now_ms)
            self._coordinator.settle(now_ms)
        if controller.due_ms <= now_ms and type(event) is not events.ClockStep:
            controller.advance(now_ms)
            self._coordinator.settle(now_ms)
        if queries.timers.due_ms <= now_ms and type(event) is not events.ClockStep:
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
                self._coordinator.set_query(event.name, plan, now_ms)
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
