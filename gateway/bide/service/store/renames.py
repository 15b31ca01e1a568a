"""Gives stored rows their source's present name.

A rename rewrites no reading and no result, so it is as quick on a large store as on an empty one.
It adds one row to `renames`: what was stored under the old name, up to these ids, now belongs to
the new name. Rows that come later under the old name are another source's.
"""

import sqlite3
from typing import NamedTuple

from msgspec.structs import replace

from bide.core.times import NEVER
from bide.records import Result, Sample


class Origin(NamedTuple):
    """The rows under one stored name whose ids are over `after_id`, and at most `until_id`."""

    name: str
    after_id: int
    until_id: int


class Lineage:
    """Which rows of one table belong to which source."""

    def __init__(self) -> None:
        self._renames: list[tuple[str, str, int]] = []
        # By present name, the rows that it has inherited.
        self._inherited: dict[str, list[Origin]] = {}
        # By stored name, the last id that has gone to another source.
        self._given_up: dict[str, int] = {}

    def add(self, old: str, new: str, last_id: int) -> None:
        own = Origin(old, self._given_up.get(old, 0), last_id)
        self._inherited.setdefault(new, []).extend([*self._inherited.pop(old, ()), own])
        self._given_up[old] = last_id
        self._renames.append((old, new, last_id))

    def inherited(self, name: str) -> list[Origin]:
        return self._inherited.get(name, [])

    def origins(self, name: str) -> list[Origin]:
        """All of the rows that belong to the source that has this name now."""
        return [*self.inherited(name), Origin(name, self._given_up.get(name, 0), NEVER)]

    def present_name(self, stored: str, row_id: int) -> str:
        if row_id > self._given_up.get(stored, 0):
            return stored
        for old, new, last_id in self._renames:
            if stored == old and row_id <= last_id:
                stored = new
        return stored


class Renames:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.reset()

    def reset(self) -> None:
        self.readings, self.results, self.rollups = Lineage(), Lineage(), Lineage()
        # Rollups have no ids. Each has the number that this had when it was written.
        self.naming = 1
        execute = self._connection.execute
        # A reader may be given a store of version 1, which has no such table.
        if execute("SELECT 1 FROM sqlite_master WHERE name = 'renames'").fetchall():
            for row in execute("SELECT old, new, reading_id, result_id FROM renames ORDER BY id"):
                self._note(*row)

    def add(self, old: str, new: str, reading_id: int) -> None:
        execute = self._connection.execute
        (result_id,) = execute("SELECT coalesce(max(id), 0) FROM results").fetchone()
        execute("INSERT INTO renames VALUES (NULL, ?, ?, ?, ?)", (old, new, reading_id, result_id))
        self._note(old, new, reading_id, result_id)

    def follow_sample(self, row_id: int, sample: Sample) -> Sample:
        sample.source = self.readings.present_name(sample.source, row_id)
        return sample

    def follow_result(self, row_id: int, result: Result) -> Result:
        name = result.source and self.results.present_name(result.source, row_id)
        return result if name == result.source else replace(result, source=name)

    def _note(self, old: str, new: str, reading_id: int, result_id: int) -> None:
        self.readings.add(old, new, reading_id)
        self.results.add(old, new, result_id)
        self.rollups.add(old, new, self.naming)
        self.naming += 1
