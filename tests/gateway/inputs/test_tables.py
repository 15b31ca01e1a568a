import bz2
import gzip
import lzma
import math
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from bide.errors import UsageError

START = datetime(2025, 3, 12, 9, 30, tzinfo=UTC)
T0 = int(START.timestamp() * 1000)
BERLIN = ZoneInfo("Europe/Berlin")
RECORDS = [
    (START + timedelta(hours=5 * step), source, -3.5 + 2.25 * step + shift, 1001.5 + step)
    for step in range(6)
    for source, shift in (("Küche", 0), ("attic", 1))
]
EXPECTED = [
    (int(time.timestamp() * 1000), source, {"temperature": degrees, "pressure": pressure})
    for time, source, degrees, pressure in RECORDS
]


def wide(separator=",", time=datetime.isoformat, number=str, time_name="time"):
    header = [*time_name.split("+"), "source", "temperature", "pressure"]
    rows = [[*time(t).split("+|"), source, number(a), number(b)] for t, source, a, b in RECORDS]
    return "".join(separator.join(row) + "\n" for row in [header, *rows])


def long(header="time,source,field,value"):
    rows = (
        f"{time.isoformat()},{source},{name},{values[at]}\n"
        for at, name in enumerate(("Temperature", "pressure"))
        for time, source, *values in RECORDS
    )
    return header + "\n" + "".join(rows)


def comma(value):
    return str(value).replace(".", ",")


