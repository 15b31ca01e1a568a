"""What windows do about sources that are lost or dormant."""

from collections import Counter
from itertools import pairwise

import pytest
from msgspec.structs import replace

from bide.config.loader import WindowsConfig
from bide.windows import memory
from support.engines import Live, bounds, values

MINUTE, HOUR, DAY = 60, 3600, 86_400


def minutes_of(results):
    return [(end - start) / MINUTE for start, end in map(bounds, results)]


@pytest.mark.parametrize("dormant_after", [None, "never"])
@pytest.mark.parametrize("each", ["EACH", ""])
def test_a_shared_window_does_not_wait_for_a_sensors_old_id(dormant_after, each):
    query = f"SELECT AVG(x) FROM * [ENOUGH 10 READINGS {each}]"
    live = Live(query, every=5 * MINUTE, windows=WindowsConfig(dormant_after=dormant_after))
    for tick in range(25):
        live.send(tick * 5 * MINUTE, "old", 1)
    for tick in range(25, 100):
        live.send(tick * 5 * MINUTE, "new", 2)
    assert minutes_of(live.results[-4:]) == [50] * 4
    assert max(minutes_of(live.results)) < 100
    # A source that is never dormant has its null windows closed all along, which takes time.
    later = 2 * DAY if dormant_after else 100 * DAY
    for tick in range(300):
        live.send(later + tick * 5 * MINUTE, "new", 2)
    assert minutes_of(live.results[-4:]) == [50] * 4
    assert ("lost" in live.results[-1].flags) == (dormant_after == "never")


@pytest.mark.parametrize("every", [None, MINUTE])
def test_passing_radio_ids_give_as_many_results_each_day(every):
    live = Live("SELECT AVG(x) FROM * [RANGE 15 MINUTES] GROUP BY source", every=every)
    for number in range(3 * 96):
        live.send(number * 15 * MINUTE + 1, f"id{number}", 1)
    live.wait_until(3 * DAY + MINUTE)
    by_day = Counter(bounds(each)[0] // DAY for each in live.results)
    assert by_day[1] == by_day[2] == 96 * (4 if every else 8)
    assert len(live.engine._queries.groups) < 10


def test_dead_ids_do_not_hold_the_window_memory(monkeypatch):
    wide = "SELECT AVG(x) FROM * [RANGE 1 HOUR SLIDE 30 MINUTES] GROUP BY source"
    live = Live(wide, "IF x > 30 GROUP BY source THEN 'hot'", every=MINUTE)
    # Room for 100 sources in both queries.
    monkeypatch.setattr(memory, "MAX_WINDOW_BYTES", 100 * 3 * 1600)
    live.send(0, "sound", 20)
    for number in range(400):
        live.send(1, f"dead{number}", 20)
    live.send(2, "newcomer", 20)
    for minute in range(1, 130):
        live.send(minute * MINUTE, "sound", 20)
        live.send(minute * MINUTE, "newcomer", 20)
    live.send(130 * MINUTE, "newcomer", 35)
    live.restart()
    live.send(130 * MINUTE, "sound", 35)
    alarms = [each.source for each in live.results if each.value is True]
    assert alarms == ["newcomer", "sound"]
    live.wait_until(151 * MINUTE)
    assert {(each.source, each.flags) for each in live.results[-2:]} == {
        ("sound", ()),
        ("newcomer", ()),
    }


def test_lost_ids_leave_room_for_a_sound_sensors_rule_when_the_queries_start_anew(monkeypatch):
    wide = "SELECT AVG(x) FROM * [RANGE 1 HOUR SLIDE 30 MINUTES] GROUP BY source"
    live = Live(wide, "IF x > 30 GROUP BY source THEN 'hot'", every=MINUTE)
    monkeypatch.setattr(memory, "MAX_WINDOW_BYTES", 20 * 3 * 1600)
    for name in ("sound", *(f"dead{number}" for number in range(40))):
        live.send(0, name, 20)
    live.send(10 * MINUTE, "sound", 20)
    # Another grace gives the saved state another meaning, so the start rebuilds the queries.
    live.settings = replace(live.settings, grace_ms=2000)
    live.restart()
    live.send(11 * MINUTE, "sound", 35)
    assert live.results[-1].value is True


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("grouping", ["", "GROUP BY source"])
def test_a_days_window_keeps_the_readings_of_a_sensor_that_died(grouping, restarts):
    live = Live(f"SELECT SUM(x) FROM * [RANGE 1 DAY] {grouping}", every=MINUTE)
    for minute in range(5):
        live.send(minute * MINUTE, "a", 1)
    live.wait_until(12 * HOUR)
    if restarts:
        live.restart()
    live.wait_until(5 * DAY)
    assert values(live.results) == [5]
    assert not live.engine._queries.groups


def test_a_revision_keeps_the_readings_of_a_dormant_source():
    live = Live("SELECT SUM(x) FROM * [RANGE 10 MINUTES]", every=10 * MINUTE)
    live.send(0, "dead", 100)
    for tick in range(30):
        live.send(tick * 10 * MINUTE, "sound", 1)
    live.send(1, "sound", 1, arrives=5 * HOUR)
    live.wait_until(5 * HOUR + MINUTE)
    assert live.stored()[0].value == 102


@pytest.mark.parametrize("window", ["RANGE 20 MINUTES", "ENOUGH 2 READINGS EACH"])
def test_a_dormant_nodes_backlog_counts_once(window):
    live = Live(f"SELECT COUNT(x) FROM * [{window}] GROUP BY source", every=10 * MINUTE)
    live.add_node("n")
    for tick in range(110):
        live.tick(tick * 10 * MINUTE, "n", 1, connected=not 6 <= tick < 100)
        if tick == 99:
            assert live.engine.sources["n"].life.stage == "dormant"
    live.wait_until(1101 * MINUTE)
    stored = live.stored()
    assert sum(each.value or 0 for each in stored) == 110
    assert all(one[1] <= other[0] for one, other in pairwise(map(bounds, stored)))


def test_a_source_that_returns_gives_no_results_for_the_time_it_was_dormant():
    live = Live("SELECT SUM(x) FROM * [RANGE 30 MINUTES] GROUP BY source", every=10 * MINUTE)
    live.send(0, "a", 1)
    live.send(10 * HOUR + 1, "a", 2)
    live.wait_until(10 * HOUR + 31 * MINUTE)
    assert values(live.stored()) == [1, None, None, 2]


def test_a_rule_is_unknown_and_never_false_while_its_source_is_away():
    live = Live("IF x > 30 GROUP BY source THEN 'hot'")
    live.send(0, "a", 35)
    live.send(DAY, "a", 35)
    live.send(DAY + 10, "a", 20)
    assert values(live.stored()) == [True, None, True, False]
