"""Thinned charts keep their peaks, gaps and totals, whether or not rollups serve them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bide.core.buckets import Bucket
from bide.core.times import DAY_MS, HOUR_MS
from bide.events import Rename
from bide.service.history import thinning
from bide.service.history.charts import readings_chart, results_chart
from bide.service.store.rollups import SeriesKey
from support.engines import Live, at
from support.past import prune, span

HOUR, DAY = 3600, 86_400
MEANS = "SELECT AVG(x) FROM * [RANGE 30 MINUTES] GROUP BY source"
SILENT = range(26 * HOUR, 30 * HOUR)


@pytest.fixture
def live():
    """Two days of a reading each half hour, with a peak, a trough and four hours of silence."""
    live = Live(MEANS, every=1800)
    for seconds in range(0, 2 * DAY, 1800):
        if seconds not in SILENT:
            live.send(seconds, "a", {5 * HOUR: 99, 40 * HOUR: -99}.get(seconds, 1))
    live.wait_until(2 * DAY + 60)
    return live


def roll_up(live):
    for _ in live.store.rollups.update(live.now_ms):
        live.store.commit()


def charts(live, days, points, name="a"):
    asked = span(2 * DAY - days * DAY, 2 * DAY), points
    return (
        readings_chart(live.store, live.settings, name, "x", *asked),
        results_chart(live.store, "q1", MEANS, name, *asked),
    )


def facts(chart):
    (series,) = chart.series
    return sum(series.count), min(series.low), max(series.high), series.gaps


def test_rollups_change_no_chart(live):
    sizes = [(2, 1000), (2, 60), (2, 10), (365, 10)]
    before = [charts(live, *size) for size in sizes]
    for (_, points), (of_readings, of_results) in zip(sizes, before, strict=True):
        assert facts(of_readings) == (88, -99, 99, [(at(SILENT.start - 1800), at(SILENT.stop))])
        assert facts(of_results) == (88, -99, 99, [(at(SILENT.start), at(SILENT.stop))])
        assert len(of_readings.series[0].mean) <= points
        assert (of_results.results is None) == bool(of_results.bucket_ms) == (points < 96)
    roll_up(live)
    assert [charts(live, *size) for size in sizes] == before
    # Only the rollups can answer now.
    live.store.connection.execute("DELETE FROM readings")
    live.store.connection.execute("DELETE FROM results WHERE end_ms > ?", (at(DAY),))
    assert charts(live, *sizes[-1]) == before[-1]


def test_late_readings_and_renames_reach_what_was_rolled_up(live):
    roll_up(live)
    live.send(27 * HOUR, "a", 500, arrives=2 * DAY + 70)
    live.wait_until(2 * DAY + 80)
    live.step(Rename("a", "b"))
    for _ in range(2):
        assert [facts(each)[:3] for each in charts(live, 365, 10, "b")] == [(89, -99, 500)] * 2
        roll_up(live)


def test_a_chart_outlasts_its_readings(live):
    prune(live, before=DAY)
    chart, _ = charts(live, 2, 1000)
    assert facts(chart)[:3] == (88, -99, 99)
    assert "pruned" in chart.notes[0]
    for _ in live.store.rollups.prune(at(DAY)):
        pass
    assert facts(charts(live, 2, 1000)[0])[:3] == (40, -99, 1)


@settings(max_examples=30)
@given(st.lists(st.integers(0, DAY_MS), min_size=1, max_size=60), st.integers(10, 20))
def test_thinning_invents_no_gap_and_is_bounded(times_ms, points):
    thinner = thinning.Thinner(thinning.width_for(DAY_MS, points), points)
    for time_ms in times_ms:
        thinner.add(time_ms, SeriesKey("a", "x"), Bucket.of(time_ms, time_ms, time_ms))
    (buckets,) = thinner.buckets().values()
    assert len(buckets) <= points
    assert sum(each.total for each in buckets) == sum(times_ms)
    assert all(each.last == each.high == each.end_ms for each in buckets)
    gaps = thinning.gaps_in(buckets, HOUR_MS)
    assert not any(start < each < end for start, end in gaps for each in times_ms)


def test_many_series_get_fewer_points_each(monkeypatch):
    monkeypatch.setattr(thinning, "MOST_POINTS", 100)
    thinner = thinning.Thinner(1, 1000)
    for time_ms in range(200):
        for name in "abcde":
            thinner.add(time_ms, SeriesKey(name, "x"), Bucket.of(time_ms, time_ms, 1))
    series = thinner.buckets().values()
    assert sum(map(len, series)) <= 100
    assert [sum(each.count for each in buckets) for buckets in series] == [200] * 5
