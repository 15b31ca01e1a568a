"""A report's figures, against ones worked out by hand."""

import csv

import pytest

from bide.alarms.alarm import Alarm, Kind, State, Trouble
from bide.core.times import format_time, parse_zone
from bide.errors import UsageError
from bide.events import Description
from bide.service.history.ranges import Range, implied_range, parse_ranges, plain_rules
from bide.service.history.report import make_report, report_span
from bide.service.history.report_formats import render
from support.engines import Live, at
from support.past import prune, span
from support.web import HOSTILE_NAME

HOUR = 3600
FIGURES = (
    "readings",
    "minimum",
    "mean",
    "maximum",
    "out_of_range_seconds",
    "coverage",
    "gap_seconds",
)


@pytest.fixture
def live():
    """In four hours, the fridge is too warm for 20 minutes, and silent for an hour."""
    live = Live("IF x NOT BETWEEN 2 AND 8 FROM 'fridge' THEN 'out'", every=600)
    live.step(Description("door", on_change=True))
    live.send(0, "door", 1)
    live.send(0, HOSTILE_NAME, 5)
    for seconds in range(HOUR, 5 * HOUR, 600):
        if seconds == 2 * HOUR:
            live.send(seconds, "door", 0)
        if not 3 * HOUR <= seconds < 4 * HOUR:
            live.send(seconds, "fridge", 13 if seconds - HOUR in (600, 1200) else 4)
    lost = Alarm(1, Kind.LOST, "lost", at(3.5 * HOUR), State.OPEN, {"fridge": Trouble("fridge")})
    live.store.alarms.save([lost])
    return live


def report(live, format="csv", glob="*", ranges=()):
    asked = span(HOUR, 5 * HOUR), glob, parse_ranges(ranges), at(9 * HOUR)
    text = render(make_report(live.store, live.settings, *asked), format)
    return (
        {row["source"]: row for row in csv.DictReader(text.splitlines())}
        if format == "csv"
        else text
    )


def figures(row):
    return [float(row[key]) if row[key] else None for key in FIGURES]


def test_figures(live):
    rows = report(live)
    assert figures(rows["fridge"]) == [18, 4, 5, 13, 1200, 0.75, HOUR]
    assert (rows["fridge"]["gaps"], rows["fridge"]["alarms"]) == ("1", "1")
    assert figures(rows["door"]) == [1, 0, 0.25, 1, None, None, 0]
    assert figures(rows[HOSTILE_NAME]) == [0, None, None, None, None, 0, 4 * HOUR]
    assert figures(report(live, glob="d*", ranges=["x=..0"])["door"])[4] == HOUR


def test_pruned_hours_keep_their_figures_and_bound_the_time_out_of_range(live):
    prune(live, before=4 * HOUR)
    row = report(live)["fridge"]
    assert figures(row) == [18, 4, 5, 13, 0, 0.75, HOUR]
    assert row["maybe_out_of_range_seconds"] == "3000"
    assert "have been pruned" in report(live, "html")


def test_names_are_only_text_on_the_page(live):
    page = report(live, "html")
    assert ("<img" in page, "&lt;img" in page, page.count("<svg")) == (False, True, 2)


@pytest.mark.parametrize(
    ("condition", "wanted"),
    [
        ("x > 8", (None, 8, False)),
        ("8 <= x", (None, 8, True)),
        ("x < 2 OR x > 8 OR x > 9", (2, 8, False)),
        ("AVG(x) > 8 WITHIN 1 HOUR", (None, 8, False)),
        ("x > 8 AND y > 1", None),
        ("SUM(x) > 8 WITHIN 1 HOUR", None),
        ("x > 8 FROM 'other'", None),
    ],
)
def test_the_range_that_a_rule_implies(condition, wanted):
    found = implied_range(plain_rules({"r": f"IF {condition} THEN 'out'"}), "fridge", "x")
    assert (found and (found.low, found.high, found.is_high_open)) == wanted


def test_ranges_and_months():
    assert parse_ranges(["X=-25..-15.5"]) == {"x": Range(-25, -15.5)}
    zone = parse_zone("Europe/Berlin")
    for month, wanted in [
        (None, ["2025-12-01T00:00:00+01:00", "2026-01-01T00:00:00+01:00"]),
        ("2025-03", ["2025-03-01T00:00:00+01:00", "2025-04-01T00:00:00+02:00"]),
    ]:
        assert [
            format_time(each, zone) for each in report_span(month, None, None, zone, at(0))
        ] == wanted


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ranges": ["x=8..2"]}, "lower bound first"),
        ({"ranges": ["x=2-8"]}, "is not a range"),
        ({"ranges": ["xx=2..8"]}, "did you mean 'x'"),
        ({"glob": "frige"}, "did you mean 'fridge'"),
    ],
)
def test_mistakes(live, options, message):
    with pytest.raises(UsageError, match=message):
        report(live, **options)
