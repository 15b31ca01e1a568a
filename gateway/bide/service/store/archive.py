"""Reads a store's samples in order of time, in bounded memory and without writing to it."""

import heapq
import json
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import islice

import msgspec

from bide.core.archive import ArchivedSource
from bide.core.life import Stage
from bide.core.stored_source import StoredSource
from bide.core.times import HOUR_MS, NEVER
from bide.records import Names, Sample
from bide.service.store.failures import checked
from bide.service.store.horizons import Horizons
from bide.service.store.reader import StoreReader, decode_sample
from bide.service.store.schema import mark

# Enough for each source to have a long run, and few enough to take little memory.
_RUN_SAMPLES = 10_000
_MOST_RUN_SAMPLES = 4 * _RUN_SAMPLES
_MOST_SCANNED_ROWS = 65_536
# A source whose record is gone is described by its last so many samples.
_SAMPLES_TO_DESCRIBE = 100

_decode_samples = checked(msgspec.json.Decoder(list[Sample]).decode)

# A sample's time and id.
_Entry = tuple[int, int]

_IN_ORDER = """
    SELECT entry.id, sample FROM (
        SELECT time_ms, by_source.id FROM json_each(:names) AS name CROSS JOIN by_source
        WHERE query = '' AND source = name.value AND time_ms >= :from_ms AND time_ms < :to_ms
            AND by_source.id > :after_id
        UNION ALL
        SELECT time_ms, readings.id FROM json_each(:ids) AS wanted
        CROSS JOIN readings ON readings.id = wanted.value
        ORDER BY 1, 2 LIMIT :most
    ) AS entry LEFT JOIN readings USING (id)"""
_FIRST_TIME = """
    SELECT min((
        SELECT min(time_ms) FROM by_source WHERE query = '' AND source = name.value AND time_ms >= ?
    )) FROM json_each(?) AS name"""


