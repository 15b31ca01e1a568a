"""The headings, dates and units that loggers write, and the guesses that Bide must not make."""

import io
import warnings
from datetime import UTC, date, datetime, time

import pytest
from openpyxl import Workbook

from bide.api import run_query
from bide.errors import UsageError
from bide.events import Description
from bide.inputs.names import first_average


def written(found):
    return [f"{datetime.fromtimestamp(each / 1000, UTC):%F %R}" for each in found.times]


def table(*times, heading="time"):
    return f"{heading};x\n" + "".join(f"{each};1\n" for each in times)


@pytest.mark.parametrize(
    ("times", "order", "last"),
    [
        (("02.05.2025 09:00", "02.05.2025 15:00", "02.06.2025 09:00"), "mdy", "2025-02-06 09:00"),
        (("11.01.24 23:00", "11.02.24 01:00"), "mdy", "2024-11-02 01:00"),
        (("25/06/14", "25/06/15", "25/06/16"), "ymd", "2025-06-16 00:00"),
        (("24-01-31 22:00", "24-02-01 02:00"), "ymd", "2024-02-01 02:00"),
    ],
)
def test_a_guess_that_scatters_a_log_is_refused(read, times, order, last):
    with pytest.raises(UsageError, match=f"line 2: .*{last[:10]} with --date-order {order}"):
        read(table(*times))
    assert written(read(table(*times), date_order=order))[-1] == last


@pytest.mark.parametrize(
    ("times", "last", "hint"),
    [
        (("05.02.25 23:00", "06.02.25 01:00"), "2025-02-06 01:00", None),
        (("31.12.24 23:00", "01.01.25 01:00"), "2025-01-01 01:00", None),
        (("04/04/2025 10:00", "04/04/2025 11:00"), "2025-04-04 11:00", None),
        (("05.01.2025", "05.02.2025", "05.03.2025"), "2025-03-05 00:00", "mdy"),
        (("01.01.23", "01.01.24", "01.01.25"), "2025-01-01 00:00", "ymd"),
        (("25.06.14 10:00", "25.06.14 11:00"), "2014-06-25 11:00", "ymd"),
    ],
)
def test_a_guess_that_fits_stands_and_names_any_close_rival(read, times, last, hint):
    found = read(table(*times))
    assert written(found)[-1] == last
    assert f"--date-order {hint}" in found.summary if hint else "--date-order" not in found.summary


@pytest.mark.parametrize(
    ("heading", "day"),
    [
        ("Date (MM/DD/YY)", "2007-05-06"),
        ("Datum [TT.MM.JJ]", "2007-06-05"),
        ("time yy-mm-dd", "2005-06-07"),
    ],
)
def test_a_heading_may_state_the_order_of_dates(read, heading, day):
    assert written(read(table("05/06/07 08:00", heading=heading))) == [f"{day} 08:00"]


@pytest.mark.parametrize(
    "text",
    [
        "Date\tTime\tx\n6/14/25\t3:05p\t1\n",
        "time,x\n14/06/2025 3:05 p. m.,1\n",
        "YYYY MM DD hh mm x\n2025 06 14 15 05 1\n",
        "mo,dy,yr,hr,min,x\n6,14,25,15,5,1\n",
        "year,month,day,hour,minute,x\n2025.0,6.0,14.0,15.0,5.0,1\n",
        "date,hh,mm,ss,x\n2025-06-14,15,5,0,1\n",
        "Date,Time (UTC),x\n2025-06-14,15.05,1\n",
    ],
)
def test_times_of_day_as_loggers_write_them(read, text):
    found = read(text)
    assert (written(found), found.values) == (["2025-06-14 15:05"], [{"x": 1}])
    assert "\n" not in found.summary


def test_a_reading_is_not_taken_for_a_part_of_the_time(read):
    assert read("year,month,day,min,mm\n2025,6,14,9,2\n").values == [{"min": 9, "mm": 2}]
    assert read("date,hr\n2025-06-14,19\n").values == [{"hr": 19}]
    assert len(read("date,note,x\n2025-06-14,,1\n2025-06-15,at 14:30,2\n").rows) == 2


