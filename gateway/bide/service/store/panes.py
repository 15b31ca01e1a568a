"""The table of closed panes. It can always be rebuilt from the readings."""

import sqlite3


class Panes:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.unwritten: list[tuple[str, int, str, int, bytes]] = []
        self._connection = connection

    def write(self) -> None:
        if self.unwritten:
            insert = "INSERT OR REPLACE INTO panes VALUES (?, ?, ?, ?, ?)"
            self._connection.executemany(insert, self.unwritten)
            self.unwritten.clear()

    def forget(self, query: str, before_ms: int) -> None:
        self.write()
        self._connection.execute(
            "DELETE FROM panes WHERE query = ?1 AND time_ms < ?2 AND needed_ms < ?2",
            (query, before_ms),
        )

    def at(self, query: str, stream: str, time_ms: int) -> bytes | None:
        return self._find("time_ms = ?", query, stream, time_ms)

    def after(self, query: str, stream: str, time_ms: int) -> bytes | None:
        return self._find("time_ms > ? ORDER BY time_ms LIMIT 1", query, stream, time_ms)

    def _find(self, condition: str, *values: str | int) -> bytes | None:
        self.write()
        select = f"SELECT pane FROM panes WHERE query = ? AND stream = ? AND {condition}"
        row = self._connection.execute(select, values).fetchone()
        return row[0] if row else None
