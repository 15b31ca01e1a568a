"""Writes the tables of closed windows and of their results.

A result's key is its window, group and name, and a revision overwrites it. But two first results
can share all of those, as when a door opens and shuts within a millisecond. Then the earlier one
stays too, with `EARLIER` and its id appended to the `name` column. A column of its own would mean
copying the whole table, for which a full SD card has no room.
"""

import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from bide.records import ClosedWindow, Result
from bide.service.store.renames import Renames

EARLIER = "\x1f"

# The query, the window group, the end and the start.
WindowKey = tuple[str, str, int, int]


class ResultRow(NamedTuple):
    query: str
    scope: str
    end_ms: int
    start_ms: int
    group_name: str
    name: str
    result: str


def row_of(window: ClosedWindow, result: Result) -> ResultRow:
    key = window.query, window.group, window.end_ms, window.start_ms
    return ResultRow(*key, result.group, result.name, msgspec.json.encode(result).decode())


class Results:
    def __init__(self, connection: sqlite3.Connection, renames: Renames) -> None:
        self._renames = renames
        self._connection = connection
        self._execute = connection.execute
        self._unwritten: list[tuple[WindowKey, str, Sequence[Result], Sequence[str]]] = []

    def add(
        self, key: WindowKey, window_json: str, results: Sequence[Result], texts: Sequence[str]
    ) -> None:
        self._unwritten.append((key, window_json, tuple(results), texts))

    def write_past(self, rows: Sequence[ResultRow]) -> int:
        """Store results without their windows, so that nothing takes them for a query's state.

        They give way to those of the running query. Returns how many were new.
        """
        return self._connection.executemany(
            "INSERT INTO results (query, scope, end_ms, start_ms, group_name, name, result)"
            " SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7 WHERE NOT EXISTS ("
            "  SELECT 1 FROM windows WHERE (query, scope, end_ms, start_ms) = (?1, ?2, ?3, ?4))"
            " ON CONFLICT (query, end_ms, scope, start_ms, group_name, name)"
            " DO UPDATE SET result = excluded.result WHERE result != excluded.result",
            rows,
        ).rowcount

    def clear(self) -> None:
        self._unwritten.clear()

    def write(self) -> None:
        for window_key, window_json, results, texts in self._unwritten:
            is_new = self._execute(
                "INSERT OR IGNORE INTO windows VALUES (NULL, ?, ?, ?, ?, ?)",
                (*window_key, window_json),
            ).rowcount
            for result, text in zip(results, texts, strict=True):
                key = (*window_key, result.group, result.name)
                if result.revision and result.source:
                    self._remove_under_former_names(window_key, result.source, result.name)
                if not is_new and not result.revision:
                    self._execute(
                        "UPDATE results SET name = name || ? || id WHERE"
                        " (query, scope, end_ms, start_ms, group_name, name) = (?, ?, ?, ?, ?, ?)",
                        (EARLIER, *key),
                    )
                self._execute(
                    "INSERT INTO results (query, scope, end_ms, start_ms, group_name, name, result)"
                    " VALUES (?, ?, ?, ?, ?, ?, ?)"
                    " ON CONFLICT (query, end_ms, scope, start_ms, group_name, name)"
                    " DO UPDATE SET result = excluded.result",
                    (*key, text),
                )
        self.clear()

    def _remove_under_former_names(self, window: WindowKey, source: str, name: str) -> None:
        for origin in self._renames.results.inherited(source):
            self._execute(
                "DELETE FROM results WHERE (query, scope, end_ms, start_ms, name) = (?, ?, ?, ?, ?)"
                " AND json_extract(result, '$.source') = ? AND id > ? AND id <= ?",
                (*window, name, *origin),
            )
