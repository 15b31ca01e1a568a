"""Revisions: who may make one, and which results came before it."""

from urllib.parse import urlencode

from bide.core.times import DAY_MS, HOUR_MS, format_time
from bide.records import ClosedWindow, Result
from bide.service.history.charts import results_chart
from bide.service.store.revisions import EarlierText
from bide.service.store.writer import Store
from support.web import PEAK, ROOMS, WITH_ROOMS, ask, running_queries

OLD, NEW = (f"SELECT {each}(t) AS t FROM * [RANGE 1 HOUR]" for each in ("MAX", "MIN"))


def save_hours(store, hours, value):
    for hour in hours:
        bounds = hour * HOUR_MS, (hour + 1) * HOUR_MS
        result = Result(
            "q", None, "t", *map(format_time, bounds), value, 0, 1, 1, 0, "clock", 0, ()
        )
        store.save_window(ClosedWindow("q", "", *bounds, "clock"), [result])


def test_a_change_is_refused_if_the_text_is_no_longer_the_one_seen(gateway):
    running, path = gateway(WITH_ROOMS), "/api/queries/rooms"
    assert ask(running.url, "PUT", path, {"text": PEAK, "if_text": ROOMS}).status == 200
    assert ask(running.url, "PUT", path, {"text": OLD, "if_text": ROOMS}).status == 412
    assert ask(running.url, "DELETE", f"{path}?{urlencode({'if_text': ROOMS})}").status == 412
    assert running_queries(running) == {"rooms": PEAK}
    assert ask(running.url, "DELETE", f"{path}?{urlencode({'if_text': PEAK})}").status == 200


def test_only_texts_that_left_results_are_recorded():
    with Store(None) as store:
        save_hours(store, [0], 1)
        store.save_query("q", OLD, 1 * HOUR_MS)
        save_hours(store, [1, 2], 2)
        for hour, text in enumerate([None, PEAK, NEW], 4):
            store.save_query("q", text, hour * HOUR_MS)
        assert store.revisions.of("q") == [
            EarlierText(None, 1 * HOUR_MS, 1 * HOUR_MS),
            EarlierText(OLD, 3 * HOUR_MS, 4 * HOUR_MS),
        ]


def test_results_set_aside_leave_the_charts_but_not_the_store():
    with Store(None) as store:
        store.save_query("q", OLD, 0)
        save_hours(store, range(96), 30)
        store.commit()
        list(store.rollups.update(4 * DAY_MS))
        store.save_query("q", None, 4 * DAY_MS)
        store.set_results_aside("q", 30 * HOUR_MS)
        store.save_query("q", NEW, 4 * DAY_MS)
        save_hours(store, range(30, 96, 2), 10)
        store.commit()
        list(store.rollups.update(4 * DAY_MS))

        assert store.revisions.of("q") == [EarlierText(OLD, 30 * HOUR_MS, 30 * HOUR_MS)]
        (series,) = results_chart(store, "q", NEW, None, (0, 4 * DAY_MS), 10).series
        assert series.count == [12, 12, 6 + 3, 6, 6, 6, 6, 6]
        assert series.high == [30] * 3 + [10] * 5
        assert len(list(store.all_results())) == 96 + 33


def test_a_chart_has_the_nearest_result_on_either_side():
    with Store(None) as store:
        save_hours(store, range(4), 1)
        chart = results_chart(store, "q", OLD, None, (2 * HOUR_MS + 1, 2 * HOUR_MS + 9), 10)
        assert chart.results == []
        assert [each.end_ms // HOUR_MS for each in chart.neighbours] == [2, 3]