def european(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


SAME_READINGS = {
    "wide": wide(),
    "long": long(),
    "long, other names": long("Timestamp,Room,Sensor,Reading"),
    "semicolons and decimal commas": wide(";", number=comma),
    "thousands points": wide(";", number=european),
    "thousands commas": wide(number=lambda value: f'"{value:,}"'),
    "no-break spaces": wide(" ", number=lambda value: european(value).replace(".", "\xa0")),
    "quoted decimal commas": wide(number=lambda value: f'"{comma(value)}"'),
    "typographic minus": wide(number=lambda value: str(value).replace("-", "−")),
    "accountants' minus": wide(number=lambda value: f"({-value})" if value < 0 else str(value)),
    "tabs": wide("\t"),
    "bars": wide("|"),
    "aligned with spaces": wide("   ", lambda time: f"{time:%Y-%m-%d %H:%M:%S}"),
    "spaces after commas": wide(", "),
    "upper-case header": wide().replace("time,source,temperature", "TIME,Source,TEMPERATURE"),
    "commented header": "# " + wide(),
    "title rows": "Greenhouse log\n\nDate,2025-04-01\nInterval,300\n" + wide(),
    "padded title rows": "Exported,2025-04-01,,\n,,,\n" + wide(time_name="when"),
    "Excel's hint": "sep=;\n" + wide(";"),
    "units row": wide().replace("\n", "\n,,°C,hPa\n", 1),
    "empty rows": wide().replace("\n", "\n\n,,,\n", 3),
    "trailing separators": wide().replace("\n", ",\n").replace(",\n", "\n", 1),
    "two files joined": wide().replace("1002.5\n", "1002.5\ntime,source,temperature,pressure\n"),
    "old Mac line ends": wide().replace("\n", "\r"),
    "byte-order mark": wide().encode("utf-8-sig"),
    "UTF-16": wide("\t").replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": wide().encode("utf-16-be"),
    "Latin-1": wide().encode("latin-1"),
    "decomposed accents": wide().replace("ü", "u\u0308", 2),
    "gzip": gzip.compress(wide().encode("utf-16")),
    "bzip2": bz2.compress(wide().encode()),
    "xz": lzma.compress(long().encode()),
    "two columns": wide(";", lambda t: f"{t:%d/%m/%Y+|%H.%M.%S}", time_name="Date+Time"),
    "dotted date and clock": wide(";", lambda t: f"{t:%d.%m.%y+|%H.%M.%S}", time_name="Date+Time"),
    "compact date and clock": wide(",", lambda t: f"{t:%Y%m%d+|%H:%M}", time_name="Date+Time"),
    "AM/PM in a column": wide(" ", lambda t: f"{t:%m/%d/%Y %I:%M:%S %p}"),
    "parts": wide(
        time=lambda t: "+|".join(map(str, t.timetuple()[:5])),
        time_name="year+month+day+hour+minute"
    ),
    "another zone": wide(time=lambda t: t.astimezone(ZoneInfo("Asia/Kolkata")).isoformat()),
    **{
        pattern: wide(";", lambda time, pattern=pattern: time.strftime(pattern))
        for pattern in (
            "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M", "%d-%b-%y %H:%M:%S", "%B %d, %Y %I:%M:%S %p",
            "%Y/%m/%d %H:%M:%S", "%Y-%m-%d %H:%M:%S UTC", "%Y-%m-%d %H.%M", "%Y%m%d%H%M%S",
            "%Y%m%dT%H%M%SZ", "%a, %d %b %Y %H:%M:%S +0000", "%a %b %d %H:%M:%S %Y",
        )
    },
    **{
        f"epoch times {scale}": wide(time=lambda t, scale=scale: str(int(t.timestamp()) * scale))
        for scale in (1, 10**3, 10**6, 10**9)
    },
    "epoch with a fraction": wide(time=lambda time: str(time.timestamp()), time_name="stamp"),
}  # fmt: skip


@pytest.mark.parametrize("name", SAME_READINGS)
def test_other_spellings_give_the_same_readings(read, name):
    found = read(SAME_READINGS[name])
    assert found.rows == EXPECTED
    assert {source.every_ms for source in found.descriptions.values()} == {5 * 3_600_000}


def test_missing_values_keep_their_row(read):
    cells = ["", "NA", "null", "n/a", "-200,0", "ERR", "1,5"]
    text = "time;x\n" + "".join(f"{at};{cell}\n" for at, cell in enumerate(cells))
    found = read(text, missing=("-200", "err"))
    assert found.values == [{"x": None}] * 6 + [{"x": 1.5}]
    assert found.summary.endswith("Read 7 rows from 1 source; skipped 0.")


def test_values_that_are_not_finite_are_left_for_the_engine_to_reject(read):
    first, second = read("time,x\n0,NaN\n1,Infinity\n2,1\n").values[:2]
    assert math.isnan(first["x"])
    assert second["x"] == math.inf


def test_the_closing_line_accounts_for_everything(read):
    found = read(
        "Log\ntime,source,x,note\n"
        "2025-03-12T09:30Z,a,1.5,ok\n\n"
        "2025-03-12T09:31Z,a,#DIV/0!,bad\n"
        "1850-01-01T00:00Z,a,2,ok\n"
        "2025-03-12T09:32Z,,3,ok\n"
        "2025-03-12T09:33Z,a,1,234.5,ok\n"
    )
    assert found.values == [{"x": 1.5}, {"x": None}]
    assert found.summary.splitlines() == [
        "log.txt: left out the columns 'note'.",
        "Read 2 rows from 1 source; skipped 5: 1 above the table; 1 empty; "
        "1 unreadable time (first at log.txt, line 6: '1850-01-01T00:00Z'); "
        "1 no source (first at log.txt, line 7); "
        "1 too many cells (first at log.txt, line 8: '2025-03-12T09:33Z,a,1,234.5,ok'). "
        "Took 1 unreadable value as missing (first at log.txt, line 5, x: '#DIV/0!').",
    ]


def test_a_likely_sentinel_is_pointed_out(read):
    assert "--missing=-9999" in read("time,x\n0,-9999\n1,2\n2,-9999\n").summary


AMBIGUOUS = [
    ("time,x\n03/04/2025 10:00,1\n", "line 2: '03/04/2025 10:00'.*--date-order",
     {"date_order": "mdy"}, (1741082400000, 1)),
    ("time,x\n13/04/2025,1\n04/13/2025,2\n", "line 3: '04/13/2025'.*--date-order",
     {"date_order": "dmy"}, (1744502400000, 1)),
    ("time;x\n0;1,234\n", "line 2: '1,234' may be 1.234 or 1234.*--decimal",
     {"decimal": ","}, (0, 1.234)),
    ("time,x,y\n0,20,5,\n", "line 2: .*unquoted decimal commas.*--decimal",
     {"decimal": ","}, (0, 20.5)),
    ("time,x\n45728.375,1\n", "line 2: .*'45728.375'.*--time-format excel",
     {"time_format": "excel"}, (T0 - 1_800_000, 1)),
    ("date,time,x\n45728,09:30,1\n", "line 2: .*'45728'.*--time-format excel",
     {"time_format": "excel"}, (T0, 1)),
    ("date,time,x\n2025-03-12,0930,1\n", "line 2: .*'0930'.*--time-format",
     {"time_format": "%Y-%m-%d %H%M"}, (T0, 1)),
    ("time,x\n2025-03-12 10:30 CET,1\n", "line 2: .*CET.*--tz", {"zone": BERLIN}, (T0, 1)),
    ("7 1 3\n8 2 4\n", "line 1: no header.*--columns", {"columns": ("time", "x", "-")}, (7000, 1)),
    ("a,x\n7,1\n", "no column of times.*--time-column", {"time_column": "A"}, (7000, 1)),
]  # fmt: skip


@pytest.mark.parametrize(("text", "message", "options", "first"), AMBIGUOUS)
def test_an_ambiguity_names_the_flag_that_settles_it(read, text, message, options, first):
    with pytest.raises(UsageError, match=message):
        read(text)
    time_ms, _, values = read(text, **options).rows[0]
    assert (time_ms, values["x"]) == first


def test_proof_far_down_the_file_settles_the_rows_above(read):
    found = read("time;x\n" + "03/04/2025 00:00;1,250\n" * 3000 + "03/14/2025 00:00;2,5\n")
    assert found.rows[0] == (1741046400000, "log", {"x": 1.25})


def test_unquoted_decimal_commas_are_rejoined_only_where_that_is_certain(read):
    found = read("time,a,b\n0,20,5,40,25\n1,20,40,5\n2,21,41\n", decimal=",")
    assert found.values == [{"a": 20.5, "b": 40.25}, {"a": 21, "b": 41}]
    assert "1 ambiguous decimal commas (first at log.txt, line 3" in found.summary


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \n\n", "is empty"),
        ("time,x\n", "no readable row"),
        ("time,x\nnoon,1\n", "no readable row: 1 unreadable time .*line 2: 'noon'"),
        ("time,x\n0,warm\n", "no column holds numbers"),
        ('time,x\n0,1\n1,"2\n2,3\n', "line 3: a quotation mark is unmatched"),
        ("time,x,y\n0,1,2\ntime,y,x\n1,2,1\n", "line 3: another table begins"),
        ("time,x\n0,1\n\nLogger B\ntime,y\n1,2\n", "line 5: another table begins"),
        ("time,t (°C)\n0,-18\ntime,t (°F)\n1,0\n", "line 3: another table begins"),
        ("time,x,y\n0,1,2\ntime,y\n1,2\n", "line 3: another table begins"),
        (gzip.compress(wide().encode())[:-20], "damaged or cut short"),
        (b"PK\x03\x04....", "spreadsheet"),
        (bytes(range(256)), "not a text file"),
    ],
)
def test_an_unreadable_file_gets_its_cause(read, content, message):
    with pytest.raises(UsageError, match=message):
        read(content)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("minutes", [60, 20])
