"""Removes the oldest rows of a store. Each function yields between small steps.

Rows are removed in the order in which they were written, so that whole pages become free.
"""

from collections.abc import Iterator
from itertools import islice, takewhile
from typing import Any, NamedTuple

from bide.core.limits import LOOK_BACK_SAMPLES
from bide.service.store.writer import Store

STEP_ROWS = 1000


class Needs(NamedTuple):
    """Which readings must be kept, however old they are."""

    # For each log, the time at which its earliest open window begins.
    open_since_ms: dict[str, int]
    # Each source keeps this many old samples, and the latest value of each of its fields.
    last_samples: int
    fields: dict[str, set[str]]
    after_id: int


def prune_journal(store: Store, before_ms: int, now_ms: int) -> Iterator[None]:
    """The last row is kept, because the next position is counted from it."""
    after, last = store.journal_span()
    if (position := store.checkpoints.position()) is not None:
        # A start after a crash needs the events since the checkpoint.
        last = min(last, position + 1)
    while True:
        # A row has at least one event, so this selects at most STEP_ROWS + 1 rows.
        rows = store.connection.execute(
            "SELECT id, now_ms FROM journal WHERE id >= ?1 AND id < ?2"
            " AND id <= ?3 + (SELECT min(id) FROM journal WHERE id >= ?1) ORDER BY id",
            (after + 1, last, STEP_ROWS),
        ).fetchall()
        # Rows from a clock that was ahead must not hold up all that follow.
        passed = list(takewhile(lambda row: not before_ms <= row[1] <= now_ms, rows))
        if old := [position for position, at_ms in passed if at_ms < before_ms]:
            store.connection.execute("DELETE FROM journal WHERE id <= ?", (old[-1],))
        yield
        if not rows or len(passed) < len(rows):
            return
        after = rows[-1][0]


def prune_readings(store: Store, before_ms: int, now_ms: int, needs: Needs) -> Iterator[None]:
    """Remove the readings that were taken and received before this time, unless needed."""
    before_ms = min(before_ms, needs.open_since_ms.get("", before_ms))
    needed_from_ms: dict[tuple[str, str], int] = {}
    # The newest row stays, so that its id is not given out again.
    until_id = min(needs.after_id, store.last_sample_id() - 1)
    has_pruned = False
    columns = "received_ms, time_ms, query, source"
    for rows in _old_rows(store, "readings", columns, before_ms, now_ms):
        if rows and rows[0][0] > until_id:
            break
        doomed, horizons_ms = [], {}
        for row_id, _, time_ms, log, stored_name in rows:
            source = store.renames.readings.present_name(stored_name, row_id)
            horizon_ms = min(before_ms, needs.open_since_ms.get(log, before_ms))
            if (log, source) not in needed_from_ms:
                needed_from_ms[log, source] = _needed_from(store, log, source, horizon_ms, needs)
                yield
            if time_ms < needed_from_ms[log, source] and row_id <= until_id:
                doomed.append(str(row_id))
                horizons_ms[log] = horizon_ms
        for log, horizon_ms in horizons_ms.items():
            store.horizons.raise_readings(log, horizon_ms)
        if doomed:
            store.connection.execute(f"DELETE FROM readings WHERE id IN ({','.join(doomed)})")
            has_pruned = True
        yield
    if has_pruned:
        yield from _prune_index(store, before_ms)


def prune_results(store: Store, before_ms: int, now_ms: int) -> Iterator[None]:
    """Each group's last window stays, with its results: a rule's state is read from it."""
    store.alarms.forget_closed(before_ms)
    yield from store.rollups.prune(before_ms)
    for query in store.queries():
        store.forget_panes(query, before_ms)
        yield
    is_spare = {
        "windows": "EXISTS (SELECT 1 FROM windows AS later WHERE later.query = windows.query"
        " AND later.scope = windows.scope AND later.end_ms > windows.end_ms"
        " AND later.id > windows.id)",
        "results": "NOT EXISTS (SELECT 1 FROM windows AS own"
        " WHERE (own.query, own.scope, own.end_ms, own.start_ms)"
        " = (results.query, results.scope, results.end_ms, results.start_ms))",
    }
    for table, condition in is_spare.items():
        for rows in _old_rows(store, table, "end_ms", before_ms, now_ms):
            span = (rows[0][0], rows[-1][0]) if rows else (0, 0)
            removed = store.connection.execute(
                f"DELETE FROM {table} WHERE id BETWEEN ? AND ? AND end_ms < ? AND {condition}",
                (*span, before_ms),
            )
            if removed.rowcount:
                store.horizons.raise_results(before_ms)
            yield


def _old_rows(
    store: Store, table: str, columns: str, before_ms: int, now_ms: int
) -> Iterator[list[Any]]:
    """Batches of the rows whose first column is too old. Stops at a wholly recent batch."""
    after_id = 0
    while True:
        rows = store.connection.execute(
            f"SELECT id, {columns} FROM {table} WHERE id > ? ORDER BY id LIMIT ?",
            (after_id, STEP_ROWS),
        ).fetchall()
        if all(before_ms <= row[1] <= now_ms for row in rows):
            return
        after_id = rows[-1][0]
        yield [row for row in rows if row[1] < before_ms]


def _needed_from(store: Store, log: str, source: str, horizon_ms: int, needs: Needs) -> int:
    """The earliest time to keep. A window may look back to a value that is months old."""
    unseen, time_ms = set(needs.fields.get(source, ())), horizon_ms
    earlier = store.samples(log).before(source, horizon_ms)
    most = max(needs.last_samples, LOOK_BACK_SAMPLES)
    for count, sample in enumerate(islice(earlier, most), 1):
        fields = sample.block.digests if sample.block else sample.values
        if count <= needs.last_samples or not unseen.isdisjoint(fields):
            time_ms = sample.time_ms
        unseen.difference_update(fields)
        if count >= needs.last_samples and not unseen:
            break
    return time_ms


def _prune_index(store: Store, before_ms: int) -> Iterator[None]:
    key: tuple[str, str] | None = ("", "")
    while key:
        removed = STEP_ROWS
        while removed == STEP_ROWS:
            removed = store.connection.execute(
                "DELETE FROM by_source WHERE query = ?1 AND source = ?2 AND (time_ms, id) IN ("
                " SELECT time_ms, id FROM by_source AS entry"
                " WHERE query = ?1 AND source = ?2 AND time_ms < ?3"
                " AND NOT EXISTS (SELECT 1 FROM readings WHERE id = entry.id) LIMIT ?4)",
                (*key, before_ms, STEP_ROWS),
            ).rowcount
            yield
        key = _next_source(store, *key)


def _next_source(store: Store, log: str, source: str) -> tuple[str, str] | None:
    """Uses two lookups, because with one SQLite would scan every entry of this source."""
    select = "SELECT query, source FROM by_source WHERE {} ORDER BY query, source LIMIT 1"
    found: tuple[str, str] | None = (
        store.connection.execute(
            select.format("query = ? AND source > ?"), (log, source)
        ).fetchone()
        or store.connection.execute(select.format("query > ?"), (log,)).fetchone()
    )
    return found
