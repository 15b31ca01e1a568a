"""Windows of months and years."""

from datetime import datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pandas
import pytest

from bide import run_query
from bide.core.times import to_ms
from bide.engine.explain import explain
from bide.query.mistake import QueryError
from bide.query.parser import parse
from bide.settings import Settings
from bide.windows.schedule import schedule_for
from support.engines import ORIGIN, Live


def windows(window, zone, since, count):
    plan = parse(f"SELECT SUM(x) FROM * [{window}]")
    schedule = schedule_for(plan.window, ZoneInfo(zone), 1000)
    return schedule, list(islice(schedule.windows_after(ms(since, zone)), count))


def ms(time, zone):
    return to_ms(pandas.Timestamp(time).to_pydatetime().replace(tzinfo=ZoneInfo(zone)))


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "America/Havana", "Pacific/Chatham"])
@pytest.mark.parametrize(
    ("window", "frequency"), [("1 MONTH", "MS"), ("3 MONTHS", "QS"), ("1 YEAR", "YS")]
)
def test_sums_agree_with_pandas(window, frequency, zone):
    times = pandas.date_range("2023-12-20", "2025-01-10", freq="67h", tz="UTC")
    frame = pandas.DataFrame({"x": range(len(times))}, index=times)
    results = run_query(frame, f"SELECT SUM(x) FROM * [RANGE {window}]", zone=zone)
    right = frame.x.tz_convert(zone).tz_localize(None).resample(frequency).sum()
    assert [(each.start[:19], each.value) for each in results] == [
        (start.isoformat(), total) for start, total in right.items()
    ]


@pytest.mark.parametrize(
    ("window", "days"),
    [
        ("RANGE 1 YEAR SLIDE 1 MONTH", ["2023-04-01 2024-04-01", "2023-05-01 2024-05-01"]),
        ("RANGE 7 DAYS SLIDE 1 MONTH", ["2024-04-01 2024-04-08", "2024-05-01 2024-05-08"]),
        ("RANGE 1 MONTH SLIDE 1 WEEK", ["2024-03-01 2024-04-01", "2024-03-08 2024-04-08"]),
        (
            "RANGE 1 MONTH SLIDE 1 DAY",
            ["2024-02-29 2024-03-30", "2024-02-29 2024-03-31", "2024-03-01 2024-04-01"],
        ),
    ],
)
def test_a_sliding_window_has_its_bounds_and_a_cut_at_each(window, days):
    zone = "Europe/Berlin"
    schedule, spans = windows(window, zone, "2024-03-29 12:00", len(days))
    assert spans == [tuple(ms(day, zone) for day in each.split()) for each in days]
    for bound in (bound for span in spans for bound in span):
        assert schedule.cut_after(bound - 1) == schedule.cut_before(bound) == bound


def test_a_node_sends_in_time_for_the_end_of_the_month_in_a_zone_of_half_hours():
    zone = ZoneInfo("Asia/Kolkata")
    live = Live("SELECT COUNT(x) FROM * [RANGE 1 MONTH]", every=600, timezone=str(zone))
    midnight = (to_ms(datetime(2026, 2, 1, tzinfo=zone)) - ORIGIN) // 1000
    start = midnight - int(timedelta(hours=5, minutes=10).total_seconds())
    live.wait_until(start)
    live.add_node("a")
    messages = []
    for seconds in range(start, midnight + 1, 600):
        messages += live.tick(seconds, "a", 1)
        if seconds == midnight - 3600:
            live.restart()
    live.wait_until(midnight + 5)
    (result,) = live.stored()
    assert (result.end, result.value, result.revision) == ("2026-02-01T00:00:00+05:30", 31, 0)
    assert len(messages) <= 12


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("SELECT SUM(x) FROM * [RANGE 1.5 MONTHS]", "whole months"),
        ("SELECT SUM(x) FROM * [RANGE 11 YEARS]", "10 years"),
        ("SELECT SUM(x) FROM * [RANGE 1 MONTH SLIDE 1 HOUR]", "whole days"),
        ("SELECT SUM(x) FROM * [RANGE 9 TICKS SLIDE 1 MONTH]", "whole days"),
        ("SELECT SUM(x) FROM * [ENOUGH 5 READINGS WITHIN 1 MONTH]", "count DAYS"),
        ("SELECT SUM(x) FROM * [SINCE 06:00 SLIDE 1 MONTH]", "count DAYS"),
        ("SELECT SUM(x) FROM * [RANGE 1 DAY] FOR 1 YEAR", "count DAYS"),
        ("SELECT SUM(x) FROM * [RANGE 1 DAY] QUALITY age < 1 MONTH", "count DAYS"),
        ("IF x > 1 WITHIN 1 MONTH THEN 'a'", "count DAYS"),
    ],
)
def test_months_stand_only_where_a_calendar_gives_them_a_length(query, words):
    with pytest.raises(QueryError, match=words):
        parse(query)


def test_explain_speaks_of_months():
    plan = parse("SELECT SUM(x) FROM * [RANGE 1 YEAR SLIDE 3 MONTHS]")
    assert "covers 1 year, and one closes every 3 months" in " ".join(explain(plan, Settings()))
