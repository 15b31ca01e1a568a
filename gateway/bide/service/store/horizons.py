"""How far a store has been pruned, and so which windows can no longer be recomputed."""

import sqlite3

from bide.core.times import NEVER
from bide.records import ClosedWindow
from bide.service.store.schema import set_mark

_RESULTS = "pruned results"
_READINGS = "pruned readings of "


class Horizons:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.reset()

    def reset(self) -> None:
        self._marks: dict[str, int] = dict(self._connection.execute("SELECT * FROM marks"))

    @property
    def readings_ms(self) -> int:
        """The sources' readings from before this time may be gone."""
        return self._marks.get(_READINGS, -NEVER)

    def raise_readings(self, log: str, time_ms: int) -> None:
        self._raise(_READINGS + log, time_ms)

    def raise_results(self, time_ms: int) -> None:
        self._raise(_RESULTS, time_ms)

    def is_pruned(self, window: ClosedWindow, log: str) -> bool:
        lacks_readings = window.start_ms < self._marks.get(_READINGS + log, -NEVER)
        return lacks_readings or window.end_ms < self._marks.get(_RESULTS, -NEVER)

    def _raise(self, name: str, time_ms: int) -> None:
        if time_ms > self._marks.get(name, -NEVER):
            self._marks[name] = time_ms
            set_mark(self._connection, name, time_ms)
