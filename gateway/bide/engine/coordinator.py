"""Carries a change to a source, a query or the clock through every part that it affects."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from bide import events
from bide.control.controller import ControlEffects, Controller, ControllerState
from bide.core.history import History
from bide.core.limits import LARGE_CLOCK_STEP_MS
from bide.core.times import NEVER
from bide.engine.checkpoint import is_reconfigured
from bide.engine.clock_steps import move_open_samples
from bide.engine.effects import Effects, Improve
from bide.engine.life_cycle import LifeCycle
from bide.engine.nodes.configs import NodeConfigs
from bide.engine.queries import Queries, QueriesState
from bide.engine.sources import SourceRegistry
from bide.query.mistake import QueryError
from bide.query.parser import parse
from bide.query.plan import Plan
from bide.records import Sample, Source
from bide.settings import Settings
from bide.windows.group import ClockChange


class CoordinatorState(Struct):
    queries: QueriesState
    controller: ControllerState
    earlier_clock_id: int


class Coordinator:
    """Keeps the windows, the controller and the nodes' configurations consistent with each other.

    Devices, nodes and sites all bring their sources and samples to the queries through it.
    """

    def __init__(
        self,
        settings: Settings,
        history: History,
        registry: SourceRegistry,
        queries: Queries,
        controller: Controller,
        configs: NodeConfigs,
        life_cycle: LifeCycle,
        effects: Effects,
    ) -> None:
        self._settings = settings
        self._history = history
        self._registry = registry
        self._queries = queries
        self._controller = controller
        self._configs = configs
        self._life_cycle = life_cycle
        self._effects = effects
        # Samples up to this id were stored under an earlier clock: before a stop or a step.
        self._earlier_clock_id = 0

    def save(self) -> CoordinatorState:
        return CoordinatorState(
            self._queries.save(), self._controller.save(), self._earlier_clock_id
        )

    def load(self, state: CoordinatorState) -> None:
        queries, controller = self._queries, self._controller
        queries.load_plans(state.queries)
        controller.load(state.controller, lambda name: queries.running[name].context)
        queries.load_windows(state.queries, controller.sources_read_by)
        self._earlier_clock_id = state.earlier_clock_id

    def note_new_clock(self) -> None:
        """The machine may have started with a wrong clock. Setting that moves no older sample."""
        self._earlier_clock_id = self._history.last_sample_id()

    def follow_stop(self, stopped_ms: int, now_ms: int) -> None:
        """The engine starts at another time than that of its last step."""
        self.note_new_clock()
        if now_ms - stopped_ms <= -LARGE_CLOCK_STEP_MS:
            self.step_clock(now_ms - stopped_ms, now_ms)

    def after_outage(self, since_ms: int, now_ms: int) -> None:
        """The gateway could not hear its sources, so their silence says nothing about them."""
        self._queries.after_outage(now_ms)
        self._controller.after_outage(now_ms)
        # A new release may plan differently.
        for source in self._registry.sources.values():
            self._configs.replan(source, now_ms)

    def follow_settings(self, old: Settings, now_ms: int) -> None:
        """Rebuild the queries that read a source whose tags, presets or traits were changed."""
        sources = self._registry.sources.values()
        changed = [each for each in sources if is_reconfigured(each, old, self._settings)]
        for source in changed:
            self._registry.note_change(source)
        for name, plan in self._queries.plans.items():
            if any(_concerns([plan], source) for source in changed):
                self.set_query(name, plan, now_ms)
        self._replan_nodes(now_ms)

    def take_reading(self, reading: events.Reading, now_ms: int) -> None:
        source = self._registry.get(reading.source)
        if is_back := source.is_lost:
            self._life_cycle.hear(source, now_ms)
        sample, has_changed = self._registry.take_reading(source, reading, now_ms)
        if has_changed:
            self.admit(source, now_ms)
        if sample:
            self._queries.offer(source.name, (sample,), now_ms)
        if is_back:
            self._queries.offer_all(source.name, (), now_ms)
        if has_changed or is_back:
            self._life_cycle.review(source, now_ms)
        if self._controller.queries:
            self._controller.observe(source, [sample] if sample else [], now_ms)

    def take_frame(self, source: Source, samples: Sequence[Sample], now_ms: int) -> None:
        self._queries.offer_all(source.name, samples, now_ms)
        self.review(source, now_ms)
        self.observe(source, samples, now_ms)

    def take_presence(self, presence: events.Presence, now_ms: int) -> None:
        source = self._registry.set_online(presence.source, presence.online)
        self.review(source, now_ms)
        self._queries.offer_all(source.name, (), now_ms)
        self._controller.admit(source, now_ms)

    def hear(self, source: Source, now_ms: int) -> None:
        """Bring a lost source back. Call this before its samples are saved."""
        self._life_cycle.hear(source, now_ms)

    def review(self, source: Source, now_ms: int) -> None:
        """Follow a change to the time at which the source is overdue."""
        self._life_cycle.review(source, now_ms)

    def make_room_for(self, name: str, now_ms: int) -> None:
        """At the limit on sources, a dormant one gives way to a new one."""
        if self._registry.lacks_room_for(name):
            self.settle(now_ms)
            if forgotten := self._life_cycle.make_room(now_ms):
                self._configs.forget(forgotten.name)

    def observe(self, source: Source, samples: Sequence[Sample], now_ms: int) -> None:
        """Show the controller samples that the other queries have already been offered."""
        if self._controller.queries:
            self._controller.observe(source, samples, now_ms)

    def describe(self, description: events.Description, now_ms: int) -> None:
        old_tags = self._registry.tags_in_use(description.source)
        self.readmit(self._registry.describe(description), old_tags, now_ms)

    def readmit(self, source: Source, old_tags: dict[str, str] | None, now_ms: int) -> None:
        """Follow a change to a source's description. New tags restart queries grouped by tag."""
        if old_tags not in (None, source.tags) and self._history.remembers:
            for name, plan in self._queries.plans.items():
                if set(plan.group_by) - {"source"}:
                    self.set_query(name, plan, now_ms)
        self.review(source, now_ms)
        self.admit(source, now_ms)
        self._queries.offer_all(source.name, (), now_ms)

    def pin(self, pin: events.Pin, now_ms: int) -> None:
        source = self._registry.sources.get(pin.source)
        if source and source.pinned != pin.pinned:
            self._registry.set_pinned(source, pin.pinned)
            self._controller.pin(source, now_ms)
            self.settle(now_ms)

    def set_query(
        self, name: str, plan: Plan | None, now_ms: int, open_ms: int | None = None
    ) -> None:
        """Add, revise or restart a query. With no plan, remove it."""
        sources = self._registry.sources
        if plan:
            self._queries.catch_up(name)
        old_plan = self._queries.remove(name) or self._stored_plan(name, plan)
        old_cursors = self._history.cursors(name)
        self._history.forget_panes(name, NEVER)
        self._history.save_query(name, plan.text if plan else None, now_ms)
        query = self._queries.add(name, plan) if plan else None
        if query and query.context.plan.selection:
            self._controller.set_query(query.context, now_ms)
        else:
            self._controller.remove_query(name, now_ms)
        decided = self._controller.settle()
        if query:
            virtual_sources = [feed.virtual for feed in decided.feeds if feed.query == name]
            for source in (*sources.values(), *virtual_sources):
                self._queries.admit(source, now_ms, query)
            query.resume(now_ms, old_cursors, old_plan, open_ms)
            self._queries.advance(list(query.groups.values()), now_ms)
        plans = [each for each in (old_plan, plan) if each]
        nodes = (key for key, each in sources.items() if each.node and _concerns(plans, each))
        self._apply(decided._replace(to_reconfigure=[*decided.to_reconfigure, *nodes]), now_ms)

    def stop_query(self, name: str, now_ms: int) -> None:
        """Stop running a query, but keep what the history has of it."""
        self._queries.remove(name)
        self._controller.stop_query(name, now_ms)
        self._replan_nodes(now_ms)

    def set_upstream(self, upstream: events.Upstream, now_ms: int) -> None:
        """The queries of the gateways above have changed, so any node's plan may change."""
        self._queries.set_upstream(upstream)
        self._replan_nodes(now_ms)

    def step_clock(self, by_ms: int, now_ms: int) -> None:
        change = ClockChange(by_ms, now_ms, self._earlier_clock_id, {})
        if change.is_large:
            newest_id = self._history.last_sample_id()
            moved_ms = move_open_samples(self._queries.groups, self._registry, change)
            change = change._replace(after_id=newest_id, moved_ms=moved_ms)
            self._earlier_clock_id = newest_id
        self._registry.step_clock(by_ms, now_ms)
        self._life_cycle.step_clock(by_ms)
        self._queries.step_clock(change)
        self._controller.step_clock(by_ms, now_ms)
        for name, query in list(self._queries.running.items()):
            if change.is_large and query.is_timed:
                self.set_query(name, query.context.plan, now_ms)
        self._queries.advance(self._queries.groups, now_ms)

    def settle(self, now_ms: int) -> None:
        """Act on whatever the controller has decided since it was last asked."""
        self._apply(self._controller.settle(), now_ms)

    def answer_node(self, name: str, now_ms: int, sender: str | None = None) -> None:
        """Send a node its configuration, with any decision that its message has led to."""
        if self._controller.queries:
            self._apply(self._controller.settle(), now_ms, skip_node=name)
        self._effects.add(self._configs.configuration(name, now_ms, sender))

    def _apply(self, decided: ControlEffects, now_ms: int, skip_node: str | None = None) -> None:
        self._queries.feed(decided.feeds, now_ms)
        for name in decided.to_reconfigure:
            source = self._registry.sources.get(name)
            if source and self._configs.replan(source, now_ms) and name != skip_node:
                self._effects.add(self._configs.configuration(name, now_ms))
        if decided.to_improve and self._settings.live:
            self._effects.add(Improve(*decided.to_improve))

    def _replan_nodes(self, now_ms: int) -> None:
        nodes = [name for name, source in self._registry.sources.items() if source.node]
        self._apply(self._controller.settle()._replace(to_reconfigure=nodes), now_ms)

    def admit(self, source: Source, now_ms: int) -> None:
        self._queries.admit(source, now_ms)
        self._controller.admit(source, now_ms)

    def _stored_plan(self, name: str, plan: Plan | None) -> Plan | None:
        """The plan that ran under this name before a restart, if `plan` revises it."""
        if plan and (text := self._history.queries().get(name)) and text != plan.text:
            with suppress(QueryError):
                return parse(text)
        return None


def _concerns(plans: list[Plan], source: Source) -> bool:
    return any(
        plan.reads(source) or (plan.selection and plan.selection.context_fields) for plan in plans
    )