@pytest.mark.parametrize(("heading", "cell"), [("Uhrzeit", "15h05"), ("Time (UTC)", "1505")])
def test_a_time_of_day_is_never_left_out_silently(read, heading, cell):
    text = f"Date,{heading},x\n2025-06-14,{cell},1\n"
    with pytest.raises(UsageError, match=f"'{cell}' is, in the time column '{heading[:4].lower()}"):
        read(text)
    pattern = "%Y-%m-%d %Hh%M" if "h" in cell else "%Y-%m-%d %H%M"
    assert written(read(text, time_format=pattern)) == ["2025-06-14 15:05"]


@pytest.mark.parametrize(
    ("heading", "common"),
    [
        (
            '"Temp, °F (S/N: 7)";"RH, % (S/N: 7)"',
            {"temp": 5, "rh": 2, "temperature": 5, "humidity": 2},
        ),
        ("temp_f;pressure kPa", {"temp": 5, "temperature": 5, "pressure": 20}),
        ("Temperature_Celsius;pump_a", {"temperature": 41}),
        ('"Temp, °F (S/N: 7)";"Temp, °F (S/N: 8)"', {}),
        ("temp_b;temp_c", {}),
        ("temperature\uff08℉\uff09;x", {"temperature": 5}),
    ],
)
def test_a_logger_s_heading_answers_to_the_common_name(read, heading, common):
    [values] = read(f"time;{heading}\n2025-06-14;41;2\n").values
    assert dict(list(values.items())[2:]) == common


def test_a_heading_of_two_rows(read):
    [values] = read("\t\tHi\tLow\t\nDate\tTime\tTemp\tTemp\tRain\n6/14/25\t3:05\t9\t4\t0\n").values
    assert (values["hi_temp"], values["low_temp"], values["rain"]) == (9, 4, 0)


@pytest.mark.parametrize(
    ("heading", "cells", "unit", "values"),
    [
        ("power", ("1.5 kW", "900 W", "2 MW", "500 mW"), "W", [1500, 900, 2e6, 0.5]),
        ("load", ("900 W", "1.5 kW"), "W", [900, 1500]),
        ("load (kw)", ("900 W", "2"), "kW", [0.9, 2]),
        ("power", ("1.5 kW", "2 kW"), "kW", [1.5, 2]),
        ("air", ("20 °C", "50 °F"), "°C", [20, 10]),
    ],
)
def test_cells_in_related_units_are_converted(read, heading, cells, unit, values):
    found = read(f"time,{heading}\n" + "".join(f"{at},{cell}\n" for at, cell in enumerate(cells)))
    assert [each[heading] for each in found.values] == values
    assert found.descriptions["log"].units[heading] == unit


def rows(heading, *cells):
    return f"time,{heading},x\n" + "".join(f"{9 * n},{each},1.5\n" for n, each in enumerate(cells))


@pytest.mark.parametrize(
    ("text", "sources"),
    [
        (rows("source,station", *["radio,north"] * 1200, "radio,south"), {"north", "south"}),
        (rows("source,device_id", "4,11", "4,12", "6,13"), {"11", "12", "13"}),
        (rows("source,station", "1,north", "2,north"), {"1", "2"}),
        (rows("source,sensor", "hall,a", "hall,b", "attic,c"), {"hall", "attic"}),
        (rows("mote_no", 1, 2, 1, 2), {"1", "2"}),
        (rows("LoggerSerial", 801, 802, 801), {"801", "802"}),
    ],
    ids=range(6),
)
def test_the_source_column_is_checked_against_the_rows(read, text, sources):
    found = read(text)
    assert set(found.descriptions) == sources
    assert {name for each in found.values for name in each} == {"x"}


def test_two_columns_that_group_rows_differently_are_refused(read):
    text = rows("source,station", "4,north", "7,north", "4,south")
    with pytest.raises(UsageError, match=r"'source' or 'station'.*--source-column"):
        read(text)
    assert set(read(text, source_column="station").descriptions) == {"north", "south"}


