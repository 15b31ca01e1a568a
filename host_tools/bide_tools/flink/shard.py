"""One engine, for the sources of one gateway that share a key. Flink keeps it between files."""

from collections.abc import Mapping, MutableMapping
from contextlib import suppress

from msgspec.structs import replace

from bide.core.limits import REMEMBERED_IDENTITIES
from bide.core.stored_source import StoredSource, from_stored
from bide.core.times import DAY_MS, NEVER
from bide.engine import Engine
from bide.events import BrokerChange, Clock, ClockStep, Event, NodeFrame, SetQuery, SourceEvent
from bide.query.plan import Range
from bide.records import Result
from bide.service.journal import Start, decode_event
from bide.service.journal_files import JournalFile, Opening
from bide.settings import Settings
from bide_node.codec import WireError
from bide_node.gateway_side import Delivery, decode
from bide_tools.flink.history import KeyedHistory


class Shard:
    """Replays its gateway's events, restarts included, and so gives the same results."""

    def __init__(self, queries: Mapping[str, str], keep_ms: int) -> None:
        self.queries = dict(queries)
        self._keep_ms = keep_ms
        self._history = KeyedHistory(REMEMBERED_IDENTITIES)
        self._engine: Engine | None = None
        self._prefix = ""
        self._now_ms = 0
        self._results: list[Result] = []
        # What earlier windows were made from may be gone, so they are not revised.
        self._revisable_from_ms = -NEVER
        # Nodes that announced themselves before the first file.
        self._unplaced: set[str] = set()

    def take(self, part: JournalFile, stored: MutableMapping[str, bytes]) -> list[Result]:
        """Parts must come in order, and always with the same `stored`."""
        self._history.chunks.open(stored)
        self._prefix = part.site and f"{part.site}/"
        if part.opening:
            self._open(part.opening, part.events[0][0])
        for now_ms, encoded in part.events:
            event = decode_event(encoded)
            if isinstance(event, Start):
                self._start(event.settings, now_ms, event.is_resumed)
            elif isinstance(event, ClockStep):
                self._revisable_from_ms += min(0, event.by_ms)
                self._step(now_ms, event)
            else:
                self._wait_until(now_ms)
                if isinstance(event, SourceEvent):
                    self._step(now_ms, self._renamed(event))
                elif isinstance(event, BrokerChange):
                    self._step(now_ms, event)
        self._revisable_from_ms = self._now_ms - self._keep_ms
        self._history.chunks.close(self._revisable_from_ms - self._longest_window_ms())
        results, self._results = self._results, []
        return results

    def _open(self, opening: Opening, now_ms: int) -> None:
        for known in opening.sources:
            if known.site:
                continue
            name, node = self._prefix + known.name, known.node
            source = StoredSource(name, known.every_ms, known.on_change, known.units)
            source.own_tags, source.own_traits = known.own_tags, known.own_traits
            if node:
                source.node = replace(node, acknowledged=0, complete_ms=0, due_ms=0)
                self._unplaced.add(name)
            self._history.save_source(from_stored(source))
        self._start(opening.settings, now_ms, is_resumed=False)

    def _start(self, settings: Settings, now_ms: int, is_resumed: bool) -> None:
        prefix = self._prefix
        tags = {"*": {"site": prefix.rstrip("/")}} if prefix else {}
        settings = replace(
            settings,
            tags=tags | {prefix + glob: each for glob, each in settings.tags.items()},
            presets={prefix + glob: each for glob, each in settings.presets.items()},
            traits={prefix + glob: each for glob, each in settings.traits.items()},
        )
        self._history.log.recent_ms = 2 * settings.grace_ms
        if self._engine and is_resumed:
            # The gateway ran until then, though its last events may have gone to other shards.
            self._step(self._now_ms, Clock())
            self._history.state = self._engine.save()
        self._engine = Engine(settings, self._history, now_ms)
        self._history.state = None
        for name, text in self.queries.items():
            self._step(now_ms, SetQuery(name, text))

    def _renamed(self, event: SourceEvent) -> SourceEvent:
        name = self._prefix + event.source
        if name in self._unplaced and isinstance(event, NodeFrame):
            self._place(name, event.payload)
        return replace(event, source=name) if self._prefix else event

    def _place(self, name: str, payload: bytes) -> None:
        """Treat the first frame that the job sees from a node as the next in its sequence."""
        node = self._engine and self._engine.sources[name].node
        with suppress(WireError):
            message = decode(payload)
            if node and isinstance(message, Delivery) and message.boot == node.boot:
                node.acknowledged = message.seq - 1
                self._unplaced.remove(name)

    def _wait_until(self, now_ms: int) -> None:
        while self._engine and self._engine.due_ms <= now_ms:
            self._step(max(self._now_ms, self._engine.due_ms), Clock())
        self._now_ms = now_ms

    def _step(self, now_ms: int, event: Event) -> None:
        self._now_ms = now_ms
        for effect in self._engine.step(now_ms, event) if self._engine else ():
            if isinstance(effect, Result) and effect.end_ms >= self._revisable_from_ms:
                self._results.append(effect)

    def _longest_window_ms(self) -> int:
        plans = self._engine.plans.values() if self._engine else ()
        lengths = (plan.window.length for plan in plans if isinstance(plan.window, Range))
        tick_ms = max((each.tick_ms for each in self._history.sources()), default=0)
        return max([DAY_MS, *(each.ms(tick_ms) for each in lengths)])
