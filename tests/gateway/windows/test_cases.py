"""Small cases that other tools get wrong."""

from datetime import datetime
from math import inf, nan

import pytest
from pytest import approx

from bide.core.presets import Preset
from bide.core.times import to_ms
from bide.events import Presence
from support.engines import ORIGIN, Live, bounds, replay, series, values

MINUTE = "SELECT AVG(x) FROM * [RANGE 1 MINUTE]"


def one(expression, readings, **config):
    (result,) = replay(f"SELECT {expression} FROM * [RANGE 1 HOUR]", series(readings), **config)
    return result


def test_silence_is_not_zero():
    live = Live(MINUTE)
    for row in series([20, 20, 20]):
        live.send(*row)
    live.wait_until(125)
    assert [(r.value, r.used, r.expected) for r in live.stored()] == [(20, 3, 6), (None, 0, 6)]


def test_a_deadline_fires_in_silence():
    live = Live("SELECT AVG(x) FROM * [ENOUGH 10 READINGS WITHIN 60 SECONDS]")
    live.send(5, "a", 12)
    live.wait_until(60)
    assert not live.results
    live.wait_until(61)
    assert [(r.value, r.closed_by, bounds(r)) for r in live.results] == [(12, "deadline", (0, 60))]


def test_the_live_deadline_is_twenty_ticks_a_reading_and_a_file_has_none():
    query = "SELECT AVG(x) FROM * [ENOUGH 2 READINGS]"
    live = Live(query)
    live.send(0, "a", 1)
    live.wait_until(500)
    assert list(map(bounds, live.results)) == [(0, 400)]
    assert list(map(bounds, replay(query, [(0, "a", 1), (10**7, "a", 2)]))) == [(0, 10**7 + 10)]


@pytest.mark.parametrize("bad", [nan, inf, -inf, None, 1e300])
def test_a_bad_value_does_not_poison_a_sliding_mean(bad):
    query = "SELECT AVG(x) FROM * [RANGE 20 SECONDS SLIDE 10 SECONDS]"
    results = replay(query, series([4, bad, 6, 8]))
    assert values(results) == [4, 4, 6, 7]
    assert results[1].rejected == (bad is not None)


def test_a_value_is_held_while_its_source_is_alive():
    live = Live("SELECT TIME_AVG(x, HOLD) FROM * [RANGE 1 MINUTE]")
    live.send(0, "a", 0)
    live.engine.sources["a"].on_change = True
    live.send(50, "a", 100)
    live.wait_until(310)
    live.step(Presence("a", online=False))
    live.wait_until(370)
    assert values(live.results) == [approx(100 / 6), 100, 100, 100, 100, None]
    assert [live.results[at].flags for at in (0, 1, 5)] == [(), ("held",), ("lost",)]


def test_a_value_is_not_held_past_its_expiry():
    query = "SELECT TIME_AVG(x, HOLD) FROM * [RANGE 1 MINUTE]"
    config = {"sensors": {"x": "mine"}, "presets": {"mine": Preset(expiry="2m")}}
    assert values(replay(query, [(0, "a", 5), (200, "a", 7)], **config)) == [5, 5, None, 7]


@pytest.mark.parametrize(
    ("readings", "mean", "used"),
    [
        ([85, 18, -127, 19], 18.5, 2),
        ([20, 85, -127], 20, 1),
        ([85, 85, 85, 85, 20], 20, 1),
        ([84.5, 85, 85.5], 85, 3),
        ([20, 60, 20], 20, 2),
        ([20, 60, 60, 60, 60], 140 / 3, 3),
    ],
)
def test_ds18b20(readings, mean, used):
    result = one("AVG(x)", readings, sensors={"x": "ds18b20"})
    assert (result.value, result.used, result.rejected) == (mean, used, len(readings) - used)


def test_an_error_value_raises_no_alarm():
    rows = series([85, 18, -127, 19])
    assert values(replay("IF x > 50 OR x < 0 THEN 'a'", rows, sensors={"x": "ds18b20"})) == [False]


def test_each_rejection_is_counted_under_its_reason():
    preset = Preset(min=0, max=50, error_values=(-1,), max_change_per_minute=6, expiry="1m")
    live = Live(MINUTE, sensors={"x": "mine"}, presets={"mine": preset})
    for row in series([10, -1, 51, nan, 40, 11]):
        live.send(*row)
    live.send(55, "a", 11, arrives=200)
    reasons = ["error_value", "out_of_range", "not_finite", "too_fast", "expired"]
    assert live.engine.sources["a"].rejections == dict.fromkeys(reasons, 1)


def test_a_stuck_probe_is_flagged_and_a_dry_gauge_is_not():
    rows = [
        (tick * 10, source, {"x": 19 + tick * slope, "rain": 0 + (source == "b") * tick})
        for tick in range(30)
        for source, slope in (("a", 0), ("b", 0.2), ("c", 0.1))
    ]
    query = "SELECT AVG(x), SUM(rain) FROM * [RANGE 1 HOUR] GROUP BY source"
    results = replay(query, rows, sensors={"x": "ds18b20"})
    assert [(r.source, r.name) for r in results if "stuck" in r.flags] == [("a", "avg_x")]


def test_probes_that_all_stay_still_are_not_stuck():
    rows = series([19] * 30) + series([20] * 30, "b")
    assert not replay("SELECT AVG(x) FROM * [RANGE 1 HOUR]", rows, sensors={"x": "ds18b20"})[
        0
    ].flags


