import pytest

from bide.config import WindowsConfig, load_config
from bide.config.store import StoreConfig
from bide.core.times import DAY_MS, NEVER
from bide.errors import UsageError
from bide.service.journal import replay_journal
from bide.service.store import pruning, readings
from bide.service.store.retention import Retention
from support.engines import Live, at, bounds

HOUR, DAY = 3600, 86_400
HOURLY = "SELECT SUM(x) FROM * [RANGE 1 HOUR] GROUP BY source"
ENOUGH = "SELECT SUM(x) FROM * [ENOUGH 2 READINGS EACH] GROUP BY source"
SHORT = {"keep_journal": "1h", "keep_readings": "1d", "keep_results": "2d"}


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    monkeypatch.setattr(pruning, "STEP_ROWS", 7)
    monkeypatch.setattr(readings, "_MOST_UNINDEXED", 25)


def retention(live, disk_bytes=0, **config):
    return Retention(live.store, live.engine, StoreConfig(**config), disk_bytes)


def prune(live, **config):
    for _ in retention(live, **config).by_age(live.now_ms):
        live.store.commit()
    live.store.commit()


def feed(live, start, end, **config):
    for seconds in range(start, end, 1800):
        live.send(seconds, "a", seconds // 1800 % 7 + 1)
        if config and seconds % (6 * HOUR) == 0:
            prune(live, **config)
    live.wait_until(end)


def count(live, table):
    return live.store.connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_each_kind_is_kept_for_its_age_and_the_journal_says_that_it_is_cut():
    live = Live(HOURLY, every=1800)
    feed(live, 0, 4 * DAY)
    _, last = live.store.journal_span()
    prune(live, **SHORT)
    # With the twenty before the horizon, which a window may look back to.
    times = [each.time_ms for each in live.store.all_samples()]
    assert times == [at(s) for s in range(3 * DAY - 20 * 1800, 4 * DAY, 1800)]
    assert count(live, "by_source") <= len(times)
    assert list(live.store.all_results()) == [r for r in live.results if bounds(r)[1] >= 2 * DAY]
    assert count(live, "windows") == count(live, "results")
    pruned, _ = live.store.journal_span()
    assert min(time_ms for time_ms, _ in live.store.journal(pruned)) == at(4 * DAY - HOUR)
    assert live.store.journal_span()[1] == last
    with pytest.raises(UsageError, match=f"first {pruned} events have been pruned"):
        list(replay_journal(live.store))


@pytest.mark.parametrize(
    "query",
    [
        ENOUGH,
        "SELECT SUM(x) FROM * [RANGE 2 DAYS]",
        "SELECT MEDIAN(x) FROM * [RANGE 2 DAYS SLIDE 6 HOURS]",
        "SELECT SUM(x) FROM * [ENOUGH 100 READINGS EACH]",
        "SELECT SUM(x) FROM * [LAST 60 READINGS]",
        "SELECT SUM(x) FROM ANY 1 OF * [RANGE 2 DAYS]",
        "IF x > 0 THEN 'on'",
    ],
)
def test_pruning_changes_no_result_even_through_restarts(query):
    runs = []
    for config in ({}, {"keep_results": "1h"}):
        live = Live(query, every=1800)
        for day in range(3):
            feed(live, day * 36 * HOUR, (day + 1) * 36 * HOUR, **config)
            live.restart()
        runs.append(live)
    whole, pruned = runs
    assert pruned.results == whole.results != []
    assert count(pruned, "readings") < count(whole, "readings") or "LAST" in query


def test_a_value_that_has_long_not_changed_stays():
    live = Live(HOURLY, every=1800)
    live.send(0, "a", {"door": 1})
    feed(live, 1800, 3 * DAY)
    prune(live, **SHORT)
    assert next(live.store.all_samples()).values == {"door": 1}


@pytest.mark.parametrize("query", [HOURLY, ENOUGH, f"{HOURLY} HAVING SUM(x) > 99"])
@pytest.mark.parametrize("late", [HOUR, 2 * DAY + 6 * HOUR])
def test_late_data_revises_only_windows_that_are_whole(query, late, caplog):
    live = Live(query, every=1800, windows=WindowsConfig(lateness="30d"))
    feed(live, 0, 4 * DAY)
    prune(live, **SHORT)
    live.restart()
    live.wait_until(4 * DAY + 200)
    stored, sent = list(live.store.all_results()), len(live.results)
    live.send(late + 5, "a", 100, arrives=4 * DAY + 200)
    live.wait_until(4 * DAY + 210)
    assert (list(live.store.all_results()), live.results[sent:]) == (stored, [])
    assert "its window has been pruned" in caplog.text
    assert any(each.values == {"x": 100} for each in live.store.all_samples())

    live.send(3 * DAY + 5, "a", 100, arrives=4 * DAY + 210)
    live.wait_until(4 * DAY + 220)
    (revised,) = live.results[sent:]
    assert (revised.used, revised.value) == (3, 100 + 5 + 6)


def test_a_node_is_still_acknowledged_when_its_readings_have_gone():
    live = Live(HOURLY, every=1800)
    agent = live.add_node("n")
    sent = [frame for tick in range(1, 100) for frame in live.tick(tick * 1800, "n", 1)]
    live.wait_until(4 * DAY)
    prune(live, keep_results="1h")
    live.restart()
    assert count(live, "readings") == 20
    assert live.engine.sources["n"].node.acknowledged == agent.outbox.acknowledged == len(sent)


def test_readings_wait_to_be_forwarded():
    live = Live(HOURLY, every=1800)
    feed(live, 0, 3 * DAY)
    live.store.save_note("forwarded", "10")
    prune(live, **SHORT)
    assert next(live.store.all_samples()).time_ms == at(10 * 1800)


def test_a_clock_that_is_years_ahead_ages_the_data_by_a_day():
    live = Live(HOURLY, every=1800)
    feed(live, 0, 2 * DAY, keep_results="10d")
    before = count(live, "readings"), list(live.store.all_results())
    live.restart(3000 * DAY)
    prune(live, keep_results="10d")
    assert (count(live, "readings"), list(live.store.all_results())[: len(before[1])]) == before


def test_the_cap_takes_the_journal_then_readings_then_results(caplog):
    live = Live(HOURLY, every=1800)
    feed(live, 0, 20 * DAY)
    tables = ("journal", "readings", "results")
    whole = [count(live, table) for table in tables]
    shrunk = []
    while "need more" not in caplog.text:
        cap = live.store.used_bytes() - 1
        capped = retention(live, cap, max_size="100%")
        assert capped.is_over_cap
        for _ in capped.to_cap(live.now_ms):
            live.store.commit()
        assert not capped.is_over_cap or "need more" in caplog.text
        shrunk += [t for t, n in zip(tables, whole, strict=True) if count(live, t) < n]
        if "results" in shrunk:
            assert count(live, "readings") <= 48 + 20
    assert tuple(dict.fromkeys(shrunk)) == tables
    assert "and now keeps" in caplog.text
    live.restart()
    live.wait_until(20 * DAY + 200)
    assert (live.results[-1].used, bounds(live.results[-1])[1]) == (2, 20 * DAY)


def test_the_usual_ages_give_way_to_shorter_ones():
    assert StoreConfig().ages_ms == (7 * DAY_MS, 90 * DAY_MS, NEVER)
    assert StoreConfig(keep_results="3d").ages_ms == (3 * DAY_MS,) * 3
    assert StoreConfig().max_bytes(32 * 10**9) == StoreConfig(max_size="16 GB").max_bytes(0)


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ('keep_readings = "6m"', "keep_readings: the shortest is '1h'"),
        ('keep_results = "2y"', "a year is '365d'"),
        ('keep_journal = "forever"', "keep_journal cannot be longer than keep_readings"),
        ('keep_readings = "9d"\nkeep_results = "8d"', "cannot be longer than keep_results"),
        ('max_size = "8"', "max_size: '8' is not a size"),
        ('max_size = "0MB"', "the least is '1MB'"),
        ('max_size = "120%"', "up to 100%"),
        ('commit_every = "1h"', "the longest is '1m'"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, lines, complaint):
    (tmp_path / "bide.toml").write_text(f"[store]\n{lines}")
    with pytest.raises(UsageError, match=f"store: .*{complaint}"):
        load_config(tmp_path / "bide.toml")
