import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bide.core.times import NEVER
from bide.records import Cursor, Sample, Source, SourceCounters
from bide.service.store import changes, readings
from bide.service.store.reader import StoreReader
from bide.service.store.writer import Store

steps = st.tuples(
    st.sampled_from(["keep"] * 5 + ["commit", "commit", "crash", "read", "read"]),
    st.sampled_from("ab"),
    st.integers(0, 9),
)


@given(st.lists(steps, min_size=20, max_size=80))
def test_the_store_gives_what_was_kept_and_after_a_crash_what_was_committed(steps):
    with pytest.MonkeyPatch.context() as patch, Store(None) as store:
        patch.setattr(readings, "_MOST_UNINDEXED", 5)
        patch.setattr(changes, "_MOST_FOLD_BYTES", 1500)
        kept, committed, log = [], [], store.samples()
        for number, (step, name, time_ms) in enumerate(steps):
            if step == "keep":
                kept.append(Sample(name, time_ms, {"x": number}))
                log.save(kept[-1], number)
                store.save_source(Source(name, counters=SourceCounters(last_ms=time_ms)))
                store.save_cursor("q", name, Cursor(time_ms))
                store.save_event(time_ms, name.encode())
            elif step == "commit":
                store.commit()
                committed = kept.copy()
            elif step == "crash":
                store.roll_back()
                kept = committed.copy()
            else:
                own = sorted((s for s in kept if s.source == name), key=lambda s: s.time_ms)
                assert list(log.between(name, time_ms, NEVER)) == [
                    each for each in own if each.time_ms >= time_ms
                ]
                assert list(log.before(name, time_ms)) == [
                    each for each in reversed(own) if each.time_ms < time_ms
                ]
                assert store.cursors("q") == {each.source: Cursor(each.time_ms) for each in kept}
            assert store.last_sample_id() == len(kept)
            latest = {each.source: each.time_ms for each in committed}
            assert [(each.name, each.last_ms) for each in store.sources()] == list(latest.items())
        events = [(each.time_ms, each.source.encode()) for each in committed]
        assert store.journal_span() == (0, len(events))
        for after in range(len(events) + 2):
            assert list(store.journal(after)) == events[after:]


def test_a_commit_writes_a_few_pages_however_many_sources_the_store_has(tmp_path):
    path, names = tmp_path / "bide.db", [f"s{number}" for number in range(1000)]
    with Store(path) as store:

        def commit(names, time_ms):
            for name in names:
                store.samples().save(Sample(name, time_ms, {"x": 1}), time_ms)
                store.save_source(Source(name, counters=SourceCounters(last_ms=time_ms)))
                store.save_cursor("q", name, Cursor(time_ms))
                store.save_event(time_ms, b"event")
            store.commit()

        for time_ms in range(10):
            commit(names, time_ms)
        with closing(sqlite3.connect(path)) as other:
            other.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            commit(names[::25], 10)
            _, pages, _ = other.execute("PRAGMA wal_checkpoint").fetchone()
        assert 0 < pages <= 16
        with StoreReader.open(path) as reader:
            assert [each.last_ms for each in reader.sources()] == ([10] + [9] * 24) * 40


def test_a_lookup_by_source_neither_scans_nor_sorts():
    with Store(None) as store:
        for time_ms in range(70_000):
            store.samples().save(Sample("a", time_ms, {}), time_ms)
            if time_ms == 66_000:
                store.commit()
        log, work = store.samples(), []
        next(log.before("a", 1))
        store.connection.set_progress_handler(lambda: work.append(1), 100)
        assert next(log.before("a", NEVER)).time_ms == 69_999
        assert next(log.between("a", 5, NEVER)).time_ms == 5
        assert len(work) < 10
