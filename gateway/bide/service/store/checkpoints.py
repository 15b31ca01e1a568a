"""Saves the engine's state now and then, and finds it again at a start.

The stored state is the last checkpoint, the journal from that position on, and the answers that
the history gave during those events. All three are written in the commits that they belong to.
"""

import logging
import sqlite3
from collections.abc import Iterator

import msgspec

from bide.core.history import History, SavedEngine
from bide.core.times import HOUR_MS
from bide.service.store.reader import StoreReader
from bide.service.store.redo import Answer, Recorder, redo

log = logging.getLogger(__name__)

# A checkpoint is due after this long, or after this many events or bytes of answers. These bound
# the work of a start after a crash.
_EVERY_MS = HOUR_MS
_EVERY_EVENTS = 100_000
_EVERY_ANSWER_BYTES = 8 << 20
# Saving a large state wears the disk and holds up the loop, so it is done less often: the first
# two limits are multiplied by one more for each of these bytes, up to a point.
_LARGE_STATE_BYTES = 4 << 20
_MOST_STRETCH = 6

_decode_answers = msgspec.msgpack.Decoder(list[Answer]).decode


class Checkpoints:
    """Follows the one engine that runs on a store."""

    def __init__(
        self, connection: sqlite3.Connection, reader: StoreReader, history: History
    ) -> None:
        self.recorder = Recorder(history, _EVERY_ANSWER_BYTES)
        self._connection = connection
        self._execute = connection.execute
        self._reader = reader
        self.follow(None)

    def follow(self, engine: SavedEngine | None) -> None:
        """An engine is saved at each commit until its start is over, which no redo may span."""
        self._engine = engine
        self.recorder.take()
        self._saved_ms: int | None = None
        self._committed_steps = self._events = self._answer_bytes = self._state_bytes = 0

    def state(self) -> bytes | None:
        """The engine's state as of the last commit."""
        row = self._execute("SELECT position, state FROM checkpoint").fetchone()
        if row is None:
            return None
        position, state = row
        if position == self._reader.journal_span()[1]:
            return bytes(state)
        return redo(state, self._reader.journal(position), self._answers())

    def position(self) -> int | None:
        """The journal must be kept from this position on."""
        return next((each for (each,) in self._execute("SELECT position FROM checkpoint")), None)

    def forget(self) -> None:
        self._execute("DELETE FROM checkpoint")
        self._execute("DELETE FROM answers")

    def write(self, events: int, is_wanted: bool) -> None:
        """Finish a commit that has added this many events to the journal."""
        engine, answers = self._engine, self.recorder.take()
        if engine is None:
            return
        # A program may step an engine without a journal. Nothing could redo those steps.
        is_journalled = engine.steps - self._committed_steps == events
        self._committed_steps = engine.steps
        self._events += events
        if answers is None or not is_journalled or self._is_due(engine, is_wanted):
            self._save(engine)
        elif answers:
            packed = msgspec.msgpack.encode(answers)
            self._execute("INSERT INTO answers VALUES (NULL, ?)", (packed,))
            self._answer_bytes += len(packed)

    def _is_due(self, engine: SavedEngine, is_wanted: bool) -> bool:
        stretch = min(1 + self._state_bytes // _LARGE_STATE_BYTES, _MOST_STRETCH)
        return (
            self._saved_ms is None
            or (is_wanted and self._events > 0)
            or abs(engine.now_ms - self._saved_ms) >= stretch * _EVERY_MS
            or self._events >= stretch * _EVERY_EVENTS
            or self._answer_bytes >= _EVERY_ANSWER_BYTES
        )

    def _save(self, engine: SavedEngine) -> None:
        self.forget()
        self._saved_ms = None if engine.is_starting else engine.now_ms
        self._events = self._answer_bytes = 0
        try:
            state = engine.save()
        except Exception as error:
            # A user's own operator may hold anything. That is no reason to stop the gateway.
            log.warning("cannot save the state, so a restart will rebuild it: %s", error)
            return
        position = self._reader.journal_span()[1]
        # SQLite would make two more copies of a value that is bound to the statement.
        self._execute("INSERT INTO checkpoint VALUES (?, zeroblob(?))", (position, len(state)))
        with self._connection.blobopen("checkpoint", "state", position) as blob:
            blob.write(state)
        self._state_bytes = len(state)

    def _answers(self) -> Iterator[Answer]:
        for (packed,) in self._execute("SELECT answers FROM answers ORDER BY id").fetchall():
            yield from _decode_answers(packed)
