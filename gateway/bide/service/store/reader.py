"""Reads a store, also while a gateway is writing to it. One reader serves one thread."""

import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

import msgspec

from bide.core.control_records import Decision
from bide.core.stored_source import StoredSource
from bide.core.times import NEVER
from bide.errors import UsageError
from bide.records import ClosedWindow, Result, Sample
from bide.service.store.alarms import StoredAlarms
from bide.service.store.changes import unfolded
from bide.service.store.failures import checked
from bide.service.store.renames import Renames
from bide.service.store.schema import connect

decode_result = checked(msgspec.json.Decoder(Result).decode)
decode_window = checked(msgspec.json.Decoder(ClosedWindow).decode)
decode_sample = checked(msgspec.json.Decoder(Sample).decode)
_decode_source = checked(msgspec.json.Decoder(StoredSource).decode)
_decode_decision = checked(msgspec.json.Decoder(Decision).decode)
_decode_events = checked(msgspec.msgpack.Decoder(list[tuple[int, bytes]]).decode)


class StoreReader:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.renames = Renames(connection)
        self.alarms = StoredAlarms(connection)
        self.connection = connection

    @classmethod
    def open(cls, path: Path) -> Self:
        connection = connect(path, write=False)
        # One transaction gives the reader a consistent snapshot.
        connection.execute("BEGIN")
        return cls(connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def _read(self, sql: str, values: tuple[str | int | None, ...] = ()) -> sqlite3.Cursor:
        return self._connection.execute(sql, values)

    def _results_in(self, rows: Iterable[tuple[int, str]]) -> Iterator[Result]:
        return (self.renames.follow_result(row_id, decode_result(text)) for row_id, text in rows)

    def all_results(
        self, query: str | None = None, from_ms: int = -NEVER, to_ms: int = NEVER
    ) -> Iterator[Result]:
        """The latest revision of each result whose window ends in (from_ms, to_ms], by its end."""
        if query is not None:
            return self.results_between(query, from_ms, to_ms)
        rows = self._read(
            "SELECT id, result FROM results WHERE end_ms > ? AND end_ms <= ? ORDER BY end_ms, id",
            (from_ms, to_ms),
        )
        return self._results_in(rows)

    def latest_results(
        self, query: str, count: int, since_ms: int = 0, until_ms: int = NEVER
    ) -> list[Result]:
        """A query's latest results, oldest first."""
        rows = self._read(
            "SELECT id, result FROM results WHERE query = ? AND end_ms BETWEEN ? AND ?"
            " ORDER BY end_ms DESC, id DESC LIMIT ?",
            (query, since_ms, until_ms, count),
        )
        return list(self._results_in(rows))[::-1]

    def results_between(
        self, query: str, from_ms: int, to_ms: int, group: str | None = None
    ) -> Iterator[Result]:
        """Those whose windows end after `from_ms` and by `to_ms`, in that order."""
        rows = self._read(
            "SELECT id, result FROM results WHERE query = ? AND end_ms > ? AND end_ms <= ?"
            " AND group_name = coalesce(?, group_name) ORDER BY end_ms, id",
            # After a rename, a group's older results are stored under another name.
            (query, from_ms, to_ms, group if self.renames.naming == 1 else None),
        )
        return (each for each in self._results_in(rows) if group in (None, each.group))

    def results_since_revised(self, query: str, count: int) -> list[Result]:
        """The last results of the query's present text, in the order in which they first came."""
        rows = self._read(
            "SELECT results.id, result FROM results CROSS JOIN windows"
            " USING (query, scope, end_ms, start_ms) WHERE query = ? ORDER BY end_ms DESC LIMIT ?",
            (query, count),
        )
        return list(self._results_in(sorted(rows)))

    def all_windows(self) -> Iterator[ClosedWindow]:
        rows = self._read("SELECT window FROM windows ORDER BY id")
        return (decode_window(text) for (text,) in rows)

    def all_samples(self) -> Iterator[Sample]:
        rows = self._read("SELECT id, sample FROM readings WHERE query = '' ORDER BY time_ms, id")
        return (self.renames.follow_sample(row_id, decode_sample(text)) for row_id, text in rows)

    def decisions(self, count: int, query: str | None = None) -> list[Decision]:
        """The controller's latest decisions, oldest first."""
        rows = self._read(
            "SELECT decision FROM decisions WHERE query IS coalesce(?, query)"
            " ORDER BY id DESC LIMIT ?",
            (query, count),
        )
        return [_decode_decision(text) for (text,) in rows][::-1]

    def sources(self) -> list[StoredSource]:
        texts = dict(self._connection.execute("SELECT name, source FROM sources ORDER BY rowid"))
        texts |= unfolded(self._connection).sources
        return [_decode_source(text) for text in texts.values()]

    def queries(self) -> dict[str, str]:
        return dict(self._connection.execute("SELECT name, text FROM queries ORDER BY rowid"))

    def note(self, key: str) -> str | None:
        row = self._connection.execute("SELECT value FROM notes WHERE key = ?", (key,)).fetchone()
        return row[0] if row else None

    def used_bytes(self) -> int:
        """The file does not shrink, but pages that pruning has freed are used again."""
        (used,) = self._connection.execute(
            "SELECT (page_count - freelist_count) * page_size"
            " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        ).fetchone()
        return int(used)

    def journal_span(self) -> tuple[int, int]:
        """The positions of the last pruned event and of the newest event. 0 means none."""
        first = self._connection.execute("SELECT id - count FROM journal ORDER BY id LIMIT 1")
        last = self._connection.execute("SELECT max(id) FROM journal")
        return (first.fetchone() or (0,))[0], last.fetchone()[0] or 0

    def journal(self, after: int = 0) -> Iterator[tuple[int, bytes]]:
        """Each event after this position, with its time. Positions count events, from 1."""
        pruned, _ = self.journal_span()
        if after < pruned:
            raise UsageError(
                f"the journal's first {pruned:,} events have been pruned, so it cannot be read from"
                f" event {after + 1:,}; [store] keep_journal and max_size say how much is kept"
            )
        rows = self._connection.execute(
            "SELECT id, events FROM journal WHERE id > ? ORDER BY id", (after,)
        )
        return (each for last, packed in rows for each in _decode_events(packed)[after - last :])
