"""SUSTAINED, early results, and rules on sources that fall silent."""

import pytest

from bide.config.loader import WindowsConfig
from bide.events import Presence
from support.engines import Live, at, bounds, replay, series, values

WARM = "IF x > 8 SUSTAINED 1 MINUTE GROUP BY source THEN 'warm'"
FROST = "IF MIN(x) < 1 WITHIN 1 MINUTE THEN 'frost'"


def changes(results):
    return [(bounds(each)[0], each.value) for each in results]


def ends(results):
    return [(bounds(each)[1], each.value) for each in results]


def send(live, readings, start=0, source="a"):
    for tick, reading in enumerate(readings):
        live.send(start + 10 * tick, source, reading)
    return live


@pytest.mark.parametrize(
    ("readings", "expected"),
    [
        ([4] + [9] * 8 + [4], [(0, False), (70, True), (90, False)]),
        ([9] * 6 + [4], [(0, False)]),
        ([9] * 4 + [7.99] + [9] * 7, [(0, False), (110, True)]),
        ([9] * 7 + [7.99, 9, 7], [(0, False), (60, True), (90, False)]),
        ([9, None, None, 9, 9, None, None, 9], [(0, False), (60, True)]),
    ],
    ids=["lasting", "brief", "broken", "hysteresis once true", "missing readings"],
)
def test_sustained_waits_for_an_unbroken_run(readings, expected):
    assert changes(replay(WARM, series(readings))) == expected
    live = Live(WARM)
    for tick, reading in enumerate(readings):
        live.send(10 * tick, "a", reading)
        live.restart()
    assert changes(live.stored()) == expected


def test_a_door_that_stays_open_needs_no_further_reading():
    live = Live("IF x = 1 SUSTAINED 5 MINUTES THEN 'open'", every=None)
    live.send(0, "door", 1)
    live.wait_until(300)
    assert values(live.results) == [False]
    live.wait_until(302)
    assert changes(live.results) == [(0, False), (300, True)]


def test_a_backlog_is_timed_by_its_own_readings():
    live = Live(WARM)
    for tick, reading in enumerate([9, 9, 4, 4]):
        live.send(10 * tick, "a", reading, arrives=500)
    live.wait_until(520)
    assert values(live.results) == [False]


def test_a_rule_that_is_rebuilt_goes_on_with_its_run():
    live = send(Live(WARM), [9] * 4)
    live.engine._coordinator.set_query("q1", live.engine.plans["q1"], at(35))
    assert changes(send(live, [9] * 4, 40).results) == [(0, False), (60, True)]


def test_sustained_over_windows_counts_from_the_first_true_one():
    rule = "IF AVG(x) > 8 WITHIN 20 SECONDS SUSTAINED 40 SECONDS THEN 'warm'"
    rows = series([9, 9, 9, 9, 4, 4, *[9] * 8, 4, 4])
    assert values(replay(rule, rows)) == [False] * 5 + [True, True, False]


def test_a_revision_cannot_cut_sustained_short():
    live = send(Live("IF MAX(x) > 8 WITHIN 20 SECONDS SUSTAINED 1 MINUTE THEN 'r'"), [4] * 4)
    live.send(15, "a", 9, arrives=35)
    live.wait_until(38)
    assert [(each.value, each.revision) for each in live.results] == [(False, 0), (False, 1)]


@pytest.mark.parametrize("condition", ["COUNT(*) = 0", "COUNT(x) < 1", "COUNT(x) IS NULL"])
def test_a_count_of_nothing_is_zero_in_a_rule(condition):
    live = Live(
        f"IF {condition} WITHIN 1 MINUTE THEN 'r'", "SELECT COUNT(x) FROM * [RANGE 1 MINUTE]"
    )
    send(live, [5] * 6).wait_until(125)
    assert values(each for each in live.results if each.query == "q1") == [False, True]
    assert values(each for each in live.results if each.query == "q2") == [6, None]


def test_the_gateways_own_downtime_is_no_silence_of_a_source():
    live = send(Live("IF COUNT(*) = 0 WITHIN 1 MINUTE THEN 'silent'"), [5] * 8)
    live.restart(290)
    send(live, [5] * 8, 300)
    assert values(live.results) == [False, False, None, None, None, False]


def test_a_reading_settles_a_window_at_once_and_only_once():
    live = send(Live(FROST), [5] * 7 + [0])
    assert ends(live.results) == [(60, False), (70.001, True)]
    assert live.results[-1].flags == ("early",)
    live.restart()
    send(live, [-1, 5, 5, 5, 5, 0] + [5] * 12, 80)
    assert ends(live.stored())[2:] == [(120, True), (180, True), (240, False)]


def test_a_frost_at_the_windows_edge_comes_after_the_window_before():
    live = send(Live(FROST), [5] * 6 + [0])
    live.wait_until(62)
    assert ends(live.results) == [(60, False), (60.001, True)]


def test_an_early_result_does_not_wait_for_a_sleeping_node():
    live = Live(FROST)
    live.add_node("n", traits={})
    send(live, [5] * 14 + [0])
    assert ends(live.results) == [(140.001, True)]


