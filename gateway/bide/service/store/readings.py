"""The table of readings, which is only appended to, and its index by source.

An index that kept up would rewrite a page for each source at each commit. So `by_source` is
brought up to date only when it is far behind. If a read needs the rest before then, that is
indexed in memory, in `recent`.
"""

import sqlite3
from typing import Literal

from bide.service.store.schema import BY_SOURCE, mark, set_mark

_MOST_UNINDEXED = 65_536
_INDEX = (
    "INSERT INTO {} SELECT query, source, time_ms, id FROM readings WHERE id > ?"
    " ORDER BY query, source, time_ms, id"
)

# The id, log, source, time, time of arrival, identity or 0, and JSON.
Row = tuple[int, str, str, int, int, int, str]
# The time, id, time of arrival, identity and JSON.
Found = tuple[int, int, int, int | None, str]
Order = Literal["ASC", "DESC"]


class Readings:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self.unwritten: list[Row] = []
        connection.execute(f"CREATE TEMP TABLE recent {BY_SOURCE}")
        self.reset()

    def reset(self) -> None:
        execute = self.connection.execute
        self.unwritten.clear()
        self._indexed_id = mark(self.connection, "indexed")
        self._recent_id: int = execute("SELECT max(id) FROM recent").fetchone()[0] or 0
        self.last_id: int = execute("SELECT max(id) FROM readings").fetchone()[0] or 0

    def write(self) -> None:
        if self.unwritten:
            # Python binds None many times more slowly than a number.
            self.connection.executemany(
                "INSERT INTO readings VALUES (?, ?, ?, ?, ?, nullif(?, 0), ?)", self.unwritten
            )
            self.unwritten.clear()

    def index_if_far_behind(self) -> None:
        if self.last_id - self._indexed_id >= _MOST_UNINDEXED:
            self.connection.execute(_INDEX.format("by_source"), (self._indexed_id,))
            self.connection.execute("DELETE FROM recent")
            set_mark(self.connection, "indexed", self.last_id)
            self._indexed_id = self.last_id

    def find(
        self, condition: str, values: tuple[str | int, ...], order: Order = "ASC"
    ) -> sqlite3.Cursor:
        """Each match's time, id, time of arrival, identity and JSON, ordered by time and id."""
        self._index_recent()
        # The join skips index entries whose readings have been removed.
        halves = (
            "SELECT entry.time_ms, entry.id, received_ms, identity, sample"
            f" FROM (SELECT time_ms, id FROM {index} WHERE {condition}) AS entry"
            " CROSS JOIN readings USING (id)"
            for index in ("by_source", "recent")
        )
        return self.connection.execute(
            f"{' UNION ALL '.join(halves)} ORDER BY 1 {order}, 2 {order}", values * 2
        )

    def forget_log(self, query: str) -> None:
        self._index_recent()
        for index in ("by_source", "recent"):
            # The newest row stays, so that its id is not given out again.
            which, values = f"FROM {index} WHERE query = ? AND id < ?", (query, self.last_id)
            self.connection.execute(f"DELETE FROM readings WHERE id IN (SELECT id {which})", values)
            self.connection.execute(f"DELETE {which}", values)

    def _index_recent(self) -> None:
        known_id = max(self._indexed_id, self._recent_id)
        if known_id < self.last_id:
            self.write()
            self.connection.execute(_INDEX.format("recent"), (known_id,))
            self._recent_id = self.last_id
