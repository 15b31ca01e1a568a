"""Every scalar function against an independent reference, and the expressions around them."""

import math
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import strategies as st

from bide.query.functions import FUNCTIONS
from bide.query.mistake import QueryError
from bide.query.parser import parse
from bide.query.result_units import unit_of
from bide.records import Source
from bide.service.outputs.homeassistant.device_classes import classes_of
from support.engines import Live, replay, series, values
from support.sizes import generated

HOUR = " FROM * [RANGE 1 HOUR]"

# A missing value is NaN here, and so is a result outside the domain.
REFERENCES = {
    "ABS(x)": lambda x, y: np.abs(x),
    "ROUND(x)": lambda x, y: np.sign(x) * np.floor(np.abs(x) + 0.5),
    "ROUND(x, 1)": lambda x, y: np.sign(x) * np.floor(np.abs(x) * 10 + 0.5) / 10,
    "FLOOR(x)": lambda x, y: np.floor(x),
    "CEIL(x)": lambda x, y: np.ceil(x),
    "SQRT(x)": lambda x, y: np.sqrt(x),
    "EXP(x)": lambda x, y: np.exp(x),
    "LN(x)": lambda x, y: np.log(x),
    "LOG10(x)": lambda x, y: np.log10(x),
    "POWER(x, y)": lambda x, y: np.power(x, y) + 0 * (x + y),
    "LEAST(x, y, 3)": lambda x, y: np.minimum(np.minimum(x, y), 3),
    "GREATEST(x, y)": np.maximum,
    "COALESCE(x, y)": lambda x, y: np.where(np.isnan(x), y, x),
    "DISTANCE(x, y, 1, 2)": lambda x, y: np.hypot(x - 1, y - 2),
    "CASE WHEN x > 1 THEN x WHEN y > 1 THEN y END": lambda x, y: np.select(
        [x > 1, y > 1], [x, y], np.nan
    ),
}
# By Tetens' formula, as in FAO Irrigation and Drainage Paper 56. Bide uses another fit.
SATURATION_KPA = {t: 0.6108 * math.exp(17.27 * t / (t + 237.3)) for t in (1, 10, 20, 30, 40)}
QUARTERS = st.none() | st.integers(-40, 40).map(lambda quarters: quarters / 4)


def one(expression, **fields):
    (result,) = replay(f"SELECT LAST({expression}){HOUR}", [(0, "a", fields)])
    return result.value


def test_every_function_has_a_reference():
    tested = {each.partition("(")[0] for each in REFERENCES} | {"DEW_POINT", "VPD"}
    assert set(FUNCTIONS) <= tested


@generated(4, 60, pairs=st.lists(st.tuples(QUARTERS, QUARTERS), min_size=25, max_size=25))
def test_functions_agree_with_numpy_inside_and_outside_operators(pairs):
    pairs = [(1, 1), *pairs, (1, 1)]
    rows = series([{"x": x, "y": y} for x, y in pairs])
    xs, ys = np.array(pairs, dtype=float).T
    for outside in (False, True):
        items = [
            each.replace("x", "MAX(x)").replace("y", "MAX(y)") if outside else f"MAX({each})"
            for each in REFERENCES
        ]
        named = ", ".join(f"{item} AS '{key}'" for item, key in zip(items, REFERENCES, strict=True))
        results = replay(f"SELECT {named} FROM * [RANGE 1 TICK]", rows)
        for key, reference in REFERENCES.items():
            with np.errstate(all="ignore"):
                right = [each if np.isfinite(each) else None for each in reference(xs, ys)]
            assert values(each for each in results if each.name == key) == pytest.approx(right), key


@pytest.mark.parametrize("celsius", SATURATION_KPA)
def test_dew_point_and_vpd_agree_with_tetens(celsius):
    deficit = SATURATION_KPA[celsius] * 0.4
    assert one("VPD(t, rh)", t=celsius, rh=60) == pytest.approx(deficit, rel=0.005)
    # Air at 40 °C that holds as much vapour as saturates air at this temperature.
    humidity = 100 * SATURATION_KPA[celsius] / SATURATION_KPA[40]
    assert one("DEW_POINT(t, rh)", t=40, rh=humidity) == pytest.approx(celsius, abs=0.1)


@pytest.mark.parametrize(
    ("expression", "x", "right"),
    [
        ("ROUND(x, 2)", 2.675, 2.68),
        ("ROUND(x, -2)", 1250, 1300),
        ("ROUND(x, 400)", 1.5, 1.5),
        ("ROUND(x, 0.5)", 1, None),
        ("ROUND(1, x)", 1e99, None),
        ("EXP(x)", 700, None),
        ("DEW_POINT(20, x)", 0, None),
        ("DEW_POINT(20, x)", 102, pytest.approx(20)),
        ("VPD(20, x)", 150, None),
        ("VPD(x, 50)", -250, None),
    ],
)
def test_the_edges_of_the_domain(expression, x, right):
    assert one(expression, x=x) == right


def test_rounding_gives_no_negative_zero():
    assert math.copysign(1, one("ROUND(x)", x=-0.2)) == 1


