"""Sources and cursors, which change at nearly every commit.

Updating them in place would rewrite a page for each. So a commit appends them all as one row of
`changes`, and now and then those rows are folded into the tables.
"""

import sqlite3
import zlib

import msgspec

from bide.core.stored_source import to_stored
from bide.records import Cursor, Source
from bide.service.store.failures import checked

# The rows are folded once they are this many times the size of the last fold's result.
_FOLD_RATIO = 8
_LEAST_FOLD_BYTES = 256 << 10
_MOST_FOLD_BYTES = 32 << 20

_ARRAY_OF_TWO = b"\x92"

_to_json = msgspec.json.Encoder().encode


class Changed(msgspec.Struct, array_like=True):
    """The JSON of sources by name, and of cursors by query and group."""

    sources: dict[str, bytes] = {}
    cursors: dict[tuple[str, str], bytes] = {}


@checked
def _decode(packed: bytes) -> Changed:
    """Version 1 of the store did not compress these rows."""
    is_plain = packed.startswith(_ARRAY_OF_TWO)
    return msgspec.msgpack.decode(packed if is_plain else zlib.decompress(packed), type=Changed)


def unfolded(connection: sqlite3.Connection) -> Changed:
    latest = Changed()
    for (packed,) in connection.execute("SELECT changed FROM changes ORDER BY id"):
        changed = _decode(packed)
        latest.sources |= changed.sources
        latest.cursors |= changed.cursors
    return latest


class Changes:
    def __init__(self, connection: sqlite3.Connection) -> None:
        # A source goes on changing after it is noted, so it is only encoded for the commit.
        self.sources: dict[str, Source] = {}
        self.cursors: dict[tuple[str, str], Cursor] = {}
        self._connection = connection
        self._fold_at_bytes = _LEAST_FOLD_BYTES
        self.reset()

    def reset(self) -> None:
        self.sources.clear()
        self.cursors.clear()
        (self._unfolded_bytes,) = self._connection.execute(
            "SELECT total(length(changed)) FROM changes"
        ).fetchone()

    def forget_source(self, name: str) -> None:
        self.sources.pop(name, None)
        self.fold()
        self._connection.execute("DELETE FROM sources WHERE name = ?", (name,))

    def write(self) -> None:
        self._append({name: _to_json(to_stored(each)) for name, each in self.sources.items()})
        self.sources.clear()
        if self._unfolded_bytes >= self._fold_at_bytes:
            self.fold()

    def fold(self) -> None:
        """Bring the table of cursors up to date, and that of sources up to the last commit."""
        self._append({})
        if not self._unfolded_bytes:
            return
        connection = self._connection
        latest = unfolded(connection)
        connection.executemany(
            "INSERT INTO sources VALUES (?, ?)"
            " ON CONFLICT (name) DO UPDATE SET source = excluded.source",
            ((name, text.decode()) for name, text in latest.sources.items()),
        )
        connection.executemany(
            "INSERT OR REPLACE INTO cursors VALUES (?, ?, ?)",
            ((*key, text.decode()) for key, text in latest.cursors.items()),
        )
        connection.execute("DELETE FROM changes")
        folded_bytes = sum(map(len, (*latest.sources.values(), *latest.cursors.values())))
        self._fold_at_bytes = min(_LEAST_FOLD_BYTES + _FOLD_RATIO * folded_bytes, _MOST_FOLD_BYTES)
        self._unfolded_bytes = 0

    def _append(self, sources: dict[str, bytes]) -> None:
        if sources or self.cursors:
            cursors = {key: _to_json(each) for key, each in self.cursors.items()}
            packed = msgspec.msgpack.encode(Changed(sources, cursors))
            # The records are much alike, so that several commits then share one page.
            compressed = zlib.compress(packed, level=1)
            self._connection.execute("INSERT INTO changes VALUES (NULL, ?)", (compressed,))
            self._unfolded_bytes += len(packed)
            self.cursors.clear()
