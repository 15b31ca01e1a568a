"""The engine with its store: every event is written down, so that a run can be replayed."""

import logging
from collections.abc import Iterator

import msgspec

from bide.core.times import format_time
from bide.engine import Effect, Engine
from bide.events import Event
from bide.records import Result
from bide.service.quiet_log import QuietLog
from bide.service.store.reader import StoreReader
from bide.service.store.writer import Store
from bide.settings import Settings

log = logging.getLogger(__name__)


class Start(msgspec.Struct, frozen=True, tag=True):
    """A gateway has started, and taken its state from the store."""

    settings: Settings
    # Whether it went on from the last run's state. If not, it rebuilt its state from the samples.
    is_resumed: bool = False


decode_event = msgspec.msgpack.Decoder(Event | Start).decode
_encode = msgspec.msgpack.Encoder().encode


class JournalledEngine:
    """Holds effects back until what caused them is on disk."""

    def __init__(self, store: Store, settings: Settings, now_ms: int) -> None:
        self._recorder = store.checkpoints.recorder
        self.engine = Engine(settings, self._recorder.history, now_ms)
        self._store = store
        self._effects: list[Effect] = []
        self._quiet = QuietLog(log)
        store.save_event(now_ms, _encode(Start(settings, self.engine.is_resumed)))
        if cause := self.engine.rebuild_cause:
            log.warning("rebuilding the open windows from the stored readings: %s", cause)

    @property
    def can_wait(self) -> bool:
        """Whether the commit can be put off without delaying a result or an answer to a node."""
        return not self._effects and self._store.can_wait

    def step(self, now_ms: int, event: Event) -> None:
        self._recorder.is_on = True
        try:
            self._effects += self.engine.step(now_ms, event)
        finally:
            self._recorder.is_on = False
        self._store.save_event(now_ms, _encode(event))

    def commit(self) -> list[Effect]:
        self._store.commit()
        effects, self._effects = self._effects, []
        if window := self._store.unrevised:
            self._store.unrevised, start = None, format_time(window.start_ms, self.engine.zone)
            text = f"late data for {start} is stored, but its window has been pruned"
            self._quiet.warn("pruned", f"{text}, so query {window.query!r} is not revised")
        return effects


def replay_journal(reader: StoreReader) -> Iterator[Result]:
    """Compute again every result of the runs that wrote this store, revisions included.

    Raises UsageError if the start of the journal has been pruned, since later results depend on it.
    """
    with Store(None) as scratch:
        engine = None
        for now_ms, encoded in reader.journal():
            event = decode_event(encoded)
            if isinstance(event, Start):
                scratch.commit()
                if not event.is_resumed:
                    scratch.checkpoints.forget()
                engine = Engine(event.settings, scratch, now_ms)
            elif engine:
                yield from (each for each in engine.step(now_ms, event) if isinstance(each, Result))
