"""The samples of one log in a store."""

import heapq
from collections.abc import Callable, Iterable, Iterator

import msgspec

from bide.core.history import SampleLog
from bide.core.limits import QUEUED_MESSAGES
from bide.records import Sample
from bide.service.store.reader import decode_sample
from bide.service.store.readings import Found, Order, Readings
from bide.service.store.renames import Renames

_to_json = msgspec.json.Encoder().encode


class StoredSamples(SampleLog):
    def __init__(self, readings: Readings, renames: Renames, query: str) -> None:
        self._renames = renames
        self._readings = readings
        self._query = query

    def save(self, sample: Sample, received_ms: int, identity: int | None = None) -> None:
        readings, text = self._readings, _to_json(sample).decode()
        readings.last_id = row_id = readings.last_id + 1
        readings.unwritten.append(
            (row_id, self._query, sample.source, sample.time_ms, received_ms, identity or 0, text)
        )

    def move(
        self,
        source: str,
        start_ms: int,
        after_id: int,
        move: Callable[[Sample, int], Sample | None],
    ) -> int | None:
        rows = self._find(source, "time_ms >= ? AND id > ?", (start_ms, after_id))
        starts_ms = []
        for _, row_id, received_ms, identity, text in sorted(rows, key=lambda row: row[1]):
            sample = self._sample(row_id, text)
            if moved := move(sample, received_ms):
                self.save(moved, received_ms + moved.time_ms - sample.time_ms, identity)
                self._readings.connection.execute("DELETE FROM readings WHERE id = ?", (row_id,))
                starts_ms.append(moved.start_ms)
        return min(starts_ms, default=None)

    def last_arrivals(self, within_ms: int) -> Iterable[Sample]:
        self._readings.write()
        rows = self._readings.connection.execute(
            "SELECT query, received_ms, id, sample FROM readings ORDER BY id DESC LIMIT ?",
            (QUEUED_MESSAGES,),
        ).fetchall()
        return [
            self._sample(row_id, text)
            for query, at_ms, row_id, text in rows
            if query == self._query and rows[0][1] - at_ms <= within_ms
        ]

    def between(
        self,
        source: str,
        start_ms: int,
        end_ms: int,
        after_id: int = 0,
        until_id: int | None = None,
    ) -> Iterable[Sample]:
        last_id = self._readings.last_id if until_id is None else until_id
        rows = self._find(
            source,
            "time_ms >= ? AND time_ms < ? AND id > ? AND id <= ?",
            (start_ms, end_ms, after_id, last_id),
        )
        return (self._sample(row[1], row[-1]) for row in rows)

    def before(self, source: str, time_ms: int) -> Iterable[Sample]:
        rows = self._find(source, "time_ms < ?", (time_ms,), "DESC")
        return (self._sample(row[1], row[-1]) for row in rows)

    def _find(
        self, source: str, condition: str, values: tuple[int, ...], order: Order = "ASC"
    ) -> Iterator[Found]:
        """The source's rows, under whichever names they were stored."""
        which = f"query = ? AND source = ? AND id > ? AND id <= ? AND {condition}"
        found = [
            self._readings.find(which, (self._query, *origin, *values), order)
            for origin in self._renames.readings.origins(source)
        ]
        return found[0] if len(found) == 1 else heapq.merge(*found, reverse=order == "DESC")

    def _sample(self, row_id: int, text: str) -> Sample:
        return self._renames.follow_sample(row_id, decode_sample(text))
