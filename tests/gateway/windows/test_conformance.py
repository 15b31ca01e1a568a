"""Every operator in every kind of window, against numpy over the same readings."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bide.config import WindowsConfig
from bide.operators.table import OPERATORS
from support.engines import Live, bounds, replay
from support.sizes import generated

EVERY = 10
WRAP = 1000


class Stream(NamedTuple):
    """One source's readings in a window, and all of its earlier ones. NaN is "unavailable"."""

    times: np.ndarray
    values: np.ndarray
    earlier: list
    # Every reading up to the window's end, NaN included.
    history: list


def line_area(stream, start, end):
    """The area under the line through the readings, and the time that it covers."""
    times, values = np.array([*stream.earlier[-1:], *zip(*stream[:2], strict=True)]).T
    start = max(start, times[0])
    corners = np.r_[start, times[times > start], end]
    return np.trapezoid(np.interp(corners, times, values), corners), end - start


def held_values(stream, start, end):
    """The value that stands in each second of the window, where there is one."""
    times, values = np.array([(-np.inf, np.nan), *stream.history]).T
    each_second = values[np.searchsorted(times, np.arange(start, end), side="right") - 1]
    return each_second[~np.isnan(each_second)]


def held(combine, function):
    def reference(streams, *span):
        found = [values for each in streams if len(values := held_values(each, *span))]
        return combine([function(values) for values in found]) if found else None

    return reference


def risen(readings, wrap):
    """How far a meter has risen over all of these readings."""
    total, count = 0, None
    for value in readings:
        if count is not None and value == 0 and count > 1:
            continue
        if count is not None:
            is_reset = value < 0.9 * count
            total += value - count + is_reset * (wrap or count)
        count = value
    has_just_wrapped = wrap and readings and readings[-1] == 0 and count >= 0.9 * wrap
    return total + (wrap - count if has_just_wrapped else 0)


def increase(wrap):
    def reference(stream, *_):
        earlier = [value for _, value in stream.earlier]
        return risen([*earlier, *stream.values], wrap) - risen(earlier, wrap)

    return by_stream(sum, reference)


def rate(streams, *_):
    rates = [(v[-1] - v[0]) / (t[-1] - t[0]) * 3600 for t, v, *_ in streams if len(t) > 1]
    return np.mean(rates) if rates else None


def direction(values):
    mean = np.exp(1j * np.radians(values)).mean()
    return None if abs(mean) < 1e-9 else np.angle(mean, deg=True) % 360


def pooled(function):
    return lambda streams, start, end: function(np.concatenate([v for _, v, *_ in streams]))


def by_stream(combine, function):
    return lambda streams, *span: combine([function(each, *span) for each in streams])


def earliest(streams, *_):
    return min(streams, key=lambda stream: stream[0][0])[1][0]


def latest(streams, *_):
    return max(reversed(streams), key=lambda stream: stream[0][-1])[1][-1]


REFERENCES = {
    "COUNT(x)": pooled(len),
    "SUM(x)": pooled(np.sum),
    "AVG(x)": pooled(np.mean),
    "MIN(x)": pooled(np.min),
    "MAX(x)": pooled(np.max),
    "MEDIAN(x)": pooled(np.median),
    "QUANTILE(x, 0.9)": pooled(lambda values: np.quantile(values, 0.9)),
    "STDDEV(x)": pooled(lambda values: np.std(values, ddof=1) if len(values) > 1 else None),
    "CIRCULAR_AVG(x)": pooled(direction),
    "FIRST(x)": earliest,
    "LAST(x)": latest,
    "TIME_AVG(x)": by_stream(np.mean, lambda *given: np.divide(*line_area(*given))),
    "INTEGRAL(x)": by_stream(sum, lambda *given: line_area(*given)[0] / 3600),
    "RATE(x)": rate,
    "INCREASE(x)": increase(None),
    f"INCREASE(x, WRAP {WRAP})": increase(WRAP),
}
# These have a value even where a source has no reading in the window.
HOLDING = {
    "TIME_AVG(x, HOLD)": held(np.mean, np.mean),
    "INTEGRAL(x, HOLD)": held(sum, lambda values: values.sum() / 3600),
    "MIN(x, HOLD)": held(min, np.min),
    "MAX(x, HOLD)": held(max, np.max),
    "DURATION(x > 500)": held(sum, lambda values: (values > 500).sum()),
}
REFERENCES |= HOLDING
WINDOWS = [
    "RANGE 1 MINUTE",
    "RANGE 60 SECONDS SLIDE 10 SECONDS",
    "RANGE 70 SECONDS SLIDE 30 SECONDS",
    "RANGE 20 SECONDS SLIDE 50 SECONDS",
    "RANGE 5 TICKS SLIDE 2 TICKS",
    "SINCE 00:02 SLIDE 30 SECONDS",
    "ENOUGH 3 READINGS",
    "ENOUGH 3 READINGS EACH",
    "ENOUGH 4 READINGS EACH WITHIN 45 SECONDS",
    "ENOUGH 5 READINGS AGING 0.9 COST 0.1",
]