def test_an_id_written_as_1_and_as_1_0_is_pointed_out(read):
    assert "'1' and '1.0' were read as two sources" in read(rows("node", 1, "1.0")).summary


def motes(key):
    start = 1_750_000_000
    return [{"time": start + n // 2, key: n % 2, "x": 10 * (n % 2)} for n in range(8)]


def test_run_query_keeps_motes_apart_or_warns():
    query = "SELECT AVG(x) FROM * [RANGE 1 DAY] GROUP BY source"
    with warnings.catch_warnings(action="error"):
        assert [each.value for each in run_query(motes("mote_no"), query)] == [0, 10]
    with pytest.warns(UserWarning, match="same time and different values.*source_column="):
        run_query(motes("which"), query)


@pytest.mark.parametrize(
    ("fields", "chosen"),
    [
        ({"id": "", "packet_id": "", "level": ""}, "level"),
        ({"id": "", "battery_level": "%"}, "battery_level"),
        ({"gain": "", "rssi": "dBm", "depth": "m"}, "depth"),
    ],
)
def test_a_first_query_averages_a_measurement(fields, chosen):
    assert first_average([Description("a", units=fields)]) == f"AVG({chosen})"


@pytest.mark.parametrize(
    ("line", "source"),
    [
        ("2025-06-14T15:05:00Z t=21.5 rh=40", "log"),
        ("[2025-06-14 15:05:00,000] INFO attic: t=21.5 °C, rh=40", "attic"),
        ('ts=2025-06-14T15:05:00Z level=info device="top shelf" t=21.5 rh=40', "top shelf"),
        ("14.06.2025 15:05;t=21,5;rh=40", "log"),
        ("6/14/2025 3:05 PM pi t = 21.5 rh = 40", "pi"),
        ("1749913500,t=21.5,rh=40", "log"),
    ],
)
def test_a_log_of_keys_and_values(read, line, source):
    found = read(f"starting\n{line}\n{line}\n")
    assert found.rows == [(1_749_913_500_000, source, {"t": 21.5, "rh": 40})] * 2
    assert "1 no key=value pairs (first at log.txt, line 1: 'starting')" in found.summary


def test_pairs_in_a_table_s_remarks_do_not_make_it_a_log(read):
    found = read("Zeit,note,x\n" + "2025-06-14 15:05,gain=2,215\n" * 3)
    assert found.values == [{"x": 215}] * 3


def workbook(**sheets):
    book, file = Workbook(), io.BytesIO()
    for title, cells in sheets.items():
        sheet = book.create_sheet(title)
        for row in cells:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


FRIDGE = [
    ["Fridge log"],
    [],
    ["Date", "Time", "Temp (°F)", "kg", "note"],
    [date(2025, 6, 14), time(15, 5), 41, 1.234, 'said "ok"\nthen left'],
    [date(2025, 6, 14), time(0, 0), "#N/A", "2,5"],
    ["soon", time(1, 0), 50, 1],
]


def test_a_workbook_is_read_as_a_table(read):
    found = read(workbook(About=[["Made by hand"]], Data=FRIDGE))
    assert written(found) == ["2025-06-14 00:00", "2025-06-14 15:05"]
    assert [(each["temperature"], each["kg"]) for each in found.values] == [(None, 2.5), (5, 1.234)]
    assert "unreadable time (first at log.txt, line 6" in found.summary


def test_one_of_several_sheets_must_be_chosen(read):
    content = workbook(Fridge=FRIDGE, Yard=[["time", "x"], [datetime(2025, 6, 14, 1, 2), 3]])
    with pytest.raises(UsageError, match="'Fridge', 'Yard'; choose one with --sheet"):
        read(content)
    with pytest.raises(UsageError, match="no sheet 'Yart'; did you mean 'Yard'"):
        read(content, sheet="Yart")
    assert written(read(content, sheet="yard")) == ["2025-06-14 01:02"]
    with pytest.raises(UsageError, match=r"not a readable \.xlsx"):
        read(content[:-40])