def test_the_hour_that_the_clocks_repeat_is_read_twice(read, step, minutes):
    midnight = datetime(2026, 10, 24, 22, tzinfo=UTC)
    times = [midnight + timedelta(minutes=at) for at in range(0, 25 * 60, minutes)]
    rows = [
        f"{time.astimezone(BERLIN):%F %T},{s},{at}\n" for at, time in enumerate(times) for s in "ab"
    ]
    found = read("time,source,x\n" + "".join(rows[::step]), zone=BERLIN)
    assert [(time_ms, values["x"]) for time_ms, source, values in found.rows if source == "a"] == [
        (time.timestamp() * 1000, at) for at, time in enumerate(times)
    ]


@pytest.mark.parametrize(
    ("text", "sources", "fields"),
    [
        ("id,time,x\n1,0,5\n2,9,6\n", {"log"}, {"id", "x"}),
        ("time,id,x\n0,7,5\n0,8,6\n9,7,5\n", {"7", "8"}, {"x"}),
        ("time,node,x\n0,7,5\n9,7,6\nTotal,7.5,11\n", {"7"}, {"x"}),
        ("time,node,x\n0,7,5\n0,base,6\n", {"7", "base"}, {"x"}),
        ("time,room,outside\n0,20.5,3\n9,20.5,4\n", {"log"}, {"room", "outside"}),
        ("time,sensor\n0,512\n9,512\n", {"log"}, {"sensor"}),
        ("time,status,x\n0,ok,1\n9,ok,2\n18,low,3\n", {"log"}, {"x"}),
        ("time,where,x\n0,a,1\n0,b,2\n9,a,3\n9,b,4\n", {"a", "b"}, {"x"}),
        ("time,sensor,value\n0,a,1\n0,b,2\n", {"a", "b"}, {"value"}),
        ("time,node,channel,value\n0,a,in,1\n0,a,out,2\n", {"a"}, {"in", "out"}),
        ("time,1,2\n2025-03-12,5,6\n", {"log"}, {"1", "2"}),
        (",x\n2025-03-12,5\n", {"log"}, {"x"}),
        (",time,x,x\n0,2025-03-12,5,6\n", {"log"}, {"x", "x_4"}),
    ],
)
def test_which_columns_are_sources_and_fields(read, text, sources, fields):
    found = read(text)
    assert set(found.descriptions) == sources
    assert {name for source in found.descriptions.values() for name in source.units} == fields