@pytest.mark.parametrize(
    ("rule", "second"),
    [
        ("COUNT(*) >= 3 WITHIN 1 HOUR", 20),
        ("MAX(x) - MIN(x) > 5 WITHIN 1 HOUR", 30),
        ("MAX(x) > 6 AND MIN(x) < 2 [RANGE 1 HOUR SLIDE 20 SECONDS]", 30),
        ("NOT MIN(x) >= 2 OR AVG(x) IS NULL [SINCE 00:00 SLIDE 1 HOUR]", 30),
        ("MIN(x) < 2 [ENOUGH 50 READINGS] GROUP BY source", 30),
        ("MIN(x) > 2 WITHIN 1 HOUR", None),
        ("COUNT(*) = 3 WITHIN 1 HOUR", None),
        ("MIN(x) < 2 AND AVG(x) > 0 WITHIN 1 HOUR", None),
        ("MIN(x) < 2 WITHIN 1 HOUR WHERE x > 1", None),
        ("MAX(x) > 6 AND MIN(x) < 2 WITHIN 30 SECONDS", None),
    ],
)
def test_only_what_no_later_reading_can_undo_is_early(rule, second):
    live = send(Live(f"IF {rule} THEN 'r'"), [5, 7, 5, 1, 0])
    early = [bounds(each)[1] for each in live.results if "early" in each.flags]
    assert early == ([] if second is None else [second + 0.001])


def test_a_replay_has_one_result_for_each_window():
    assert ends(replay(FROST, series([5] * 7 + [0] * 5))) == [(60, False), (120, True)]


@pytest.mark.parametrize("clauses", ["", "GROUP BY source", "FROM ANY 1 OF *"])
@pytest.mark.parametrize("reading", [4, 9])
def test_a_rule_on_a_lost_source_is_unknown(reading, clauses):
    live = send(Live(f"IF x > 8 {clauses} THEN 'warm'"), [reading] * 3)
    live.wait_until(300)
    assert values(live.results) == [reading > 8, None]
    assert values(send(live, [reading] * 3, 300).results) == [reading > 8, None, reading > 8]


def test_other_sources_cannot_clear_what_a_lost_one_raised():
    live = Live("IF x > 8 THEN 'warm'")
    for source, reading in {"cold": 4, "warm": 9, "spare": 4}.items():
        live.send(0, source, reading)
    live.step(Presence("warm", online=False))
    live.send(10, "cold", 4)
    assert values(live.results) == [False, True, None]
    live.send(20, "warm", 4)
    live.step(Presence("spare", online=False))
    assert values(live.results) == [False, True, None, False]


def test_a_source_that_comes_back_warm_gives_no_all_clear_under_sustained():
    live = send(Live(WARM), [9] * 8)
    assert values(send(live, [9], 400).results) == [False, True, None, True]


@pytest.mark.parametrize("rule", [WARM, WARM.replace("x > 8", "AVG(x) > 8 WITHIN 20 SECONDS")])
@pytest.mark.parametrize(("before", "after"), [([9] * 9, [True]), ([9] * 9 + [5] * 4, [False])])
def test_sustained_outlasts_dormancy(rule, before, after):
    live = send(Live(rule, windows=WindowsConfig(dormant_after="1m")), before)
    live.wait_until(1000)
    assert live.engine.sources["a"].life.stage == "dormant"
    live.results.clear()
    assert values(send(live, [9] * 4, 1000).results) == after
    live.restart()


def test_a_wait_that_dormancy_broke_starts_again():
    rule = WARM.replace("1 MINUTE", "5 MINUTES")
    live = send(Live(rule, windows=WindowsConfig(dormant_after="1m")), [9] * 2)
    live.wait_until(1000)
    assert (live.engine.sources["a"].life.stage, values(live.results)) == ("dormant", [False, None])
    live.results.clear()
    assert changes(send(live, [9] * 32, 1000).results) == [(1000, False), (1300, True)]


def test_a_reading_from_before_dormancy_does_not_count_again():
    rule = "IF door = 1 AND x > 8 GROUP BY source THEN 'open'"
    live = Live(rule, windows=WindowsConfig(dormant_after="1m"))
    live.send(0, "a", {"door": 1, "x": 4})
    live.wait_until(1000)
    assert (live.engine.sources["a"].life.stage, values(live.results)) == ("dormant", [False, None])
    live.results.clear()
    live.send(1000, "a", {"x": 9})
    live.send(1010, "a", {"door": 0})
    assert changes(live.results) == [(1010, False)]


def test_an_old_reading_that_changes_a_rule_still_gives_its_latest_result():
    live = Live("IF x > 30 THEN 'hot'")
    live.send(100, "a", 20)
    for tick, reading in enumerate([45, 46, 47]):
        live.send(81 + 10 * tick, "b", reading, arrives=101 + 10 * tick)
    assert changes(live.store.latest_results("q1", 1)) == [(81, True)]
