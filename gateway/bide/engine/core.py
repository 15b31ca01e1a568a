"""The engine's public face. It routes each event to the part that it concerns."""

from collections.abc import Sequence
from typing import assert_never

from bide import events
from bide.control.views import QueryView, view_of
from bide.core.archive import ArchivedSource
from bide.core.history import History
from bide.core.rows import Rows
from bide.core.times import parse_zone
from bide.engine import checkpoint
from bide.engine.effects import AnswerSite, Configure, Effect
from bide.engine.parts import Parts
from bide.engine.preview import Rehearsal
from bide.engine.view import Demand
from bide.forwarding.needs import Needs
from bide.query.parser import parse
from bide.query.plan import Plan
from bide.records import Sample, Source
from bide.settings import Settings
from bide.windows.memory import check_room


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
        self._now_ms = now_ms
        # Whether it went on from saved state. If there was something to rebuild instead, why.
        self.is_resumed = False
        self.rebuild_cause: str | None = None
        history = history or History()
        self._is_remembered = history.remembers
        parts = self._parts = self._resume(history) or self._rebuild(history)
        self._effects, self._registry, self._queries = parts.effects, parts.registry, parts.queries
        self._controller, self._coordinator = parts.controller, parts.coordinator
        # Refused messages and other faults in the input, by reason.
        self.dropped = parts.effects.faults
        # A program sets its queries after each start. One that it does not set again stops.
        self._unclaimed = set(self.plans)
        history.save_engine(self)

    def save(self) -> bytes:
        """All of the state between two steps. A new engine takes it from its history."""
        return checkpoint.encode(self._parts.save(self._now_ms))

    def keep_queries(self) -> None:
        """Go on with the saved queries, without waiting for them to be set again."""
        self._unclaimed.clear()

    @property
    def sources(self) -> dict[str, Source]:
        return self._registry.sources

    @property
    def retired(self) -> dict[str, Source]:
        """The sources that have been retired. They are not in `sources`."""
        return self._registry.retired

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
        return self._parts.due_ms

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

    def check_change(self, change: events.FleetChange) -> None:
        """Raise UsageError for a retirement, rename or replacement that cannot be made."""
        self._parts.fleet.check(change)

    def present_name(self, name: str) -> str:
        """What the source that once had this name is called now."""
        return self._registry.directory.former.get(name, name)

    def source_of(self, sender: str, is_node: bool = False) -> Source | None:
        """The source to which a device's or a node's messages go, whatever it is called now."""
        return self.sources.get(self._parts.fleet.name_for(sender, is_node) or "")

    def control(self, spares: int | None = None) -> list[QueryView]:
        """The state of each controlled query, with at most this many spare sources a group."""
        return [view_of(query, spares) for query in self._controller.queries.values()]

    def candidates(self) -> set[str]:
        """The sources that any controlled query could choose."""
        queries = self._controller.queries.values()
        return set().union(*(group.fits for query in queries for group in query.groups.values()))

    def preview(self, name: str, text: str) -> list[QueryView]:
        """What `control` would give if this query were added or revised. Changes nothing."""
        return self.rehearsal(name, text).run()

    def rehearsal(self, name: str, text: str) -> Rehearsal:
        """A preview whose slow part is still to be run, for a caller that has another thread."""
        draft = self._queries.context(name, parse(text, name))
        return Rehearsal(draft, self._registry, self._queries, self._controller, self._now_ms)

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
        return [self._parts.configs.configuration(name, self._now_ms) for name in nodes]

    def site_news(self) -> list[AnswerSite]:
        """For each site that forwards here, a message with the queries that it should serve."""
        return self._parts.sites.news()

    def step(self, now_ms: int, event: events.Event) -> list[Effect]:
        """Raises only for a SetQuery that does not parse, and then changes nothing."""
        plan = (
            parse(event.text, event.name) if type(event) is events.SetQuery and event.text else None
        )
        self.steps += 1
        is_held = bool(self._unclaimed) and self._follow_start(event, now_ms)
        runs_timers = not is_held and type(event) is not events.ClockStep
        controller, queries, self._now_ms = self._controller, self._queries, now_ms
        if self._parts.life_cycle.timers.due_ms <= now_ms and runs_timers:
            self._parts.life_cycle.advance(now_ms)
            self._coordinator.settle(now_ms)
        if controller.due_ms <= now_ms and runs_timers:
            controller.advance(now_ms)
            self._coordinator.settle(now_ms)
        if runs_timers:
            queries.run_due(now_ms, is_idle=type(event) is events.Clock)
        if isinstance(event, events.SourceEvent):
            if routed := self._parts.fleet.route(event):
                self._on_source_event(routed, event.source, now_ms)
        elif isinstance(event, events.FleetChange):
            self._parts.fleet.apply(event, now_ms)
        else:
            self._on_own_event(event, plan, now_ms)
        if controller.queries:
            self._coordinator.settle(now_ms)
        return self._effects.take()

    def step_rows(self, rows: Rows) -> list[Effect]:
        """Step a recording's rows, which are in order of time, as if each were a Reading.

        Rows that bring only values go to the windows as runs. Any other row is a step of its own,
        and so is every row if a controller or a history must follow each one.
        """
        if self.settings.live or self._is_remembered or self._controller.queries:
            return [effect for now_ms, reading in rows for effect in self.step(now_ms, reading)]
        effects: list[Effect] = []
        routine: set[str] = set()
        start = 0
        for index, name in enumerate(rows.sources):
            if name in routine:
                continue
            row = rows[index : index + 1]
            if self._registry.is_routine(name, row):
                routine.add(name)
                continue
            effects += self._step_run(rows[start:index])
            effects += self.step(*next(iter(row)))
            start = index + 1
        return effects + self._step_run(rows[start:])

    def add_archived(self, source: ArchivedSource, last_ms: int | None) -> None:
        """Describe a source for `step_archive`, with the time of its last sample before now."""
        self._parts.archive_feed.add(source, last_ms, self._now_ms)

    def step_archive(self, samples: Sequence[Sample], until_ms: int) -> list[Effect]:
        """Take all stored samples that start before this time, in order. Needs `is_archive`."""
        self._parts.archive_feed.take(samples, until_ms)
        self._now_ms = until_ms - 1
        return self._effects.take()

    def _step_run(self, rows: Rows) -> list[Effect]:
        if rows:
            self._now_ms = rows.times_ms[-1]
            self._queries.offer_recorded(self._registry.take_rows(rows), self._now_ms)
        return self._effects.take()

    def _resume(self, history: History) -> Parts | None:
        try:
            if (state := history.engine_state()) is None:
                return None
            saved = checkpoint.decode(state)
            if changed := checkpoint.breaking_changes(saved.settings, self.settings):
                self.rebuild_cause = f"the configuration has changed ({', '.join(changed)})"
                return None
            parts = Parts(self.settings, history)
            parts.resume(saved, self._now_ms)
        except Exception as error:
            # Whatever is wrong with the state, the samples can still give a running gateway.
            self.rebuild_cause = f"the saved state cannot be used ({error})"
            return None
        self.is_resumed = True
        return parts

    def _rebuild(self, history: History) -> Parts:
        parts = Parts(self.settings, history)
        parts.rebuild(self._now_ms)
        if parts.registry.sources and not self.rebuild_cause:
            self.rebuild_cause = "the store has no saved state, as after an upgrade"
        return parts

    def _follow_start(self, event: events.Event, now_ms: int) -> bool:
        """Whether the queries are still being set. Timers wait, since a query may be revised."""
        if isinstance(event, events.SetQuery):
            self._unclaimed.discard(event.name)
            return True
        is_first_tick = self.steps == 1 and (event, now_ms) == (events.Clock(), self._now_ms)
        if is_first_tick or isinstance(event, events.Upstream):
            return True
        for name in sorted(self._unclaimed):
            self._coordinator.stop_query(name, now_ms)
        self._unclaimed.clear()
        return False

    def _on_source_event(self, event: events.SourceEvent, sender: str, now_ms: int) -> None:
        if event.source not in self._registry.sources and not isinstance(event, events.Refusal):
            self._coordinator.make_room_for(event.source, now_ms)
        if self._registry.rejects(event.source):
            return
        if isinstance(event, events.Reading):
            self._coordinator.take_reading(event, now_ms)
        elif isinstance(event, events.NodeFrame):
            self._parts.nodes.receive(event, sender, now_ms)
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
                plan = plan and self._parts.fleet.follow_renames(plan)
                if not (plan and self._queries.runs(event.name, plan.text)):
                    self._coordinator.set_query(event.name, plan, now_ms, event.open_ms)
            case events.Disconnected():
                self._parts.life_cycle.lose_broker(now_ms)
            case events.Reconnected():
                self._parts.life_cycle.regain_broker(now_ms)
                self._parts.after_outage(now_ms, now_ms)
            case events.ClockStep():
                self._coordinator.step_clock(event.by_ms, now_ms)
            case events.End():
                self._queries.finish(now_ms)
            case events.Pin():
                self._coordinator.pin(event, now_ms)
            case events.Proposal():
                self._controller.propose(event.assignment, now_ms)
            case events.SiteParcel():
                self._parts.sites.receive(event, now_ms)
            case events.Upstream():
                self._coordinator.set_upstream(event, now_ms)
            case events.Clock():
                pass
            case _:
                assert_never(event)