@st.composite
def recordings(draw):
    """Jittered readings of up to three sources; no two share a time, but some share a tick."""
    times = draw(st.lists(st.integers(0, 300), min_size=1, max_size=40, unique=True))
    numbers = st.integers(0, WRAP * 4 - 1).map(lambda quarters: quarters / 4)
    odd = st.sampled_from([None, None, np.nan, 0, 0.5, 950])
    return [
        (time, draw(st.sampled_from("abc")), draw(numbers if draw(st.booleans()) else odd))
        for time in sorted(times)
    ]


def is_usable(value):
    return value is not None and not np.isnan(value)


def expected(expression, rows, start, end):
    streams = []
    for source in "abc":
        history = [(t, x) for t, name, x in rows if name == source and x is not None and t < end]
        points = [each for each in history if is_usable(each[1])]
        inside = np.array([each for each in points if each[0] >= start]).reshape(-1, 2)
        if len(inside) or expression in HOLDING:
            streams.append(Stream(*inside.T, [each for each in points if each[0] < start], history))
    return REFERENCES[expression](streams, start, end) if streams else None


def query(expressions, window, grouped):
    items = ", ".join(f"{each} AS '{each}'" for each in expressions)
    return f"SELECT {items} FROM * [{window}] {'GROUP BY source' * grouped}"


def conform(results, rows):
    for result in results:
        own = [row for row in rows if result.source in (None, row[1])]
        start, end = bounds(result)
        assert result.used == sum(start <= time < end and is_usable(x) for time, _, x in own)
        right = expected(result.name, own, start, end)
        if right is None:
            assert result.value is None, result
        elif result.name.startswith("CIRCULAR"):
            assert abs((result.value - right + 180) % 360 - 180) < 1e-4, result
        else:
            assert result.value == pytest.approx(right, abs=1e-7), result


def test_every_operator_has_a_reference():
    assert {each.partition("(")[0] for each in REFERENCES} == set(OPERATORS)


@pytest.mark.parametrize("window", WINDOWS)
@generated(10, 25, rows=recordings(), grouped=st.booleans(), quantiles=st.booleans())
def test_values(window, rows, grouped, quantiles):
    # Sliding windows are joined in another way when a quantile needs every value.
    expressions = [e for e in REFERENCES if quantiles or not e.startswith(("MEDIAN", "QUANTILE"))]
    results = replay(query(expressions, window, grouped), rows)
    assert results or "SLIDE 50" in window
    conform(results, rows)


@pytest.mark.parametrize("window", [each for each in WINDOWS if "SLIDE" not in each])
@generated(20, 60, rows=recordings(), grouped=st.booleans())
def test_windows_without_a_slide_count_each_reading_once(window, rows, grouped):
    results = replay(query(["COUNT(x)"], window, grouped), rows)
    assert sum(each.used for each in results) == sum(is_usable(x) for _, _, x in rows)
    ends = {}
    for result in results:
        start, end = bounds(result)
        assert ends.get(result.source, start) == start < end
        ends[result.source] = end
        if "3 READINGS EACH" in window and result.closed_by == "enough":
            assert result.used >= 3


@given(rows=recordings())
def test_a_count_window_holds_the_last_usable_readings(rows):
    results = replay(query(REFERENCES, "LAST 3 READINGS", grouped=True), rows)
    for source in "abc":
        usable = [row for row in rows if row[1] == source and is_usable(row[2])]
        for name in REFERENCES:
            own = [each for each in results if (each.source, each.name) == (source, name)]
            assert len(own) == len(usable)
            for count, result in enumerate(own, 1):
                assert bounds(result)[0] == usable[max(0, count - 3)][0]
                conform([result], [row for row in rows if row[0] <= usable[count - 1][0]])


@pytest.mark.parametrize("window", WINDOWS)
@generated(6, 12, rows=recordings(), grouped=st.booleans(), data=st.data())
def test_late_readings_and_restarts_end_in_the_same_values(window, rows, grouped, data):
    # Nothing is held from a source that is lost, which these must not become.
    live = Live(query(REFERENCES, window, grouped), windows=WindowsConfig(lost_after="1d"))
    delays = st.sampled_from([0, 0, 0, 3, 25, 200])
    for arrives, *row in sorted((row[0] + data.draw(delays), *row) for row in rows):
        live.send(*row, arrives=arrives)
        if data.draw(st.integers(0, 9)) == 9:
            live.restart()
    live.wait_until(1600 if "ENOUGH" in window and "WITHIN" not in window else 560)
    stored = live.stored()
    conform(stored, rows)
    if "SLIDE" not in window:
        counted = sum(each.used for each in stored if each.name == "COUNT(x)")
        assert counted == sum(is_usable(x) for _, _, x in rows)
