"""[calibration], for every kind of source."""

import random

import pytest

from bide.config import load_config
from bide.core.calibration import Calibration
from bide.errors import UsageError
from support.engines import Live, replay, series, values

AGGREGATES = "MIN(x), MAX(x), AVG(x), SUM(x), STDDEV(x), TIME_AVG(x), TIME_AVG(x, HOLD)"


def corrected(source="*", field="x", **line):
    return {"calibration": {source: {field: Calibration(**line)}}}


def test_a_device_is_corrected_only_in_the_field_and_source_that_are_named():
    live = Live("SELECT MIN(x), MIN(y) FROM * [LAST 1 READINGS] GROUP BY source",
                **corrected("be*", "X", offset=-0.3))  # fmt: skip
    live.send(0, "bench", {"x": 21.1, "y": 21.1})
    live.send(0, "shelf", {"x": 21.1, "y": 21.1})
    assert values(live.stored()) == [20.8, 21.1, 21.1, 21.1]


def test_a_replay_is_corrected():
    query = "SELECT SUM(x) FROM * [RANGE 1 MINUTE]"
    assert values(replay(query, series([1, 2, 3]), **corrected(scale=10, offset=1))) == [63]


@pytest.mark.parametrize("scale", [2.5, -0.5])
@pytest.mark.parametrize("window", ["ENOUGH 10 READINGS EACH", "RANGE 2 MINUTES"])
def test_a_node_gives_what_a_true_sensor_would(scale, window):
    query = f"SELECT {AGGREGATES} FROM * [{window}] GROUP BY source"
    skewed, true = Live(query, **corrected(scale=scale, offset=7)), Live(query)
    draw = random.Random(1)
    for live in (skewed, true):
        live.add_node("n")
    for tick in range(60):
        raw = None if draw.random() < 0.2 else draw.randrange(-50, 200) / 5
        skewed.tick(tick * 10, "n", raw)
        true.tick(tick * 10, "n", None if raw is None else raw * scale + 7)
    assert skewed.engine.sources["n"].node.summarises == window.startswith("ENOUGH")
    assert len(true.results) >= 21
    assert values(skewed.results) == pytest.approx(values(true.results))
    margins = [[each.margin or 0 for each in live.results] for live in (skewed, true)]
    assert margins[0] == pytest.approx(margins[1], rel=0.01)


def test_a_rule_on_a_calibrated_node_calls_at_the_reading_that_crosses():
    live = Live("IF x < 1 THEN 'frost'", **corrected(offset=-0.3))
    live.add_node("n")
    for tick in range(12):
        live.tick(tick * 10, "n", 5)
    live.tick(120, "n", 1.2)
    assert values(live.results) == [False, True]


def test_a_preset_judges_the_raw_value_and_nature_the_corrected_one():
    config = corrected(field="temperature", offset=-0.5) | {"sensors": {"temperature": "ds18b20"}}
    live = Live(**config)
    live.send(0, "probe", {"temperature": 20})
    live.send(10, "probe", {"temperature": 85})
    assert live.engine.sources["probe"].latest == {"temperature": 19.5}
    assert [each.rejected_values for each in live.store.all_samples()] == [{}, {"temperature": 85}]

    live = Live(**corrected(field="temperature", scale=0.01))
    live.send(0, "hundredths", {"temperature": 0})
    live.engine.sources["hundredths"].units["temperature"] = "°C"
    live.send(10, "hundredths", {"temperature": -1850})
    live.send(20, "hundredths", {"temperature": -30000})
    assert live.engine.sources["hundredths"].latest == {"temperature": -18.5}


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ("{ scale = 0 }", "calibration.bench.t: scale cannot be 0"),
        ("{ offset = nan }", "calibration.bench.t: offset must be a number"),
        ("{ ofset = 1 }", "did you mean 'offset'"),
        ("-0.3", "calibration.bench.t: expected a table"),
    ],
)
def test_a_mistake_is_named(tmp_path, entry, complaint):
    path = tmp_path / "bide.toml"
    path.write_text(f"[calibration.bench]\nt = {entry}\n")
    with pytest.raises(UsageError, match=complaint):
        load_config(path)