class StoredArchive:
    """The `Archive` of a store. The index lags behind the newest rows, which are sorted here."""

    def __init__(self, store: StoreReader) -> None:
        self._store = store
        self._execute = store.connection.execute
        self._lineage = store.renames.readings
        self._indexed_id = mark(store.connection, "indexed")
        self.pruned_ms = Horizons(store.connection).readings_ms

    @cached_property
    def sources(self) -> dict[str, ArchivedSource]:
        found = {each.name: archived(each) for each in self._store.sources()}
        stored = {*self._indexed_names(), *self._unindexed}
        for name in sorted(stored - found.keys()):
            latest = list(islice(self.before(name, NEVER), _SAMPLES_TO_DESCRIBE))
            if latest:
                found[name] = _described_by(latest)
        return found

    @cached_property
    def end_ms(self) -> int:
        clock = self._execute("SELECT now_ms FROM journal ORDER BY id DESC LIMIT 1").fetchone()
        latest = (next(self.before(name, NEVER), None) for name in self.sources)
        after_ms = (sample.time_ms + 1 for sample in latest if sample)
        return max([clock[0] if clock else 0, *after_ms])

    def in_order(
        self, names: Collection[str], from_ms: int, to_ms: int, after_id: int = 0
    ) -> Iterator[list[Sample]]:
        wanted = set(names)
        origins = [origin for name in wanted for origin in self._lineage.origins(name)]
        stored = {origin.name for origin in origins}
        is_renamed = len(origins) > len(wanted) or any(origin.after_id for origin in origins)
        for ids, texts in self._runs(json.dumps(sorted(stored)), from_ms, to_ms, after_id):
            samples = _decode_samples(f"[{','.join(texts)}]")
            if is_renamed:
                followed = map(self._store.renames.follow_sample, ids, samples)
                samples = [sample for sample in followed if sample.source in wanted]
            if samples:
                yield samples

    def before(self, name: str, time_ms: int) -> Iterator[Sample]:
        return self._samples_of(name, -NEVER, time_ms, is_backwards=True)

    def since(self, name: str, time_ms: int) -> Iterator[Sample]:
        return self._samples_of(name, time_ms, NEVER, is_backwards=False)

    def _runs(
        self, names: str, from_ms: int, to_ms: int, after_id: int
    ) -> Iterator[tuple[list[int], list[str]]]:
        """Each run covers a stretch of time, which grows or shrinks to hold about enough rows."""
        # For a few rows, going through the table is quicker than going through the index.
        is_few = after_id >= self._indexed_id - _MOST_SCANNED_ROWS and after_id > 0
        newest = self._execute(
            "SELECT time_ms, id FROM readings WHERE id > ? AND query = '' AND time_ms >= ?"
            " AND time_ms < ? AND source IN (SELECT value FROM json_each(?)) ORDER BY 1, 2",
            (after_id if is_few else self._indexed_id, from_ms, to_ms, names),
        ).fetchall()
        if is_few:
            names = "[]"
        length_ms = HOUR_MS
        while True:
            first = bisect_left(newest, (from_ms,))
            (indexed_ms,) = self._execute(_FIRST_TIME, (from_ms, names)).fetchone()
            times_ms = [indexed_ms, newest[first][0] if first < len(newest) else None]
            from_ms = min((each for each in times_ms if each is not None), default=NEVER)
            if from_ms >= to_ms:
                return
            until_ms = min(from_ms + length_ms, to_ms)
            ids = [row_id for _, row_id in newest[first : bisect_left(newest, (until_ms,))]]
            most = _MOST_RUN_SAMPLES if length_ms > 1 else -1
            span = {"from_ms": from_ms, "to_ms": until_ms, "after_id": after_id, "most": most}
            rows = self._execute(_IN_ORDER, span | {"names": names, "ids": json.dumps(ids)})
            found = rows.fetchall()
            if len(found) == most:
                length_ms = max(1, length_ms // 8)
                continue
            # The index may still list rows that have been removed.
            yield [row[0] for row in found if row[1]], [row[1] for row in found if row[1]]
            growth = min(8, _RUN_SAMPLES / max(1, len(found)))
            from_ms, length_ms = until_ms, max(1, min(round(length_ms * growth), NEVER))

    def _samples_of(
        self, name: str, from_ms: int, to_ms: int, is_backwards: bool
    ) -> Iterator[Sample]:
        order = "DESC" if is_backwards else "ASC"
        sorted_parts: list[Iterable[_Entry]] = []
        for stored, after_id, until_id in self._lineage.origins(name):
            indexed = self._execute(
                "SELECT time_ms, id FROM by_source WHERE query = '' AND source = ? AND time_ms >= ?"
                f" AND time_ms < ? AND id > ? AND id <= ? ORDER BY 1 {order}, 2 {order}",
                (stored, from_ms, to_ms, after_id, until_id),
            )
            entries = self._unindexed.get(stored, [])
            entries = entries[bisect_left(entries, (from_ms,)) : bisect_left(entries, (to_ms,))]
            if after_id or until_id < NEVER:
                entries = [each for each in entries if after_id < each[1] <= until_id]
            sorted_parts += [indexed, reversed(entries) if is_backwards else entries]
        for _, row_id in heapq.merge(*sorted_parts, reverse=is_backwards):
            for (text,) in self._execute("SELECT sample FROM readings WHERE id = ?", (row_id,)):
                yield self._store.renames.follow_sample(row_id, decode_sample(text))

    @cached_property
    def _unindexed(self) -> dict[str, list[_Entry]]:
        entries = defaultdict(list)
        for source, time_ms, row_id in self._execute(
            "SELECT source, time_ms, id FROM readings WHERE id > ? AND query = '' ORDER BY 2, 3",
            (self._indexed_id,),
        ):
            entries[source].append((time_ms, row_id))
        return dict(entries)

    def _indexed_names(self) -> Iterator[str]:
        select = "SELECT min(source) FROM by_source WHERE query = '' AND source > ?"
        name = ""
        while name := self._execute(select, (name,)).fetchone()[0]:
            yield name


def archived(source: StoredSource) -> ArchivedSource:
    life = source.life
    # Every source of a site has a watermark, but only its nodes have frames.
    node = source.node if source.frames or not source.site else None
    return ArchivedSource(
        *(source.name, source.every_ms, source.on_change, source.units),
        *(source.own_tags, source.own_traits, source.first_ms),
        silence_ticks=node.silence_ticks if node else None,
        retired_ms=life.dormant_ms if life and life.stage is Stage.RETIRED else None,
        silence_ms=source.own_silence_ms,
        names=Names(source.names.first, source.names.former),
    )


def _described_by(latest: list[Sample]) -> ArchivedSource:
    """For a source that the gateway has forgotten. Its period and units are lost."""
    fields = (each.block.digests if each.block else each.values for each in latest)
    units = {field: "" for each in fields for field in each}
    has_summaries = any(each.block for each in latest)
    return ArchivedSource(latest[0].source, units=units, silence_ticks=0 if has_summaries else None)
