"""The outbox: all that has been committed, and that some output has not delivered yet.

Each entry belongs to a *stream*: the results, the readings, or the messages for one output. Entries
are numbered in one sequence across all streams, and a row holds consecutive entries of one stream.
Each output has a cursor in that sequence. A row is removed when every cursor that reads its stream
has passed it, or when the stream is over its bound.
"""

import sqlite3
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

import msgspec

from bide.records import Result
from bide.service.store.failures import checked

RESULTS = "results"
READINGS = "readings"

# For each stream. Pictures and readings reach this before their bound on entries.
STREAM_BYTES = 64 << 20
# A full stream loses whole rows, so they are kept small.
_ROW_ENTRIES = 100

_decode = checked(msgspec.msgpack.Decoder(list[str]).decode)


class Entry(NamedTuple):
    position: int
    stream: str
    text: str


class OutboxCursor:
    """One output's place in the outbox. The output reads ahead, and then sets `delivered`."""

    def __init__(
        self, connection: sqlite3.Connection, streams: Sequence[str], position: int, is_prompt: bool
    ) -> None:
        self.streams = tuple(streams)
        # Whether a delivery is worth a commit of its own, so that a crash does not repeat it.
        self.is_prompt = is_prompt
        self.delivered = self.saved = self.read_up_to = position
        self.dropped = 0
        self._connection = connection
        counts = self._rows_after(position, "id, count")
        self.unread: int = sum(min(count, last - position) for last, count in counts)

    def read(self, wanted: int) -> list[Entry]:
        """The next entries. Rows are read whole, so there may be more than `wanted`."""
        entries: list[Entry] = []
        if not self.unread or wanted <= 0:
            return entries
        with closing(self._rows_after(self.read_up_to, "id, stream, entries")) as rows:
            for last, stream, packed in rows:
                texts = _decode(packed)[self.read_up_to - last :]
                first = last - len(texts) + 1
                entries += (Entry(at, stream, text) for at, text in enumerate(texts, first))
                self.read_up_to = last
                if len(entries) >= min(wanted, self.unread):
                    break
        self.unread -= len(entries)
        return entries

    def has_passed_kept_entries(self) -> bool:
        """Whether the outbox still holds an entry that was delivered since the last save."""
        with closing(self._rows_after(self.saved, "id - count")) as rows:
            first = rows.fetchone()
        return first is not None and first[0] < self.delivered

    def _rows_after(self, position: int, columns: str) -> sqlite3.Cursor:
        marks = ", ".join("?" * len(self.streams))
        return self._connection.execute(
            f"SELECT {columns} FROM outbox WHERE id > ? AND stream IN ({marks}) ORDER BY id",
            (position, *self.streams),
        )


