"""Rules on a node that sleeps deeply, on MicroPython in virtual time. A tick is 30 s."""

from itertools import pairwise

import pytest

from support.engines import bounds

HOURLY = "SELECT AVG(x) FROM * [RANGE 1 HOUR] GROUP BY source"


def first_true(life):
    return next(each for each in life.results if each.value is True)


@pytest.mark.parametrize(
    ("rule", "alarm_tick"),
    [
        ("IF x + 0.3 < 1", 170),
        ("IF MIN(x) < 1 WITHIN 10 MINUTES", 170),
        ("IF x < 1 SUSTAINED 2 MINUTES GROUP BY source", 174),
    ],
)
def test_a_frost_costs_one_radio_wake_and_no_routine_ones(live, rule, alarm_tick):
    life = live(f"{rule} THEN 'frost'; {HOURLY}", [5] * 170 + [0.5] * 8)
    assert [seconds // 30 for seconds in life.heard_at_seconds if seconds > 1230] == [
        119,
        alarm_tick,
    ]
    assert bounds(first_true(life))[1] == alarm_tick * 30 + 0.001


def test_an_alarm_that_meets_a_brief_outage_is_sent_again(live):
    life = live(f"IF x < 1 THEN 'frost'; {HOURLY}", [5] * 10 + [0] * 10, outage=[10])
    assert 330 <= life.heard_at_seconds[-1] <= 370
    assert first_true(life)


def test_an_alarm_outlasts_a_long_outage_within_the_radio_budget(live):
    life = live("IF x < 1 THEN 'frost'", [5] * 10 + [0] * 100, outage=range(10, 70))
    assert 2100 <= life.heard_at_seconds[-1] <= 2100 + 1360
    assert first_true(life)
    # Each try is a burst of messages, with the radio on for 10 s.
    tries = 1 + sum(later - earlier > 9 for earlier, later in pairwise(life.unheard_at_seconds))
    assert 5 <= tries <= 7


def test_a_check_in_that_meets_a_brief_outage_does_not_make_the_node_lost(live):
    life = live(
        "SELECT AVG(x) FROM * [RANGE 1 DAY]", [5] * 128, outage=[120], settings={"radio_ms": 25_000}
    )
    assert 3630 <= life.heard_at_seconds[-1] < 3660
    assert life.gateway.engine.sources["n"].life.lost_ms is None


@pytest.mark.parametrize("window", ["RANGE 1 DAY", "ENOUGH 1000 READINGS EACH"])
def test_a_new_rule_reaches_a_node_with_a_long_window_at_its_check_in(live, window):
    query = f"SELECT AVG(x) FROM * [{window}] GROUP BY source"
    life = live(query, [5] * 125 + [0] * 3, later={20: "IF x < 1 THEN 'frost'"})
    assert bounds(first_true(life))[0] // 30 == life.heard_at_seconds[-1] // 30 == 125
