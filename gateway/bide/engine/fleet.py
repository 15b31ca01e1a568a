"""Retires, renames and replaces sources.

A source has a name, which queries and results use, and a sender, which is what its device calls
itself. A rename changes the name and keeps the sender. A replacement changes the sender and keeps
the name. Window groups and their stored state go by the source's key, which never changes.
"""

from copy import copy
from typing import assert_never

from msgspec.structs import replace

from bide import events
from bide.control.controller import Controller
from bide.core.globs import apply_alias, matches
from bide.core.history import History
from bide.engine.coordinator import Coordinator
from bide.engine.effects import Effects
from bide.engine.life_cycle import LifeCycle
from bide.engine.nodes.configs import NodeConfigs
from bide.engine.queries import Queries
from bide.engine.sources import SourceRegistry
from bide.errors import UsageError, suggest
from bide.query.mistake import QueryError
from bide.query.parser import parse, rename_sources
from bide.query.plan import Plan
from bide.records import Source
from bide.settings import Settings

_MAX_NAME_CHARACTERS = 200


class Fleet:
    """Gives each message to its source, and carries a change of name through the engine."""

    def __init__(
        self,
        settings: Settings,
        history: History,
        registry: SourceRegistry,
        queries: Queries,
        controller: Controller,
        configs: NodeConfigs,
        life_cycle: LifeCycle,
        coordinator: Coordinator,
        effects: Effects,
    ) -> None:
        self._settings = settings
        self._history = history
        self._registry = registry
        self._queries = queries
        self._controller = controller
        self._configs = configs
        self._life_cycle = life_cycle
        self._coordinator = coordinator
        self._effects = effects

    def name_for(self, sender: str, is_node: bool = False) -> str | None:
        """The source of this sender's messages. The inputs have applied [aliases] to devices."""
        heard_as = apply_alias(sender, self._settings.aliases) if is_node else sender
        return self._registry.directory.name_for(heard_as)

    def route(self, event: events.SourceEvent) -> events.SourceEvent | None:
        """The event under its source's present name, or None if it is to be passed over."""
        registry, sender = self._registry, event.source
        is_node = type(event) is events.NodeFrame
        heard_as = apply_alias(sender, self._settings.aliases) if is_node else sender
        if (name := registry.directory.name_for(heard_as)) is None:
            if isinstance(event, events.Reading | events.NodeFrame):
                owner = registry.directory.replaced[heard_as]
                detail = f"`bide source replace {owner} {heard_as}` would listen to it again"
                self._effects.drop(sender, "replaced", detail)
            return None
        if name != sender:
            event = replace(event, source=name)
        known = registry.sources.get(name)
        if name == heard_as and known and known.names.senders and name not in known.names.senders:
            # A device that was renamed here has since been given that name itself.
            registry.directory.set_senders(known, (*known.senders, name))
        if name in registry.retired and isinstance(event, events.Description | events.Presence):
            # These may be retained messages, which say nothing of whether the device is there.
            if isinstance(event, events.Description):
                registry.update_description(registry.retired[name], event)
            return None
        return event

    def follow_renames(self, plan: Plan) -> Plan:
        """The plan, with the present name of each source that it names by a former one."""
        former = self._registry.directory.former
        if not former or (text := rename_sources(plan.text, former)) == plan.text:
            return plan
        try:
            return parse(text)
        except QueryError:
            # A longer name can take the text over the limit on its length.
            return plan

    def check(self, change: events.FleetChange) -> None:
        """Raise UsageError if the change cannot be made."""
        may_be_retired = isinstance(change, events.Replace)
        source = self._find(change.source, may_be_retired)
        if isinstance(change, events.Retire):
            return
        _check_is_local(source)
        if isinstance(change, events.Rename):
            _check_name(change.to)
            if change.to in self._registry.sources:
                raise UsageError(
                    f"there is a source {change.to!r} already; to put this one in its place,"
                    f" use `bide source replace {change.to} {source.name}`"
                )
        elif not self._takes_back(source, change.by):
            _check_is_local(self._find(change.by))
            if change.by == source.name:
                raise UsageError(f"{source.name!r} cannot replace itself")

    def apply(self, change: events.FleetChange, now_ms: int) -> None:
        try:
            self.check(change)
        except UsageError as error:
            self._effects.drop(change.source, "bad change", str(error))
            return
        self._coordinator.settle(now_ms)
        source = self._registry.get(change.source)
        if isinstance(change, events.Retire):
            self._retire(source, now_ms)
        elif isinstance(change, events.Rename):
            self._rename(source, change.to, change.is_alias, now_ms)
        elif isinstance(change, events.Replace):
            self._replace(source, change.by, now_ms)
        else:
            assert_never(change)

    def _retire(self, source: Source, now_ms: int) -> None:
        self._life_cycle.retire(source, now_ms)
        self._configs.forget(source.name)
        self._coordinator.settle(now_ms)

    def _rename(self, source: Source, name: str, is_alias: bool, now_ms: int) -> None:
        before, queries = copy(source), self._queries
        presets = self._settings.presets_of(source.name, source.names.former)
        self._registry.rename(source, name, keeps_sender=not is_alias)
        self._configs.forget(before.name)
        self._life_cycle.reschedule()
        is_screened_alike = presets == self._settings.presets_of(name, source.names.former)
        rebuilt = self._controller.rename(before.name, source, now_ms)
        plans = {key: self.follow_renames(plan) for key, plan in queries.plans.items()}
        for key, plan in plans.items():
            old_plan = queries.running[key].context.plan
            if plan is not old_plan:
                self._history.save_rewording(key, plan.text)
                rebuilt.add(key)
            elif (plan.reads(source) or plan.reads(before)) and not (
                is_screened_alike and _reads_alike(plan, before, source)
            ):
                rebuilt.add(key)
        queries.rename(before.name, source, rebuilt, now_ms)
        for key in sorted(rebuilt):
            self._coordinator.set_query(key, plans[key], now_ms)
        self._send_plan(source, now_ms)

    def _replace(self, source: Source, by: str, now_ms: int) -> None:
        registry, old_tags = self._registry, self._registry.tags_in_use(source.name)
        if self._takes_back(source, by):
            registry.directory.set_senders(source, [by])
            return
        successor = registry.sources[by]
        self._retire(successor, now_ms)
        self._controller.forget(source.name, now_ms)
        registry.take_over(source, successor)
        self._configs.forget(source.name)
        self._coordinator.readmit(source, old_tags, now_ms)
        self._send_plan(source, now_ms)

    def _send_plan(self, source: Source, now_ms: int) -> None:
        if source.node:
            self._configs.replan(source, now_ms)
            self._coordinator.answer_node(source.name, now_ms)

    def _takes_back(self, source: Source, sender: str) -> bool:
        is_free = sender == source.name or sender not in self._registry.sources
        return is_free and sender in source.names.replaced

    def _find(self, name: str, may_be_retired: bool = False) -> Source:
        registry = self._registry
        if name in registry.sources or (may_be_retired and name in registry.retired):
            return registry.sources[name]
        if name in registry.retired:
            raise UsageError(f"{name!r} has been retired")
        if name in registry.directory.former:
            raise UsageError(f"{name!r} is now called {registry.directory.former[name]!r}")
        hint = suggest(name[:80], registry.sources) if registry.sources else "none has been heard"
        raise UsageError(f"there is no source {name[:80]!r}; {hint}")


def _reads_alike(plan: Plan, before: Source, after: Source) -> bool:
    """Whether the query takes the same fields of the source, and puts them in the same group."""
    old, new = (
        (
            plan.selects(each.name),
            [field for field in plan.fields if matches(each.name, field.sources)],
            [each.tags.get(key) for key in plan.group_by],
        )
        for each in (before, after)
    )
    return old == new


def _check_is_local(source: Source) -> None:
    if source.site:
        raise UsageError(f"{source.name!r} belongs to the site {source.site.name}; change it there")


def _check_name(name: str) -> None:
    fits = 0 < len(name) <= _MAX_NAME_CHARACTERS and name.isprintable() and name == name.strip()
    if not fits or "*" in name or "?" in name:
        raise UsageError(
            f"{name[:80]!r} cannot name a source: use 1 to {_MAX_NAME_CHARACTERS} characters,"
            " with no * or ?, and no space at either end"
        )
