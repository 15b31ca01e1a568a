import doctest
import math
import subprocess
import sys
from collections import namedtuple
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import msgspec
import numpy
import pandas
import pytest

from bide import UsageError, run_query
from support.processes import bide

QUERIES = [
    "SELECT AVG(temperature), MAX(humidity) FROM * [RANGE 5 MINUTES] GROUP BY source",
    "SELECT TIME_AVG(temperature) FROM * [ENOUGH 4 READINGS]",
]
COUNT = "SELECT COUNT(x), SUM(x) FROM * [RANGE 1 HOUR]"
COLUMNS = ["time", "source", "temperature", "humidity"]
Row = namedtuple("Row", COLUMNS)
ROWS = [
    Row(datetime(2026, 1, 5, 8) + timedelta(seconds=30 * tick), source, temperature, 40.0 + tick)
    for tick in range(40)
    for source in ("lab", "shed")
    for temperature in [None if tick % 7 == 3 else 85.0 if tick == 9 else 20 + tick / 3]
    if (tick + len(source)) % 5
]


def wide():
    return pandas.DataFrame(ROWS)


def long():
    return wide().melt(["time", "source"], var_name="field")


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    file = tmp_path_factory.mktemp("api") / "readings.csv"
    lines = (
        ",".join("" if cell is None else str(cell) for cell in row) for row in [COLUMNS, *ROWS]
    )
    file.write_text("\n".join(lines))
    options = ("--tz", "Asia/Tokyo", "--sensor", "temperature=ds18b20", "--format", "jsonl")
    printed = bide("replay", file, "-q", QUERIES[0], "-q", QUERIES[1], *options).stdout
    assert len(printed.splitlines()) > 20
    return file, printed.splitlines()


