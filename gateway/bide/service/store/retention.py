"""Decides what a store can do without: first by age, and then to stay under its size."""

import logging
from collections.abc import Callable, Iterator

from bide.config.store import LEAST_KEPT_MS, StoreConfig
from bide.core.limits import SAMPLES_TO_RESUME
from bide.core.times import DAY_MS, HOUR_MS, NEVER, WEEK_MS, describe_duration
from bide.engine import Engine
from bide.query.plan import Enough, Instant, Last, Plan, Range, Since
from bide.records import UNKNOWN_PERIOD_MS
from bide.service.store.pruning import Needs, prune_journal, prune_readings, prune_results
from bide.service.store.schema import mark, set_mark
from bide.service.store.writer import Store

log = logging.getLogger(__name__)

# A clock that reads earlier than this has not been set.
_EARLIEST_MS = 1_767_225_600_000
_CAP_TARGET = 0.9
_CAP_STEP = 0.9


class Retention:
    def __init__(self, store: Store, engine: Engine, config: StoreConfig, disk_bytes: int) -> None:
        self._store, self._engine = store, engine
        self._ages_ms = config.ages_ms
        self._max_bytes = config.max_bytes(disk_bytes)

    @property
    def is_over_cap(self) -> bool:
        return self._store.used_bytes() > self._max_bytes

    def by_age(self, now_ms: int) -> Iterator[None]:
        """Yields between small steps, which the caller commits. It is meant to run hourly."""
        store, today_ms = self._store, self._trusted_ms(now_ms, may_advance=True)
        journal_ms, readings_ms, results_ms = (today_ms - age_ms for age_ms in self._ages_ms)
        yield from prune_journal(store, journal_ms, now_ms)
        forwarded_id = int(store.note("forwarded") or NEVER)
        yield from prune_readings(store, readings_ms, now_ms, self._needs(today_ms, forwarded_id))
        yield from prune_results(store, results_ms, now_ms)

    def to_cap(self, now_ms: int) -> Iterator[None]:
        """The journal goes first. Readings that late data may still need outlast old results."""
        store, today_ms = self._store, self._trusted_ms(now_ms, may_advance=False)
        needs, late_ms = self._needs(today_ms, NEVER), self._engine.settings.lateness_ms
        prune: dict[str, Callable[[int], Iterator[None]]] = {
            "journal": lambda before_ms: prune_journal(store, before_ms, now_ms),
            "readings": lambda before_ms: prune_readings(store, before_ms, now_ms, needs),
            "results": lambda before_ms: prune_results(store, before_ms, now_ms),
        }
        ladder = [("journal", 0), ("readings", late_ms), ("results", late_ms)]
        size = f"the store has reached its max_size of {self._max_bytes / 1e6:,.0f} MB"
        for table, least_ms in (*ladder, ("readings", 0), ("results", 0)):
            age_ms, least_ms = today_ms - self._oldest_ms(table), max(least_ms, LEAST_KEPT_MS)
            while age_ms > least_ms:
                age_ms = max(least_ms, round(age_ms * _CAP_STEP))
                yield from prune[table](today_ms - age_ms)
                if store.used_bytes() <= _CAP_TARGET * self._max_bytes:
                    kept = describe_duration(age_ms)
                    log.warning("%s, and now keeps %s of %s", size, kept, table)
                    self._warn_of_unforwarded()
                    return
        log.warning("%s, but the last hour and the open windows need more", size)
        self._warn_of_unforwarded()

    def _warn_of_unforwarded(self) -> None:
        next_id = int(self._store.note("forwarded") or NEVER) + 1
        found = self._store.connection.execute("SELECT 1 FROM readings WHERE id = ?", (next_id,))
        if not found.fetchall() and next_id <= self._store.last_sample_id():
            log.warning("readings that were not yet forwarded have been pruned")

    def _oldest_ms(self, table: str) -> int:
        column = {"journal": "now_ms", "readings": "received_ms", "results": "end_ms"}[table]
        first = f"SELECT {column} FROM {table} ORDER BY id LIMIT 1000"
        (oldest_ms,) = self._store.connection.execute(
            f"SELECT min({column}) FROM ({first})"
        ).fetchone()
        return NEVER if oldest_ms is None else int(oldest_ms)

    def _trusted_ms(self, now_ms: int, may_advance: bool) -> int:
        """A clock that is wrongly years ahead must not age all the data at once."""
        connection = self._store.connection
        before_ms = mark(connection, "trusted time")
        if now_ms < max(before_ms, _EARLIEST_MS):
            return now_ms
        trusted_ms = min(now_ms, before_ms + DAY_MS * may_advance) if before_ms else now_ms
        set_mark(connection, "trusted time", trusted_ms)
        return trusted_ms

    def _needs(self, today_ms: int, after_id: int) -> Needs:
        sources, plans = self._engine.sources.values(), self._engine.plans
        tick_ms = max((each.tick_ms for each in sources), default=UNKNOWN_PERIOD_MS)
        silences_ms = (each.node.silence_ticks * each.tick_ms for each in sources if each.node)
        patience_ms = WEEK_MS + max(silences_ms, default=0)
        open_since_ms: dict[str, int] = {}
        for name, plan in plans.items():
            reach_ms, longest_ms = _extent_ms(plan, tick_ms)
            # A cursor that has long stood still belongs to a group that no longer exists.
            stale_ms = today_ms - longest_ms - patience_ms
            cursors = self._store.cursors(name).values()
            live_ms = (each.time_ms for each in cursors if each.time_ms >= stale_ms)
            since_ms = min(live_ms, default=today_ms) - reach_ms
            key = name if plan.selection else ""
            open_since_ms[key] = min(since_ms, open_since_ms.get(key, NEVER))
        counts = (each.window.readings for each in plans.values() if isinstance(each.window, Last))
        fields = {each.name: set(each.latest) for each in sources}
        return Needs(open_since_ms, SAMPLES_TO_RESUME * max(counts, default=1), fields, after_id)


def _extent_ms(plan: Plan, tick_ms: int) -> tuple[int, int]:
    """How far before its cursor a window may begin, and how long the cursor may stand still."""
    match window := plan.window:
        case Range():
            length_ms, slide_ms = window.length.ms(tick_ms), window.slide.ms(tick_ms)
            # The hour is for daylight saving.
            return (length_ms + HOUR_MS) * (length_ms > slide_ms), max(length_ms, slide_ms)
        case Since():
            return DAY_MS + HOUR_MS, DAY_MS
        case Enough():
            return 0, window.deadline_ms(tick_ms)
        case Instant() if window.within:
            return window.within.ms(tick_ms), 0
        case _:
            return 0, 0
