"""Rows that the engine takes together must give just what they do one at a time."""

import math
import random

import pytest

from bide.config import Config
from bide.core.rows import Rows
from bide.events import Description
from bide.inputs import spool
from bide.inputs.files import grid
from bide.inputs.recording import ReadOptions, open_recording
from bide.replay import Replay
from support.engines import ORIGIN
from support.sizes import sizes

HOURLY = "SELECT AVG(x), MAX(y), COUNT(*) FROM * [RANGE 1 HOUR] GROUP BY source"
CLOCK_QUERIES = (
    HOURLY,
    "SELECT STDDEV(x), MEDIAN(y), SUM(x) FROM * [RANGE 1 HOUR SLIDE 25 MINUTES]",
    "SELECT MIN(x), TIME_AVG(y), FIRST(x), LAST(y), INCREASE(x) FROM 'a' [RANGE 200 TICKS]",
)
OTHER_QUERIES = (
    "SELECT AVG(x) FROM * [RANGE 1 HOUR] WHERE y > 3",
    "SELECT AVG(x + y) FROM * [RANGE 1 HOUR]",
    "SELECT AVG(x) FROM * [ENOUGH 150 READINGS EACH] GROUP BY source",
    "IF x > 9.9 GROUP BY source THEN 'high'",
)
DESCRIPTIONS = [Description(name, 10_000, units={"x": "", "y": ""}) for name in "abcd"]


def random_rows(draw):
    """With ties, silences, missing and absurd values, and a source that comes late."""
    rows, time_ms = Rows([], [], {"x": [], "y": []}), ORIGIN
    for number in range(4000):
        time_ms += draw.choice((0, 1000, 5000, 10_000)) if draw.random() > 0.001 else 10**7
        rows.times_ms.append(time_ms)
        rows.sources.append(draw.choice("abc" if number < 2000 else "abcd"))
        for column in rows.columns.values():
            odd = (math.nan, -math.inf, 1e200) if draw.random() < 0.0003 else ()
            column.append(draw.choice(odd or (None, 0.0, *[draw.uniform(-10, 10)] * 3)))
    rows.columns["y"][1000:1900] = [None] * 900
    return rows


def outcome(events, queries, descriptions=DESCRIPTIONS, **config):
    settings = Config(**config).settings(live=False)
    run = Replay(descriptions, events, {f"q{n}": text for n, text in enumerate(queries)}, settings)
    return list(run), run.engine.sources


@pytest.mark.parametrize("seed", range(6))
def test_columns_change_nothing(seed):
    rows = random_rows(random.Random(seed))
    queries = CLOCK_QUERIES if seed % 2 else CLOCK_QUERIES[seed // 2 :][:1]
    assert outcome([rows[:2500], rows[2500:]], queries) == outcome(list(rows), queries)


@pytest.mark.parametrize("query", OTHER_QUERIES)
def test_other_queries_beside_a_clock_window_change_nothing(query):
    rows = random_rows(random.Random(query))
    assert outcome([rows], [HOURLY, query]) == outcome(list(rows), [HOURLY, query])


@sizes("part", slice(1800, 2300), slice(None))
def test_a_baseline_beside_a_clock_window_changes_nothing(part):
    """The small part holds the end of a field's absence, and the source that comes late."""
    query = "SELECT AVG(x) FROM * [ENOUGH 10 READINGS] GROUP BY source USING EMAM"
    rows = random_rows(random.Random(query))[part]
    assert outcome([rows], [HOURLY, query]) == outcome(list(rows), [HOURLY, query])


def test_presets_still_screen_each_reading():
    rows, config = random_rows(random.Random(1)), {"sensors": {"x": "dht22.temperature"}}
    results, sources = outcome([rows], [HOURLY], **config)
    assert (results, sources) == outcome(list(rows), [HOURLY], **config)


@pytest.mark.parametrize("stray_at", [None, 100, 1700, 2990])
def test_a_file_stays_in_columns_unless_it_is_out_of_order(stray_at, tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "_BLOCK_ROWS", 50)
    monkeypatch.setattr(spool, "RUN_EVENTS", 700)
    rows = [(ORIGIN + n // 2 * 10_000, "ab"[n % 2], n) for n in range(3000)]
    if stray_at:
        rows[stray_at] = (ORIGIN + 15_000, "a", -1)
    path = tmp_path / "table.csv"
    lines = (f"{t},{source},{x},{'?!' if x == 1234 else x % 7}\n" for t, source, x in rows)
    path.write_text("time,source,x,y\n" + "".join(lines))
    with open_recording([path], ReadOptions()) as recording:
        found = [(t, each.source, each.values["x"]) for t, each in recording.events()]
        assert found == sorted(rows, key=lambda row: row[0])
        described = recording.descriptions.values()
        in_bulk = outcome(recording.in_bulk(), [HOURLY], described)
        assert in_bulk == outcome(recording.events(), [HOURLY], described)


def test_each_source_is_screened_by_its_own_unit():
    rows = random_rows(random.Random(2))
    rows.columns["temperature"] = [value and value * 40 for value in rows.columns["x"]]
    units = {"x": "", "y": ""}
    described = [
        Description(name, 10_000, units=units | {"temperature": unit})
        for name, unit in zip("abcd", ("°C", "K", "", "°F"), strict=True)
    ]
    query = ["SELECT AVG(temperature), SUM(x) FROM * [RANGE 1 HOUR] GROUP BY source"]
    results, sources = outcome([rows], query, described)
    assert sources["b"].rejections["out_of_range"] > sources["a"].rejections["out_of_range"]
    assert (results, sources) == outcome(list(rows), query, described)