class Outbox:
    """Writes entries in the store's commits, and removes them. Only read streams are kept."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        # Called with a commit's results just before it is made. It may add further entries.
        self.before_commit: Callable[[list[Result]], None] = lambda results: None
        self._connection = connection
        self._execute = connection.execute
        self._cursors: dict[str, OutboxCursor] = {}
        self._bounds: dict[str, int] = {}
        self._results: list[Result] = []
        self._result_texts: list[str] = []
        self._unwritten: list[tuple[str, Sequence[str]]] = []
        self._removed_up_to: Counter[str] = Counter()
        self._entries: Counter[str] = Counter()
        self._bytes: Counter[str] = Counter()
        self._last: int = self._execute(
            "SELECT max(coalesce((SELECT max(id) FROM outbox), 0), coalesce(max(position), 0))"
            " FROM outbox_cursors"
        ).fetchone()[0]

    def open_cursor(
        self, name: str, bounds: Mapping[str, int], *, is_prompt: bool = False
    ) -> OutboxCursor:
        """Read the streams in `bounds`, each of which keeps that many entries at most.

        A name that is new starts at the end of the outbox.
        """
        self._count_version_1_rows()
        self._execute("INSERT OR IGNORE INTO outbox_cursors VALUES (?, ?)", (name, self._last))
        found = self._execute("SELECT position FROM outbox_cursors WHERE output = ?", (name,))
        for stream in bounds.keys() - self._bounds.keys():
            self._entries[stream], self._bytes[stream] = self._size(stream, 0, self._last)
        self._bounds |= bounds
        cursor = OutboxCursor(self._connection, list(bounds), found.fetchone()[0], is_prompt)
        self._cursors[name] = cursor
        return cursor

    def forget_unopened(self) -> dict[str, int]:
        """Remove what belongs to outputs that are gone. Returns the entries lost, by stream."""
        for (name,) in self._execute("SELECT output FROM outbox_cursors").fetchall():
            if name not in self._cursors:
                self._execute("DELETE FROM outbox_cursors WHERE output = ?", (name,))
                self._execute("DELETE FROM rate_limits WHERE output = ?", (name,))
        sizes = self._execute("SELECT stream, sum(count) FROM outbox GROUP BY stream").fetchall()
        lost = {stream: count for stream, count in sizes if stream not in self._bounds}
        for stream in lost:
            self._execute("DELETE FROM outbox WHERE stream = ?", (stream,))
        return lost

    def add_results(self, results: Sequence[Result], texts: Sequence[str]) -> None:
        if RESULTS in self._bounds:
            self._results += results
            self._result_texts += texts

    def add(self, stream: str, texts: Sequence[str]) -> None:
        """Queue entries for the next commit."""
        if texts:
            self._unwritten.append((stream, texts))

    def discard_unwritten(self) -> None:
        self._results, self._result_texts, self._unwritten = [], [], []

    def texts(self, stream: str) -> list[str]:
        rows = self._execute("SELECT entries FROM outbox WHERE stream = ? ORDER BY id", (stream,))
        return [text for (packed,) in rows for text in _decode(packed)]

    def rate_limits(self, name: str) -> list[tuple[str, int, str | None]]:
        """For each subject: when its pause ends, and the message that is held until then."""
        select = "SELECT subject, until_ms, held FROM rate_limits WHERE output = ?"
        return self._execute(select, (name,)).fetchall()

    def save_rate_limit(self, name: str, subject: str, until_ms: int, held: str | None) -> None:
        insert = "INSERT OR REPLACE INTO rate_limits VALUES (?, ?, ?, ?)"
        self._execute(insert, (name, subject, until_ms, held))

    def remove_rate_limit(self, name: str, subject: str) -> None:
        self._execute("DELETE FROM rate_limits WHERE output = ? AND subject = ?", (name, subject))

    @property
    def needs_commit(self) -> bool:
        cursors = self._cursors.values()
        return bool(self._unwritten) or any(c.is_prompt and c.delivered > c.saved for c in cursors)

    def write(self) -> None:
        """The outbox's part of a commit."""
        results, self._results = self._results, []
        self.add(RESULTS, self._result_texts)
        self._result_texts = []
        self.before_commit(results)
        # Other deliveries are recorded only in a commit that is made anyway.
        if self.needs_commit or self._connection.in_transaction:
            self.save_progress()
        for stream, texts in self._unwritten:
            for start in range(0, len(texts), _ROW_ENTRIES):
                self._insert(stream, texts[start : start + _ROW_ENTRIES])
            self._keep_within_bound(stream)
        self._unwritten.clear()

    def save_progress(self) -> None:
        """Remove what has been delivered, and store the cursors that this does not account for."""
        for stream in self._bounds:
            self._remove(stream, min(each.delivered for each in self._readers(stream)))
        for name, cursor in self._cursors.items():
            # While outputs keep up, their rows are gone by now, and this page is never written.
            if cursor.delivered > cursor.saved and cursor.has_passed_kept_entries():
                update = "UPDATE outbox_cursors SET position = ? WHERE output = ?"
                self._execute(update, (cursor.delivered, name))
            cursor.saved = cursor.delivered

    def _insert(self, stream: str, texts: Sequence[str]) -> None:
        self._last += len(texts)
        packed = msgspec.msgpack.encode(texts)
        row = (self._last, stream, len(texts), packed)
        self._execute("INSERT INTO outbox VALUES (?, ?, ?, ?)", row)
        self._entries[stream] += len(texts)
        self._bytes[stream] += len(packed)
        for cursor in self._readers(stream):
            cursor.unread += len(texts)

    def _keep_within_bound(self, stream: str) -> None:
        while self._entries[stream] > self._bounds[stream] or self._bytes[stream] > STREAM_BYTES:
            last, count = self._execute(
                "SELECT id, count FROM outbox WHERE id > ? AND stream = ? ORDER BY id LIMIT 1",
                (self._removed_up_to[stream], stream),
            ).fetchone()
            self._remove(stream, last)
            for cursor in self._readers(stream):
                lost = min(count, max(0, last - cursor.read_up_to))
                cursor.unread -= lost
                cursor.dropped += lost

    def _remove(self, stream: str, up_to: int) -> None:
        after = self._removed_up_to[stream]
        if up_to <= after:
            return
        self._removed_up_to[stream] = up_to
        entries, size = self._size(stream, after, up_to)
        if entries:
            delete = "DELETE FROM outbox WHERE id > ? AND id <= ? AND stream = ?"
            self._execute(delete, (after, up_to, stream))
            self._entries[stream] -= entries
            self._bytes[stream] -= size

    def _size(self, stream: str, after: int, up_to: int) -> tuple[int, int]:
        entries, size = self._execute(
            "SELECT total(count), total(length(entries)) FROM outbox"
            " WHERE id > ? AND id <= ? AND stream = ?",
            (after, up_to, stream),
        ).fetchone()
        return int(entries), int(size)

    def _readers(self, stream: str) -> list[OutboxCursor]:
        return [each for each in self._cursors.values() if stream in each.streams]

    def _count_version_1_rows(self) -> None:
        """The migration leaves their counts empty, because SQL cannot read MessagePack."""
        rows = self._execute("SELECT id, entries FROM outbox WHERE count IS NULL").fetchall()
        for last, packed in rows:
            self._execute("UPDATE outbox SET count = ? WHERE id = ?", (len(_decode(packed)), last))
