"""A daily query over a stored month against a bare scan, and a year's chart against a day's."""

import csv
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec

from bide.config import Config
from bide.core.times import DAY_MS, HOUR_MS, MINUTE_MS, format_time
from bide.engine import Engine
from bide.errors import BideError
from bide.events import Description, SetQuery
from bide.past import Past
from bide.records import Sample
from bide.service.history.charts import readings_chart, results_chart
from bide.service.history.shapes import Chart
from bide.service.store.archive import StoredArchive
from bide.service.store.reader import StoreReader
from bide.service.store.results import row_of
from bide.service.store.writer import Store
from bide_tools.bench import START_MS
from bide_tools.bench.processes import Cost, run
from bide_tools.bench.weather import Weather
from bide_tools.report.tables import Row, Table

_SETTINGS = Config().settings(live=True)
_DAILY = (
    "SELECT MIN(temperature), AVG(temperature), MAX(temperature) FROM * [RANGE 1 DAY]"
    " GROUP BY source"
)
_MINUTELY = "SELECT AVG(temperature) FROM * [RANGE 1 MINUTE] GROUP BY source"
_CHART_RUNS = 15
_POINTS = 1000
_BARE_SCAN = """
import sqlite3, sys, msgspec
from bide.records import Sample
decode = msgspec.json.Decoder(Sample).decode
for (text,) in sqlite3.connect(sys.argv[1]).execute("SELECT sample FROM readings"):
    decode(text)
"""


def measure(sources: int = 100, days: int = 30, chart_days: int = 365) -> Table:
    title = (
        f"CPU of `bide history` for a daily query over {days} days of {sources} sources, and of a"
        f" chart of {chart_days} days of one source, all at a reading a minute. Targets: at most 8"
        " for the query, in flat memory, and 3 for the charts."
    )
    with tempfile.TemporaryDirectory(prefix="bide-bench-") as folder:
        rows = _query_rows(Path(folder), sources, days) + _chart_rows(Path(folder), chart_days)
    return Table("history", title, rows)


def _query_rows(folder: Path, sources: int, days: int) -> list[Row]:
    path, config, log = folder / "bide.db", folder / "bide.toml", folder / "log"
    config.write_text("")
    with Store(path) as store:
        _fill(store, sources, days)

    def history(days: int) -> Cost:
        options = "--config", config, "--to", format_time(START_MS + days * DAY_MS)
        command = [sys.executable, "-m", "bide_tools", "history", "-q", _DAILY, *map(str, options)]
        cost = run("bide history", [*command, "--format", "csv"], log)
        used = sum(int(row["used"]) for row in csv.DictReader(log.read_text().splitlines()))
        if used != 3 * sources * days * DAY_MS // MINUTE_MS:
            raise BideError(f"the results of {days} days count {used:,} values")
        return cost

    scan = run("the bare scan", [sys.executable, "-c", _BARE_SCAN, str(path)], log)
    whole, tenth = history(days), history(max(1, days // 10))
    return [
        _row("the query, against a bare scan", "s", whole.cpu_seconds, scan.cpu_seconds),
        _row("its memory, against a tenth of the days", "MiB", whole.peak_mib, tenth.peak_mib),
    ]


def _chart_rows(folder: Path, days: int) -> list[Row]:
    path, end_ms = folder / "year.db", START_MS + days * DAY_MS
    with Store(path) as store:
        _fill(store, 1, days, _MINUTELY)
        for step in Past(StoredArchive(store), _SETTINGS, {"q": _MINUTELY}).queries[0].steps():
            store.save_past_results(
                [row_of(at, each) for at, found in step.windows for each in found]
            )
        # As in a running gateway, the last hour's results have not been rolled up.
        for _ in store.rollups.update(end_ms - HOUR_MS):
            pass
        store.commit()
    charts: dict[str, Callable[..., Chart]] = {
        "readings": partial(readings_chart, settings=_SETTINGS, name="s0", field="temperature"),
        "results": partial(results_chart, name="q", text=_MINUTELY, group=None),
    }
    rows = []
    for kind, chart in charts.items():
        year_ms, day_ms = (_chart_ms(path, chart, end_ms, length) for length in (days, 1))
        rows.append(_row(f"the chart of {kind}, against a day's", "ms", year_ms, day_ms))
    return rows


def _chart_ms(path: Path, chart: Callable[..., Chart], end_ms: int, days: int) -> float:
    """What a worker does for a request, from opening the store to the JSON; the best of a few."""
    costs = []
    for _ in range(_CHART_RUNS):
        began = time.process_time()
        with StoreReader.open(path) as store:
            answer = chart(store, span=(end_ms - days * DAY_MS, end_ms), points=_POINTS)
            msgspec.json.encode(answer)
        costs.append(time.process_time() - began)
    (series,) = answer.series
    if sum(series.count) != days * DAY_MS // MINUTE_MS or len(series.count) > _POINTS:
        raise BideError(f"the chart of {days} days has {sum(series.count):,} values")
    return min(costs) * 1000


def _fill(store: Store, sources: int, days: int, query: str | None = None) -> None:
    """The samples are saved as a gateway saves them, but pass through no window."""
    engine, weather, log = Engine(_SETTINGS, store, START_MS), Weather(channels=2), store.samples()
    names = [f"s{number}" for number in range(sources)]
    for name in names:
        engine.step(START_MS, Description(name, MINUTE_MS, units=dict.fromkeys(weather.take(), "")))
    engine.step(START_MS, SetQuery("q", query))
    for minute_ms in range(START_MS, START_MS + days * DAY_MS, MINUTE_MS):
        for place, name in enumerate(names):
            time_ms = minute_ms + place * MINUTE_MS // sources
            values = {field: value or 0.0 for field, value in weather.take().items()}
            log.save(Sample(name, time_ms, values), time_ms)
        if (minute_ms + MINUTE_MS) % (6 * HOUR_MS) == 0:
            store.commit()


def _row(work: str, unit: str, bide: float, baseline: float) -> Row:
    figures = {"bide": bide, "baseline": baseline, "ratio": bide / baseline}
    return {"work": work, "unit": unit} | {name: round(each, 2) for name, each in figures.items()}
