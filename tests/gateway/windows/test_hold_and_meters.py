"""Worked cases for HOLD and INCREASE. test_conformance.py has the general check."""

from math import nan

import pytest

from bide.config import WindowsConfig
from bide.events import Description, Presence
from bide_node.channel import FAILED
from support.engines import Live, replay, series, values

MINUTE = " FROM * [RANGE 1 MINUTE]"


@pytest.mark.parametrize(
    ("counts", "right"),
    [
        ([61.2, 61.21, 61.2096, 61.22], 0.02),
        ([820, 820.5, 0, 821, 821.5], 1.5),
        ([820, 0, 0, 0, 820, 0, 822], 2),
        ([820, 821, 0, 2], 3),
        ([820, 821, 3, 5], 6),
        ([820, nan, 823], 3),
        ([0, 0.2, 0, 0.2], 0.4),
    ],
)
@pytest.mark.parametrize("window", ["1 HOUR", "1 TICK", "2 TICKS"])
def test_a_meters_windows_add_up_to_what_it_counted(counts, right, window):
    results = replay(f"SELECT INCREASE(x) FROM * [RANGE {window}]", series(counts))
    assert sum(filter(None, values(results))) == pytest.approx(right)


def test_a_wrap_to_zero_counts_at_once_and_a_false_zero_not_at_all():
    query = "SELECT INCREASE(x, WRAP 1000) FROM * [RANGE 1 TICK]"
    rows = series([500, 0, 501, 990, 0, 0, 5])
    assert values(replay(query, rows)) == [0, 0, 1, 489, 10, 0, 5]


def test_a_late_count_reaches_past_a_zero_into_a_later_window():
    live = Live(f"SELECT INCREASE(x){MINUTE}")
    for seconds, count in [(0, 100), (70, 0), (130, 110)]:
        live.send(seconds, "a", count)
    live.send(30, "a", 104, arrives=200)
    live.wait_until(210)
    assert values(live.stored()) == [4, 0, 6]


def test_a_query_that_is_added_later_looks_back_past_a_zero_and_stops_at_nan():
    live = Live()
    for seconds, value in [(0, 100), (10, 0), (20, nan)]:
        live.send(seconds, "a", value)
    live.wait_until(80)
    live.set_query("q", f"SELECT INCREASE(x), MIN(x, HOLD){MINUTE}")
    live.send(90, "a", 101)
    live.wait_until(125)
    assert values(live.results)[-2:] == [1, 101]


def test_nothing_is_held_from_nan_until_the_next_reading():
    rows = [(0, "a", 9), (15, "a", nan), (150, "a", 3)]
    query = f"SELECT TIME_AVG(x, HOLD), DURATION(x > 8), MAX(x, HOLD){MINUTE}"
    assert values(replay(query, rows)) == [9, 15, 9, None, None, None, 3, 0, 3]


def test_a_late_nan_withdraws_what_was_held():
    live = Live(f"SELECT DURATION(x > 8){MINUTE}", windows=WindowsConfig(lost_after="1h"))
    live.send(0, "a", 9)
    live.send(20, "a", nan, arrives=150)
    live.wait_until(190)
    assert values(live.stored()) == [20, None, None]


def test_a_last_will_ends_the_hold_within_its_window():
    live = Live("SELECT INTEGRAL(x, HOLD) FROM * [RANGE 1 HOUR]", every=None)
    live.step(Description("a", on_change=True))
    live.send(0, "a", 2000)
    live.wait_until(900)
    live.step(Presence("a", online=False))
    live.restart()
    live.wait_until(3700)
    assert values(live.stored()) == [500]


@pytest.mark.parametrize("window", ["RANGE 1 MINUTE", "ENOUGH 9 READINGS EACH WITHIN 1 MINUTE"])
def test_a_nodes_failed_probe_ends_the_hold_in_batches_and_in_summaries(window):
    live = Live(f"SELECT INTEGRAL(x, HOLD) FROM * [{window}] GROUP BY source")
    agent = live.add_node("a")
    for tick in range(25):
        live.wait_until(10 * tick)
        agent.step([36000 if tick < 15 else FAILED])
        live.exchange("a")
    live.wait_until(245)
    assert live.engine.sources["a"].node.summarises == window.startswith("ENOUGH")
    assert values(live.stored()) == [6, 6, 3, None]


@pytest.mark.parametrize(
    ("hold", "earlier", "area"), [("", 100, 210), ("", 90, 280), (", HOLD", 90, 250)]
)
def test_under_last_no_line_reaches_back_beyond_the_reading_before(hold, earlier, area):
    """The window is from 0 to 110 s, since it begins with the other source's reading."""
    rows = [(0, "a", 1), (earlier, "b", 4), (100, "b", 10)]
    *_, last = replay(f"SELECT INTEGRAL(x{hold}) FROM * [LAST 1 READING]", rows)
    assert last.value == pytest.approx(area / 3600)