@pytest.mark.parametrize(
    "condition",
    [
        "x IS NULL",
        "x + y IS NOT NULL",
        "NOT x IS NULL AND y > 0",
        "(x > y) IS NULL",
        "x NOT BETWEEN 1 AND y",
        "COALESCE(x, y, 9) > 1",
        "CASE WHEN x > y THEN x ELSE y END > 1",
        "CASE WHEN x IS NULL THEN 2 WHEN y > 1 THEN 3 END IS NULL",
    ],
)
def test_nulls_behave_as_in_sqlite(condition):
    grid = [(x, y) for x in (None, 0, 2) for y in (None, 0, 2)]
    table = [(2**n, x, y) for n, (x, y) in enumerate(grid)]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE t (bit, x, y)")
        database.executemany("INSERT INTO t VALUES (?, ?, ?)", table)
        right = database.execute(f"SELECT SUM(bit) FROM t WHERE {condition}").fetchone()
    rows = series([{"bit": bit, "x": x, "y": y} for bit, x, y in table])
    assert values(replay(f"SELECT SUM(bit){HOUR} WHERE {condition}", rows)) == list(right)


def test_coalesce_joins_sources_that_name_a_field_differently():
    rows = [(0, "a", {"temp": 10}), (0, "b", {"t": 20}), (0, "c", {"other": 1})]
    (result,) = replay(f"SELECT AVG(COALESCE(temp, t, 0)){HOUR}", rows)
    assert (result.value, result.used) == (15, 2)


@pytest.mark.parametrize("subject", ["AVG(level)", "level"])
def test_a_rule_can_say_that_a_value_is_missing(subject):
    live = Live(f"IF {subject} IS NULL WITHIN 1 MINUTE THEN 'no level'")
    live.send(0, "a", {"level": 1})
    live.wait_until(130)
    assert values(live.stored()) == [False, True]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("IF x IS NULL THEN 'a'", "add one, such as WITHIN"),
        ("IF x > 1 THEN y IS NULL WITHIN 1 HOUR THEN 'a'", "cannot test for null"),
        ("IF x > 1 THEN y > 1 WITHIN 1 HOUR SUSTAINED 1 MINUTE THEN 'a'", "in a pattern"),
        (f"SELECT AVG(x){HOUR} SUSTAINED 1 MINUTE", "belongs in a rule"),
        (f"SELECT SUM(CASE WHEN x THEN 1 END){HOUR}", "expected a condition"),
        (f"SELECT DURATION(x){HOUR}", "expected a condition"),
    ],
)
def test_what_has_no_meaning_is_refused(query, words):
    with pytest.raises(QueryError, match=words):
        parse(query)


@pytest.mark.parametrize("word", ["case", "when", "end", "is", "null", "sustained", "month", "abs"])
def test_a_keyword_can_name_a_field_an_alias_a_source_and_a_tag(word):
    item = f"SUM(CASE WHEN {word} IS NOT NULL THEN {word} ELSE {word} END) AS {word}"
    query = f"SELECT {item} FROM {word} [RANGE 1 HOUR] GROUP BY {word} HAVING {word} > 1"
    assert values(replay(query, [(0, word, {word: 2})], tags={"*": {word: "a"}})) == [2]


@pytest.mark.parametrize(
    ("expression", "unit", "device_class"),
    [
        ("ROUND(AVG(t), 1)", "°C", "temperature"),
        ("ROUND(AVG(humidity))", "%", "humidity"),
        ("COALESCE(AVG(t), 0)", "°C", "temperature"),
        ("MIN(DEW_POINT(t, humidity))", "°C", "temperature"),
        ("VPD(AVG(t), AVG(humidity))", "kPa", "pressure"),
        ("AVG(CASE WHEN power > 0 THEN t END)", "°C", "temperature"),
        # Home Assistant would turn a difference of 1 °C into 33.8 °F.
        ("AVG(GREATEST(t - 10, 0))", "°C", None),
        ("ROUND(STDDEV(t))", "°C", None),
        ("AVG(t - DEW_POINT(t, humidity))", "°C", None),
        ("LEAST(AVG(t), AVG(power))", "", None),
        ("SQRT(AVG(t))", "", None),
        ("MAX(t, HOLD)", "°C", "temperature"),
        ("DURATION(t > 8)", "s", "duration"),
        ("INTEGRAL(power, HOLD)", "Wh", "energy"),
        ("INTEGRAL(rain_rate)", "mm", None),
        ("INTEGRAL(GREATEST(t - 10, 0))", "°C·h", None),
        ("RATE(energy)", "kW", "power"),
        ("RATE(t)", "°C/h", None),
    ],
)
def test_units_reach_home_assistant(expression, unit, device_class):
    units = {"t": "°C", "humidity": "%", "power": "W", "energy": "kWh", "rain_rate": "mm/h"}
    plan = parse(f"SELECT {expression}{HOUR}")
    (output,) = plan.outputs
    assert unit_of(plan, output, [Source("a", units=units)]) == unit
    assert classes_of(output.expression, unit).get("device_class") == device_class
