"""Rollups: a bucket for each hour and each half day of every field and of every query's output.

They let a chart of a year read about as many rows as one of a day. Time comes first in their key,
so bringing them up to date rewrites only the last few pages. That is done now and then, apart from
the commits, and readers take whatever is newer from the readings and results themselves.

Readings are never changed, so each is merged in once, by its id. Results can be revised, so a
query's rollups are valid up to a time, which a revision moves back.
"""

import json
from collections.abc import Iterator
from copy import copy
from typing import NamedTuple, TypeVar

import msgspec

from bide.core.buckets import Bucket, buckets_of
from bide.core.times import HOUR_MS, MINUTE_MS
from bide.records import Result
from bide.service.store.failures import checked
from bide.service.store.reader import StoreReader, decode_result, decode_sample
from bide.service.store.schema import mark, set_mark

_K = TypeVar("_K")

HALF_DAY_MS = 12 * HOUR_MS
_READINGS = "rolled up readings"
_RESULTS = "rolled up results of "
_STEP_ROWS = 1000
# A batch is large enough to have several readings of each series, and yet quick to write.
_BATCH_ROWS = 50_000
_BATCH_BUCKETS = 2500

_encode = msgspec.msgpack.Encoder().encode
_decode = checked(msgspec.msgpack.Decoder(Bucket).decode)


class SeriesKey(NamedTuple):
    """A field of a source, or an output of one of a query's groups."""

    source: str
    name: str
    # The JSON of a result's tags, if it has any.
    tags: str = ""


def key_of(result: Result) -> SeriesKey:
    tags = msgspec.json.encode(result.tags).decode() if result.tags else ""
    return SeriesKey(result.source or "", result.name, tags)


def bucket_of(result: Result) -> Bucket | None:
    value = result.value
    return None if value is None else Bucket.of(result.start_ms, result.end_ms, float(value))


def floor(time_ms: int, width_ms: int) -> int:
    return time_ms - time_ms % width_ms


def ceil(time_ms: int, width_ms: int) -> int:
    return time_ms + -time_ms % width_ms


class RollupReader:
    """In a store of version 1 there are none, and everything counts as newer."""

    def __init__(self, store: StoreReader) -> None:
        self._store = store
        self._execute = store.connection.execute

    @property
    def last_reading_id(self) -> int:
        return mark(self._store.connection, _READINGS)

    def valid_until_ms(self, query: str) -> int:
        """The query's results that end by this time are in the hourly rollups."""
        return mark(self._store.connection, _RESULTS + query)

    def of_source(
        self, name: str, width_ms: int, from_ms: int, to_ms: int
    ) -> Iterator[tuple[int, SeriesKey, Bucket]]:
        """The buckets that start in this span, each with its start."""
        for origin in self._store.renames.rollups.origins(name) if self.last_reading_id else ():
            rows = self._execute(
                "SELECT time_ms, name, bucket FROM json_each(?) AS wanted CROSS JOIN rollups"
                " WHERE width_ms = ? AND time_ms = wanted.value AND query = '' AND source = ?"
                " AND naming > ? AND naming <= ?",
                (self._starts(width_ms, from_ms, to_ms), width_ms, *origin),
            )
            yield from ((at, SeriesKey(name, field), _decode(packed)) for at, field, packed in rows)

    def of_query(
        self, query: str, width_ms: int, from_ms: int, to_ms: int
    ) -> Iterator[tuple[int, SeriesKey, Bucket]]:
        """A result is in the bucket that holds its window's last millisecond."""
        if from_ms >= to_ms:
            return
        lineage = self._store.renames.rollups
        for time_ms, source, name, tags, naming, packed in self._execute(
            "SELECT time_ms, source, name, tags, naming, bucket FROM json_each(?) AS wanted"
            " CROSS JOIN rollups WHERE width_ms = ? AND time_ms = wanted.value AND query = ?",
            (self._starts(width_ms, from_ms, to_ms), width_ms, query),
        ):
            key = SeriesKey(lineage.present_name(source, naming), name, tags)
            yield time_ms, key, _decode(packed)

    def _starts(self, width_ms: int, from_ms: int, to_ms: int) -> str:
        """The times to look up. A span may be far longer than the store."""
        first_ms, last_ms = self._execute(
            "SELECT (SELECT min(time_ms) FROM rollups WHERE width_ms = ?1),"
            " (SELECT max(time_ms) FROM rollups WHERE width_ms = ?1)",
            (width_ms,),
        ).fetchone()
        if first_ms is None:
            return "[]"
        from_ms, to_ms = max(from_ms, first_ms), min(to_ms, last_ms + 1)
        return json.dumps(list(range(ceil(from_ms, width_ms), to_ms, width_ms)))


