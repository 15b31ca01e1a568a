import tracemalloc

import pytest

from bide.config import Config
from bide.engine import Engine, Warn
from bide.events import Description, Reading, SetQuery
from bide.query.mistake import QueryError
from bide.windows.memory import bytes_for
from support.engines import Live, reading, replay, series

WEEK = "SELECT AVG(x) FROM * [RANGE 7 DAYS SLIDE 10 SECONDS]"


def test_a_source_past_the_limit_is_refused_and_the_others_go_on(monkeypatch):
    monkeypatch.setattr("bide.engine.sources.MAX_SOURCES", 2)
    live = Live("SELECT COUNT(x) FROM * [RANGE 1 MINUTE]")
    for name in "abc":
        live.send(0, name, 1)
    live.wait_until(70)
    assert (list(live.engine.sources), live.results[0].value) == (["a", "b"], 2)
    assert live.engine.dropped == {"too many sources": 2}


def test_a_query_whose_windows_would_not_fit_is_refused_with_its_size():
    live = Live()
    for number in range(20):
        live.step(Description(f"s{number}", 10_000, units={"x": ""}))
    live.engine.check("q", WEEK.replace("10 SECONDS", "1 HOUR"))
    with pytest.raises(QueryError, match="about 1,845 MiB, of 912 allowed"):
        live.engine.check("q", WEEK)
    with pytest.raises(QueryError, match="slide less often"):
        replay(WEEK, [row for name in range(20) for row in series([1], f"s{name}")])


def test_a_source_that_comes_when_there_is_no_room_is_named_and_results_say_so(monkeypatch):
    monkeypatch.setattr("bide.windows.memory.MAX_WINDOW_BYTES", 2000)
    live = Live("SELECT COUNT(x) FROM * [RANGE 1 MINUTE]")
    live.send(0, "a", 1)
    (warning,) = live.step(reading(0, "b", 1))
    assert isinstance(warning, Warn)
    assert (warning.source, warning.reason) == ("b", "window memory")
    live.wait_until(70)
    assert (live.results[0].value, live.results[0].flags) == (1, ("over_limit",))


def test_a_quantile_over_a_flood_is_given_up_rather_than_wrong(monkeypatch):
    monkeypatch.setattr("bide.operators.tallies.MAX_KEPT_VALUES", 5)
    first, second = replay("SELECT MEDIAN(x) FROM * [RANGE 1 MINUTE]", series(range(9)))
    assert (first.value, first.flags, second.value) == (None, ("over_limit",), 7)


def test_the_estimate_is_near_what_a_sliding_window_holds():
    engine = Engine(Config().settings(live=True))
    engine.step(0, SetQuery("q", "SELECT AVG(x) FROM * [RANGE 5 HOURS SLIDE 1 MINUTE]"))
    engine.step(0, Description("a", 30_000, units={"x": ""}))
    tracemalloc.start()
    for time_ms in range(0, 700 * 30_000, 30_000):
        engine.step(time_ms, Reading("a", time_ms, {"x": time_ms / 7}))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert bytes_for(engine.plans["q"], engine.sources["a"]) == pytest.approx(held, rel=0.25)