def test_wind_direction():
    assert one("CIRCULAR_AVG(x)", [340, 20]).value == 0
    assert one("CIRCULAR_AVG(x)", [90, 270]).value is None


def test_a_counter_that_resets_or_wraps():
    assert one("INCREASE(x)", [400, 402, 1, 3]).value == 5
    assert one("INCREASE(x, WRAP 1000)", [998, 1]).value == 3


def test_a_member_of_a_sum_drops_out():
    rows = series([100, 101, 102]) + series([50, None, 51], "b")
    query = "SELECT SUM(x) FROM * [RANGE 10 SECONDS]"
    assert values(replay(query + " REQUIRE ALL", rows)) == [150, None, 153]
    middle = replay(query, rows)[1]
    assert (middle.value, middle.used, middle.expected, middle.flags) == (101, 1, 2, ("partial",))


@pytest.mark.parametrize(("day", "hours"), [("2026-10-25", 25), ("2026-03-29", 23)])
def test_days_follow_daylight_saving(day, hours):
    midnight = (to_ms(datetime.fromisoformat(day + "T00:00Z")) - ORIGIN) // 1000
    rows = [(midnight + hour * 3600, "a", 1) for hour in range(-30, 60)]

    def counts(window):
        results = replay(f"SELECT COUNT(x) FROM * [{window}]", rows, 3600, timezone="Europe/Berlin")
        return [(r.value, r.expected) for r in results if r.start.startswith(day)]

    assert counts("RANGE 1 DAY") == [(hours, hours)]
    assert counts("RANGE 1 HOUR") == [(1, 1)] * hours
    assert counts("RANGE 12 HOURS") == [(hours - 12, hours - 12), (12, 12)]
    assert counts("SINCE 00:00")[-1] == (hours, hours)


def test_windows_align_to_a_zone_of_odd_offset_and_weeks_to_monday():
    def start(length):
        query = f"SELECT COUNT(x) FROM * [RANGE {length}]"
        return replay(query, [(200_000, "a", 1)], timezone="Asia/Kathmandu")[0].start

    assert start("1 HOUR") == "2026-01-07T13:00:00+05:45"
    assert start("1 WEEK") == "2026-01-05T00:00:00+05:45"


@pytest.mark.parametrize("step", [86_400, -600])
@pytest.mark.parametrize("window", ["RANGE 1 MINUTE", "ENOUGH 9 READINGS WITHIN 1 MINUTE"])
def test_the_clock_steps(step, window):
    live = Live(f"SELECT AVG(x) FROM * [{window}]")
    live.send(10, "a", 10)
    live.wait_until(20)
    live.step_clock(step)
    live.send(step + 30, "a", 20)
    live.send(step + 75, "a", 7)
    assert [(r.value, r.flags) for r in live.results] == [(15, ("clock_step",))]
    live.wait_until(step + 135)
    assert [(r.value, r.flags) for r in live.results[1:]] == [(7, ())]
    assert bounds(live.results[1])[0] in (step + 60, step + 70)
    assert len(live.stored()) == 2


@pytest.mark.parametrize("window", ["RANGE 1 MINUTE", "ENOUGH 2 READINGS WITHIN 1 MINUTE"])
def test_a_month_away_brings_no_flood_of_empty_windows(window):
    live = Live(f"SELECT AVG(x) FROM * [{window}]")
    live.send(0, "a", 1)
    live.wait_until(10)
    live.restart(30 * 86_400)
    live.send(30 * 86_400 + 5, "a", 2)
    live.wait_until(30 * 86_400 + 62)
    assert len(live.results) < 5
    assert [each for each in values(live.stored()) if each] == [1, 2]


def test_a_late_reading_revises_its_window_and_no_other():
    live = Live("SELECT AVG(x) FROM * [ENOUGH 2 READINGS] GROUP BY source")
    for row in sorted(series([1, 3, 5, 7]) + series([1, 1, 1, 1], "b")):
        live.send(*row)
    live.send(15, "a", 8, arrives=50)
    live.wait_until(55)
    assert [(r.source, r.value, r.revision, bounds(r)) for r in live.results[4:]] == [
        ("a", 4, 1, (0, 20))
    ]
    assert values(live.stored()) == [4, 1, 6, 1]


def test_a_revision_withdraws_what_no_longer_passes_having():
    live = Live(MINUTE + " HAVING AVG(x) > 5")
    live.send(0, "a", 9)
    live.send(10, "a", -9, arrives=70)
    live.wait_until(75)
    assert [(r.value, r.flags) for r in live.results] == [(9, ()), (None, ("withdrawn",))]


def test_a_reading_past_the_lateness_limit_is_kept_but_not_counted():
    live = Live(MINUTE)
    live.send(0, "a", 1)
    live.send(-90_000, "a", 2, arrives=5)
    live.wait_until(65)
    assert values(live.stored()) == [1]
    oldest = next(live.store.all_samples())
    assert (oldest.rejected, oldest.rejected_values) == ({"x": "too_late"}, {"x": 2})


def test_a_backlog_at_the_start_is_taken_in_order():
    live = Live("SELECT SUM(x) FROM * [ENOUGH 2 READINGS]")
    for row in series([1, 2, 3, 4]) + series([10, 20, 30, 40], "b"):
        live.send(*row, arrives=100)
    live.wait_until(102)
    assert [(r.value, r.revision) for r in live.results] == [(33, 0), (77, 0)]