class Rollups(RollupReader):
    """The writer's side. Its work comes in small steps, and the store may commit between them."""

    def __init__(self, store: StoreReader) -> None:
        super().__init__(store)
        store.connection.create_function("merged", 2, _merge_encoded, deterministic=True)
        # By query: how far its results have been read, which may be within an unfinished hour.
        self._read_until_ms: dict[str, int] = {}

    def reset(self) -> None:
        self._read_until_ms.clear()

    def note_result(self, query: str, end_ms: int) -> None:
        """A result has been saved. If its hour has been rolled up, that must be done again."""
        if query not in self._read_until_ms:
            self._read_until_ms[query] = self.valid_until_ms(query)
        if end_ms <= self._read_until_ms[query]:
            self._set_valid(query, min(floor(end_ms - 1, HOUR_MS), self.valid_until_ms(query)))

    def forget_results(self, query: str, after_ms: int) -> None:
        """The query's results after this time are gone, so their half days are rolled up anew."""
        from_ms = floor(after_ms, HALF_DAY_MS)
        if from_ms < self.valid_until_ms(query):
            self._set_valid(query, from_ms)
            self._execute(
                "DELETE FROM rollups WHERE width_ms IN (?, ?) AND time_ms >= ? AND query = ?",
                (HOUR_MS, HALF_DAY_MS, from_ms, query),
            )

    def update(self, now_ms: int) -> Iterator[None]:
        (until_id,) = self._execute("SELECT coalesce(max(id), 0) FROM readings").fetchone()
        while self.last_reading_id < until_id:
            yield from self._add_readings(until_id)
        for query in self._store.queries():
            yield from self._add_results(query, floor(now_ms, HOUR_MS))

    def prune(self, before_ms: int) -> Iterator[None]:
        for width_ms in (HOUR_MS, HALF_DAY_MS):
            while self._execute(
                "DELETE FROM rollups WHERE width_ms = ?1 AND time_ms <= ?2 - ?1"
                " AND time_ms = (SELECT min(time_ms) FROM rollups WHERE width_ms = ?1)",
                (width_ms, before_ms),
            ).rowcount:
                yield

    def _add_readings(self, until_id: int) -> Iterator[None]:
        """Gather a batch of readings, and then merge it in within one step."""
        renames, last_id = self._store.renames, self.last_reading_id
        naming, until_id = renames.naming, min(until_id, last_id + _BATCH_ROWS)
        hours: dict[tuple[int, SeriesKey], Bucket] = {}
        while last_id < until_id and len(hours) < _BATCH_BUCKETS:
            rows = self._execute(
                "SELECT id, query, sample FROM readings WHERE id > ? ORDER BY id LIMIT ?",
                (last_id, _STEP_ROWS),
            ).fetchall()
            for row_id, text in ((row_id, text) for row_id, log, text in rows if not log):
                sample = renames.follow_sample(row_id, decode_sample(text))
                hour_ms = floor(sample.time_ms, HOUR_MS)
                for field, bucket in buckets_of(sample):
                    _merge(hours, (hour_ms, SeriesKey(sample.source, field)), bucket)
            last_id = rows[-1][0] if rows else until_id
            yield
        if naming == renames.naming:
            self._store.connection.executemany(
                "INSERT INTO rollups VALUES (?, ?, '', ?, ?, ?, ?, ?)"
                " ON CONFLICT DO UPDATE SET bucket = merged(bucket, excluded.bucket)",
                (
                    (width_ms, floor(hour_ms, width_ms), *key, naming, _encode(bucket))
                    for width_ms in (HOUR_MS, HALF_DAY_MS)
                    for (hour_ms, key), bucket in hours.items()
                ),
            )
            set_mark(self._store.connection, _READINGS, last_id)
        yield

    def _add_results(self, query: str, until_ms: int) -> Iterator[None]:
        following = "SELECT min(end_ms) FROM results WHERE query = ? AND end_ms > ?"
        while (valid_ms := self.valid_until_ms(query)) < until_ms:
            (end_ms,) = self._execute(following, (query, valid_ms)).fetchone()
            if end_ms is None or end_ms > until_ms:
                return
            hour_ms, naming = floor(end_ms - 1, HOUR_MS), self._store.renames.naming
            self._read_until_ms[query] = hour_ms + HOUR_MS
            buckets: dict[SeriesKey, Bucket] = {}
            for count, result in enumerate(self._results_of_hour(query, hour_ms), 1):
                if bucket := bucket_of(result):
                    _merge(buckets, key_of(result), bucket)
                if count % _STEP_ROWS == 0:
                    yield
            # A half day is read only once all of its hours are valid, so the last one completes it.
            half_day_ms = floor(hour_ms, HALF_DAY_MS)
            totals = {key: copy(each) for key, each in buckets.items()}
            for earlier_ms in reversed(range(half_day_ms, hour_ms, HOUR_MS)):
                for _, key, bucket in self.of_query(query, HOUR_MS, earlier_ms, earlier_ms + 1):
                    _merge(totals, key, bucket)
                yield
            is_unchanged = self._read_until_ms.get(query) == hour_ms + HOUR_MS
            if is_unchanged and naming == self._store.renames.naming:
                self._replace(HOUR_MS, hour_ms, query, buckets)
                self._replace(HALF_DAY_MS, half_day_ms, query, totals)
                self._set_valid(query, hour_ms + HOUR_MS)
            yield

    def _results_of_hour(self, query: str, hour_ms: int) -> Iterator[Result]:
        """A minute is read at a time, so that no statement is open across a commit."""
        for start_ms in range(hour_ms, hour_ms + HOUR_MS, MINUTE_MS):
            for row_id, text in self._execute(
                "SELECT id, result FROM results WHERE query = ? AND end_ms > ? AND end_ms <= ?"
                " ORDER BY end_ms",
                (query, start_ms, start_ms + MINUTE_MS),
            ).fetchall():
                yield self._store.renames.follow_result(row_id, decode_result(text))

    def _replace(
        self, width_ms: int, time_ms: int, query: str, buckets: dict[SeriesKey, Bucket]
    ) -> None:
        place, naming = (width_ms, time_ms, query), self._store.renames.naming
        self._execute("DELETE FROM rollups WHERE (width_ms, time_ms, query) = (?, ?, ?)", place)
        self._store.connection.executemany(
            "INSERT INTO rollups VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            ((*place, *key, naming, _encode(bucket)) for key, bucket in buckets.items()),
        )

    def _set_valid(self, query: str, until_ms: int) -> None:
        self._read_until_ms[query] = until_ms
        set_mark(self._store.connection, _RESULTS + query, until_ms)


def _merge(buckets: dict[_K, Bucket], key: _K, bucket: Bucket) -> None:
    if (known := buckets.setdefault(key, bucket)) is not bucket:
        known.merge(bucket)


def _merge_encoded(stored: bytes, added: bytes) -> bytes:
    bucket = _decode(stored)
    bucket.merge(_decode(added))
    return _encode(bucket)