FORMS = {
    "dicts": lambda: [row._asdict() for row in ROWS],
    "a generator, backwards": lambda: (row._asdict() for row in reversed(ROWS)),
    "named tuples": lambda: ROWS,
    "long tuples": lambda: [
        (row.time, row.source, field, getattr(row, field)) for row in ROWS for field in COLUMNS[2:]
    ],
    "tuples with a dict": lambda: [
        (numpy.datetime64(time, "ns"), source, {"temperature": t, "humidity": numpy.float32(h)})
        for time, source, t, h in ROWS
    ],
    "epoch seconds": lambda: [
        row._replace(time=row.time.replace(tzinfo=UTC).timestamp() - 9 * 3600) for row in ROWS
    ],
    "wide": wide,
    "wide, shuffled": lambda: wide().sample(frac=1, random_state=1),
    "wide, nullable": lambda: wide().convert_dtypes(),
    "wide, oddly named time": lambda: wide().rename(columns={"time": "when"}),
    "index": lambda: wide().set_index("time"),
    "index and column": lambda: wide().set_index("time", drop=False),
    "unnamed index": lambda: wide().set_index("time").rename_axis(None),
    "index in another zone": lambda: (
        wide().set_index("time").tz_localize("Asia/Tokyo").tz_convert("America/Lima")
    ),
    "two levels": lambda: wide().set_index(["source", "time"]),
    "long": long,
    "series": lambda: long().set_index(["time", "source", "field"])["value"],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", [*FORMS, "path"])
def test_every_form_gives_what_bide_replay_prints(replayed, form):
    file, printed = replayed
    readings = file if form == "path" else FORMS[form]()
    results = run_query(readings, QUERIES, zone="Asia/Tokyo", sensors={"temperature": "ds18b20"})
    assert sorted(msgspec.json.encode(each).decode() for each in results) == sorted(printed)


def test_columns_name_the_items_of_tuples():
    rows = [(1_767_600_000 + second, "junk", x) for second, x in enumerate([1, -200, 2])]
    count, total = run_query(rows, {"n": COUNT}, columns=["time", "-", "x"], missing=[-200])
    assert (count.query, count.value, total.value, total.expected) == ("n", 2, 3, 3600)


def test_nan_is_missing_in_a_frame_and_rejected_in_a_dict():
    rows = [{"time": 1_767_600_000 + n, "x": x} for n, x in enumerate([1, math.nan, math.inf])]
    results = [run_query(each, COUNT)[0] for each in (pandas.DataFrame(rows), rows)]
    assert [(each.used, each.rejected) for each in results] == [(1, 1), (1, 2)]


@pytest.mark.parametrize("form", [lambda frame: frame, lambda frame: frame.to_dict("records")])
def test_a_row_with_no_time_is_skipped_with_a_warning(form):
    times = pandas.to_datetime(["2026-01-05 08:00", None, "2026-01-05 08:01"])
    with pytest.warns(UserWarning, match="Read 2 rows from 1 source; skipped 1: 1 no time"):
        results = run_query(form(pandas.DataFrame({"time": times, "x": [1, 2, 4]})), COUNT)
    assert results[1].value == 5


def test_a_frame_of_results(tmp_path):
    config = tmp_path / "bide.toml"
    config.write_text("timezone = 'Europe/Berlin'\ntags.lab = { floor = '1', name = 'a' }")
    rows = [("2026-03-28 12:00", "lab", "x", 1), ("2026-03-30 12:00", "lab", "x", 3)]
    query = "SELECT SUM(x) FROM * [RANGE 1 DAY] GROUP BY floor, name"
    frame = run_query(rows, query, every="1h", config=config).to_frame()
    assert list((frame.end - frame.start) / timedelta(hours=1)) == [24, 23, 24]
    assert list(frame.value.fillna(-1)) == [1, -1, 3]
    assert list(frame.loc[0, ["name", "floor", "tag_name"]]) == ["sum_x", "1", "a"]
    empty = run_query(rows, COUNT + " HAVING SUM(x) > 9").to_frame()
    assert (len(empty), list(empty.columns)) == (0, list(frame.columns)[:-2])


@pytest.mark.parametrize(
    ("readings", "options", "message"),
    [
        ([], {}, "readings is empty"),
        ({"time": [1], "x": [1]}, {}, "expected a DataFrame"),
        ([(1, 2)], {}, "readings, line 1: expected (time, source, field, value), got 2 items"),
        ([{"time": 1, "x": object()}], {}, "readings, line 1: cannot read object"),
        ([{"time": "03/04/2025", "x": 1}], {}, "pass date_order=dmy or date_order=mdy"),
        (pandas.DataFrame({"x": [1, 2]}), {}, "readings: no column of times"),
        (wide().pivot(index="time", columns="source"), {}, "several levels"),
        (ROWS, {}, "no source has the field 'x'"),
        (ROWS, {"every": 30}, "'30' is not a duration"),
        (ROWS, {"zone": "Berlin"}, "unknown time zone"),
        (ROWS, {"sensors": {"temp": "ds18b20"}}, "did you mean 'temperature'?"),
    ],
)
def test_mistakes(readings, options, message):
    with pytest.raises(UsageError) as raised:
        run_query(readings, COUNT, **options)
    assert message in str(raised.value)


def test_importing_is_light_and_pandas_is_optional():
    script = f"""if True:
        import sys, bide
        assert not {{"bide.api", "lark", "numpy", "msgspec"}} & set(sys.modules)
        assert bide.run_query([(1767600000, "a", "x", 2)], {COUNT!r})[1].value == 2
        assert "pandas" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_examples_in_the_manual(own_registrations):
    page = Path(__file__).parents[2] / "docs" / "reference" / "python.md"
    failed, attempted = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert attempted > 10
    assert not failed


def test_arguments_may_be_pythons_own_types():
    (result,) = run_query(
        [(datetime(2026, 1, 5, 8), 20)],
        "SELECT AVG(t) FROM * [RANGE 1 HOUR]",
        columns="time, t",
        every=timedelta(minutes=10),
        zone=ZoneInfo("Europe/Berlin"),
    )
    assert (result.start, result.value, result.expected) == ("2026-01-05T08:00:00+01:00", 20, 6)


def test_an_ambiguous_file_names_an_argument_that_settles_it(tmp_path):
    file = tmp_path / "log.csv"
    file.write_text("time;t\n2026-01-05 08:00;1,234")
    query = "SELECT AVG(t) FROM * [RANGE 1 HOUR]"
    with pytest.raises(UsageError, match="decimal=comma"):
        run_query(file, query)
    assert run_query(file, query, decimal="comma")[0].value == 1.234
    with pytest.raises(UsageError, match="at least one"):
        run_query(file, [])


def test_sensors_may_give_a_range_in_place_of_a_preset():
    readings = [(f"2026-01-05 08:0{n}", "a", "t", t) for n, t in enumerate([2, -1, 4])]
    query = "SELECT AVG(t) FROM * [RANGE 1 HOUR]"
    (result,) = run_query(readings, query, sensors={"t": {"min": 0}})
    assert (result.value, result.rejected) == (3, 1)
    for sensors, words in [
        ({"t": {"mni": 0}}, "unknown key 'sensors.t.mni'; did you mean 'min'"),
        ({"t": {"min": "low"}}, "sensors.t.min: expected a number"),
        ({"t": 0}, "sensors: expected a dict such as"),
        ("ds18b20", "sensors: expected a dict such as"),
    ]:
        with pytest.raises(UsageError, match=words):
            run_query(readings, query, sensors=sensors)