def test_a_column_with_a_unit_also_answers_to_its_common_name(read):
    found = read("time,Temperature (°F),CO(GT)\n0,68,2\n")
    assert found.values == [{"temperature (°f)": 68, "temperature": 20, "co(gt)": 2}]
    units = found.descriptions["log"].units
    assert units == {"temperature (°f)": "°F", "temperature": "°C", "co(gt)": ""}


def test_a_footer_that_looks_like_a_header_is_only_skipped(read):
    assert read("date,x\n2025-03-14,1\nDate,Signature\n").values == [{"x": 1}]


def test_a_cell_in_another_unit_is_not_mixed_in(read):
    assert read("time,x\n0,20 °C\n1,70 %\n").values == [{"x": 20}, {"x": None}]


def test_a_home_assistant_history_reports_on_change(read):
    states = ("unavailable", "on", "off")
    rows = "".join(
        f"switch.pump,{state},2025-03-12T09:3{at}:00.000Z\n" for at, state in enumerate(states)
    )
    found = read("entity_id,state,last_changed\n" + rows)
    assert math.isnan(found.values[0]["state"])
    assert found.values[1:] == [{"state": 1}, {"state": 0}]
    assert found.descriptions["switch.pump"].on_change


def test_intel_lab_rows_need_no_header(read):
    found = read("2004-03-01 00:00:00.5 7 12 21.5 40.25 100.0 2.5\n")
    values = {"temperature": 21.5, "humidity": 40.25, "light": 100, "voltage": 2.5}
    assert found.rows == [(1078099200500, "12", values)]


@pytest.mark.parametrize(
    ("heading", "hours_ahead"),
    [
        ("Time (UTC)", 0),
        ("timestamp_utc", 0),
        ("DateUTC", 0),
        ('"Date Time, GMT-05:00"', -5),
        ("time UTC+5:30", 5.5),
        ("Date/Time (America/New_York)", -4),
        ("Date/Time", 1),
        ("time of outcome", 1),
    ],
)
def test_a_heading_may_state_the_zone(read, heading, hours_ahead):
    found = read(f"{heading},x\n2025-03-14 10:00,1\n", zone=BERLIN)
    assert found.times == [1_741_946_400_000 - hours_ahead * 3_600_000]


def test_a_row_of_units_may_state_the_zone(read):
    found = read("time,x\nUTC,m\n2025-03-14 10:00,1\n", zone=BERLIN)
    assert found.times == [1_741_946_400_000]


def test_times_as_javascript_prints_them(read):
    found = read("time,x\nFri Mar 14 2025 11:00:00 GMT+0100 (Central European Standard Time),1\n")
    assert found.rows == [(1_741_946_400_000, "log", {"x": 1})]


def test_spaces_within_a_strange_time_do_not_hide_the_header(read):
    text = "time,x\n2025 073 10 00,1\n2025 073 10 01,2\n"
    with pytest.raises(UsageError, match=r"unreadable time.*'2025 073 10 00'.*--time-format"):
        read(text)
    assert read(text, time_format="%Y %j %H %M").times[0] == 1_741_946_400_000
