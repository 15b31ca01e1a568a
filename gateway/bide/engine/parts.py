"""Builds the engine's parts, and gives them their state at a start."""

from bide.control.controller import Controller
from bide.core.history import History
from bide.core.state import Part, pack, unpack
from bide.core.times import NEVER
from bide.engine.archive_feed import ArchiveFeed
from bide.engine.checkpoint import Checkpoint
from bide.engine.coordinator import Coordinator
from bide.engine.effects import Effects
from bide.engine.fleet import Fleet
from bide.engine.life_cycle import LifeCycle
from bide.engine.nodes.configs import NodeConfigs
from bide.engine.nodes.sessions import NodeSessions
from bide.engine.queries import Queries
from bide.engine.sites import Sites
from bide.engine.sources import SourceRegistry
from bide.settings import Settings


class Parts:
    """The engine's parts, wired together. Once built, they either `resume` or `rebuild`."""

    def __init__(self, settings: Settings, history: History) -> None:
        self._settings = settings
        effects = self.effects = Effects()
        registry = self.registry = SourceRegistry(settings, history, effects)
        queries = self.queries = Queries(settings, history, effects)
        controller = Controller(settings, history, registry.sources, queries.is_read_anyway)
        self.controller = controller
        configs = self.configs = NodeConfigs(settings, registry, queries, controller)
        life_cycle = self.life_cycle = LifeCycle(settings, registry, queries, controller, effects)
        coordinator = self.coordinator = Coordinator(
            settings, history, registry, queries, controller, configs, life_cycle, effects
        )
        self.fleet = Fleet(
            *(settings, history, registry, queries, controller),
            *(configs, life_cycle, coordinator, effects),
        )
        self.nodes = NodeSessions(registry, configs, coordinator, effects)
        self.sites = Sites(settings.zone, registry, queries, coordinator, effects)
        # It serves only engines that are never saved.
        self.archive_feed = ArchiveFeed(
            settings, registry, queries, controller, life_cycle, coordinator
        )
        # Every part that has state, in the order of loading. The names are stored.
        self._stateful: dict[str, Part] = {
            "sources": registry,
            "life": life_cycle,
            "sites": self.sites,
            "queries": coordinator,
            "nodes": configs,
        }

    @property
    def due_ms(self) -> int:
        return min(self.queries.due_ms, self.controller.due_ms, self.life_cycle.timers.due_ms)

    def save(self, now_ms: int) -> Checkpoint:
        records = {name: pack(part) for name, part in self._stateful.items()}
        return Checkpoint(self._settings, now_ms, records)

    def resume(self, saved: Checkpoint, now_ms: int) -> None:
        """Load the checkpoint, and then follow whatever has changed since it was made."""
        for name, packed in saved.parts.items():
            part = self._stateful[name]
            part.load(unpack(part, packed))
        self.life_cycle.reschedule()
        if now_ms != saved.now_ms:
            self.coordinator.follow_stop(saved.now_ms, now_ms)
        if self._has_missed_something(saved.now_ms, now_ms):
            self.after_outage(saved.now_ms, now_ms)
        self.life_cycle.excuse_downtime(saved.now_ms, now_ms)
        if saved.settings != self._settings:
            self.coordinator.follow_settings(saved.settings, now_ms)

    def rebuild(self, now_ms: int) -> None:
        """Start from the stored sources. Each query rebuilds its windows when it is set."""
        self.registry.rebuild(now_ms)
        self.sites.rebuild(now_ms)
        self.nodes.await_return(-NEVER, now_ms)
        self.life_cycle.excuse_downtime(self.life_cycle.last_news_ms(), now_ms)
        self.coordinator.note_new_clock()

    def after_outage(self, since_ms: int, now_ms: int) -> None:
        """The gateway could not hear its sources between these times."""
        self.nodes.await_return(since_ms, now_ms)
        self.sites.await_return(since_ms, now_ms)
        self.coordinator.after_outage(since_ms, now_ms)

    def _has_missed_something(self, since_ms: int, now_ms: int) -> bool:
        """Whether a timer, a frame or a batch was due while the engine was stopped."""
        marks = filter(None, (source.watermark for source in self.registry.sources.values()))
        dues_ms = [mark.due_ms for mark in marks if mark.due_ms >= since_ms]
        return min([max(self.due_ms, since_ms) + self._settings.grace_ms, *dues_ms]) < now_ms
