"""The one writer of a store, which is also the engine's history."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

import msgspec

from bide.core.control_records import ControlState, Decision
from bide.core.history import History, SampleLog, SavedEngine
from bide.core.limits import EVENTS_PER_COMMIT, KEPT_DECISIONS
from bide.core.notifications import AlarmReading
from bide.records import ClosedWindow, Cursor, Result, Source
from bide.service.store.changes import Changes
from bide.service.store.checkpoints import Checkpoints
from bide.service.store.failures import checked
from bide.service.store.horizons import Horizons
from bide.service.store.lock import lock
from bide.service.store.outbox import Outbox
from bide.service.store.panes import Panes
from bide.service.store.reader import StoreReader, decode_window
from bide.service.store.readings import Readings
from bide.service.store.results import EARLIER, ResultRow, Results
from bide.service.store.revisions import Revisions
from bide.service.store.rollups import Rollups
from bide.service.store.samples import StoredSamples
from bide.service.store.schema import connect

_to_json = msgspec.json.Encoder().encode
_decode_cursor = checked(msgspec.json.Decoder(Cursor).decode)
_decode_control_state = checked(msgspec.json.Decoder(ControlState).decode)


def _json(record: msgspec.Struct) -> str:
    return _to_json(record).decode()


class Store(StoreReader, History):
    """Nothing is kept until `commit`. With no path, the store lives in memory."""

    remembers = True

    def __init__(self, path: Path | None) -> None:
        with ExitStack() as stack:
            if path:
                stack.enter_context(lock(path))
            self.connection = connect(path, write=True)
            stack.callback(self.connection.close)
            super().__init__(self.connection)
            self.horizons = Horizons(self.connection)
            self.outbox = Outbox(self.connection)
            self.checkpoints = Checkpoints(self.connection, self, self)
            self.rollups = Rollups(self)
            self.revisions = Revisions(self.connection)
            self._changes = Changes(self.connection)
            self._readings = Readings(self.connection)
            self._panes = Panes(self.connection)
            self._close = stack.pop_all().close
        self._execute = self.connection.execute
        # A window that could not be revised since the last commit, if there was one.
        self.unrevised: ClosedWindow | None = None
        self._events: list[tuple[int, bytes]] = []
        self._results = Results(self.connection, self.renames)
        self._control_states: dict[str, ControlState] = {}
        # Kept only until the commit, in which the alarms take what they need.
        self._evidence: dict[tuple[object, ...], AlarmReading] = {}

    def __exit__(self, *_: object) -> None:
        self._close()

    @property
    def can_wait(self) -> bool:
        """Whether all that awaits a commit is a few events and their readings."""
        if self._connection.in_transaction or self.outbox.needs_commit:
            return False
        return len(self._events) < EVENTS_PER_COMMIT

    def commit(self, *, checkpoint: bool = False) -> None:
        """With `checkpoint`, the next start has no events to redo."""
        self._write_rows()
        self._changes.write()
        self._panes.write()
        self._readings.index_if_far_behind()
        if events := self._events:
            self._execute(
                "INSERT INTO journal SELECT coalesce(max(id), 0) + ?, ?, ?, ? FROM journal",
                (len(events), events[-1][0], len(events), msgspec.msgpack.encode(events)),
            )
        self.checkpoints.write(len(events), checkpoint)
        events.clear()
        for query, state in self._control_states.items():
            self._execute("INSERT OR REPLACE INTO engagements VALUES (?, ?)", (query, _json(state)))
        self._control_states.clear()
        self.outbox.write()
        self._evidence.clear()
        self._connection.commit()

    def roll_back(self) -> None:
        """Discard everything since the last commit, as a crash would."""
        self._connection.rollback()
        for unwritten in (self._events, self._results, self._control_states):
            unwritten.clear()
        self._changes.reset()
        self._readings.reset()
        self._panes.unwritten.clear()
        self.horizons.reset()
        self.renames.reset()
        self.rollups.reset()
        self.checkpoints.follow(None)
        self.outbox.discard_unwritten()

    def _write_rows(self) -> None:
        self._readings.write()
        self._results.write()

    def _read(self, sql: str, values: tuple[str | int | None, ...] = ()) -> sqlite3.Cursor:
        self._write_rows()
        return self._execute(sql, values)

    def save_note(self, key: str, value: str) -> None:
        self._execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (key, value))

    def save_event(self, now_ms: int, event: bytes) -> None:
        self._events.append((now_ms, event))

    def save_engine(self, engine: SavedEngine) -> None:
        self.checkpoints.follow(engine)

    def engine_state(self) -> bytes | None:
        self.commit()
        return self.checkpoints.state()

    def save_source(self, source: Source) -> None:
        self._changes.sources[source.name] = source

    def forget_source(self, name: str) -> None:
        self._changes.forget_source(name)

    def save_rename(self, old: str, new: str) -> None:
        self._write_rows()
        self.renames.add(old, new, self._readings.last_id)

    def save_rewording(self, query: str, text: str) -> None:
        self._execute("UPDATE queries SET text = ? WHERE name = ?", (text, query))

    def samples(self, query: str = "") -> SampleLog:
        return StoredSamples(self._readings, self.renames, query)

    def save_control_state(self, query: str, state: ControlState | None) -> None:
        if state:
            self._control_states[query] = state
            return
        self._control_states.pop(query, None)
        self._execute("DELETE FROM engagements WHERE query = ?", (query,))
        self._readings.forget_log(query)

    def save_decision(self, decision: Decision) -> None:
        row = self._execute(
            "INSERT INTO decisions VALUES (NULL, ?, ?)", (decision.query, _json(decision))
        )
        self._execute("DELETE FROM decisions WHERE id <= ? - ?", (row.lastrowid, KEPT_DECISIONS))

    def control_state(self, query: str) -> ControlState | None:
        if query in self._control_states:
            return self._control_states[query]
        rows = self._execute("SELECT engagement FROM engagements WHERE query = ?", (query,))
        return next((_decode_control_state(text) for (text,) in rows), None)

    def save_window(self, window: ClosedWindow, results: Sequence[Result]) -> None:
        texts = [_json(each) for each in results]
        self._results.add(_key(window), _json(window), results, texts)
        self.outbox.add_results(results, texts)
        self.rollups.note_result(window.query, window.end_ms)

    def save_past_results(self, rows: Sequence[ResultRow]) -> int:
        """Store a backfill's results, which go on no outbox. Returns how many were new."""
        self._write_rows()
        for row in rows:
            self.rollups.note_result(row.query, row.end_ms)
        return self._results.write_past(rows)

    def set_results_aside(self, query: str, after_ms: int) -> None:
        """Make room for a backfill, whose results would mix with those of an earlier text."""
        self._write_rows()
        self.revisions.set_aside(query, after_ms)
        self.rollups.forget_results(query, after_ms)

    def save_evidence(self, result: Result, reading: AlarmReading) -> None:
        self._evidence[_evidence_key(result)] = reading

    def evidence_for(self, result: Result) -> AlarmReading | None:
        """The reading behind a rule's result that is being committed."""
        return self._evidence.get(_evidence_key(result))

    def save_pane(self, query: str, stream: str, time_ms: int, needed_ms: int, pane: bytes) -> None:
        self._panes.unwritten.append((query, time_ms, stream, needed_ms, pane))

    def forget_panes(self, query: str, before_ms: int) -> None:
        self._panes.forget(query, before_ms)

    def pane(self, query: str, stream: str, time_ms: int) -> bytes | None:
        return self._panes.at(query, stream, time_ms)

    def next_pane(self, query: str, stream: str, time_ms: int) -> bytes | None:
        return self._panes.at(query, stream, time_ms) or self._panes.after(query, stream, time_ms)

    def can_revise(self, window: ClosedWindow) -> bool:
        own = self._execute("SELECT 1 FROM engagements WHERE query = ?", (window.query,)).fetchall()
        if self.horizons.is_pruned(window, window.query if own else ""):
            self.unrevised = window
            return False
        return True

    def save_query(self, name: str, text: str | None, now_ms: int) -> None:
        if (old_text := self.queries().get(name)) == text:
            return
        self._write_rows()
        self.revisions.end_text(name, old_text, now_ms)
        self._changes.fold()
        self._execute("DELETE FROM windows WHERE query = ?", (name,))
        self._execute("DELETE FROM cursors WHERE query = ?", (name,))
        if text is None:
            self._execute("DELETE FROM queries WHERE name = ?", (name,))
        else:
            self._execute(
                "INSERT INTO queries VALUES (?, ?)"
                " ON CONFLICT (name) DO UPDATE SET text = excluded.text",
                (name, text),
            )

    def save_cursor(self, query: str, group: str, cursor: Cursor) -> None:
        self._changes.cursors[query, group] = cursor

    def last_sample_id(self) -> int:
        return self._readings.last_id

    def cursors(self, query: str) -> dict[str, Cursor]:
        self._changes.fold()
        rows = self._execute("SELECT scope, cursor FROM cursors WHERE query = ?", (query,))
        return {group: _decode_cursor(text) for group, text in rows}

    def identities(self, count: int) -> Iterable[tuple[int, int]]:
        return self._read(
            "SELECT identity, received_ms FROM readings"
            " WHERE id > (SELECT max(id) FROM readings) - ? AND identity IS NOT NULL ORDER BY id",
            (count,),
        ).fetchall()

    def last_window(self, query: str, group: str) -> ClosedWindow | None:
        row = self._read(
            "SELECT window FROM windows WHERE query = ? AND scope = ? ORDER BY id DESC LIMIT 1",
            (query, group),
        ).fetchone()
        return decode_window(row[0]) if row else None

    def last_known_window(self, query: str, group: str) -> ClosedWindow | None:
        row = self._read(
            "SELECT window FROM windows AS w WHERE query = ? AND scope = ? AND EXISTS ("
            " SELECT 1 FROM results AS r WHERE (r.query, r.end_ms, r.scope, r.start_ms)"
            " = (w.query, w.end_ms, w.scope, w.start_ms) AND NOT instr(name, ?)"
            " AND json_extract(result, '$.value') IS NOT NULL"
            ") ORDER BY end_ms DESC LIMIT 1",
            (query, group, EARLIER),
        ).fetchone()
        return decode_window(row[0]) if row else None

    def windows_after(self, query: str, group: str, time_ms: int) -> Iterable[ClosedWindow]:
        rows = self._read(
            "SELECT window FROM windows WHERE query = ? AND scope = ? AND end_ms > ?"
            " ORDER BY end_ms, start_ms",
            (query, group, time_ms),
        )
        return (decode_window(text) for (text,) in rows)

    def results(self, window: ClosedWindow) -> Iterable[Result]:
        rows = self._read(
            "SELECT id, result FROM results"
            " WHERE query = ? AND scope = ? AND end_ms = ? AND start_ms = ? AND NOT instr(name, ?)",
            (*_key(window), EARLIER),
        )
        return list(self._results_in(rows))


def _evidence_key(result: Result) -> tuple[object, ...]:
    return result.query, result.group, result.end, result.value


def _key(window: ClosedWindow) -> tuple[str, str, int, int]:
    return window.query, window.group, window.end_ms, window.start_ms
