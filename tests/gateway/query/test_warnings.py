"""Rules that are valid, but would not do what they seem to say."""

import random

import pytest

from bide import run_query
from bide.config import Config
from bide.errors import UsageError
from bide.query.expressions import evaluate
from bide.query.parser import parse
from bide.query.warnings import rule_warnings
from bide.records import Source


def warned(rule, *context):
    text = f"IF {rule} THEN 'r'"
    found = rule_warnings("r", parse(text), *context)
    return [(each.problem, text[each.column - 1 :]) for each in found]


@pytest.mark.parametrize(
    "text",
    [
        "IF t BETWEEN -15 AND -25.5 THEN 'r'",
        "IF t NOT BETWEEN -15 AND -25.5 SUSTAINED 1 HOUR THEN 'r'",
        "SELECT DURATION(t NOT BETWEEN -15 AND -25.5) FROM * [RANGE 1 DAY]",
        "SELECT AVG(t) FROM * [RANGE 1 DAY] WHERE t BETWEEN -15 AND -25.5",
    ],
)
def test_a_range_that_is_written_backwards_gets_its_fix(text):
    (warning,) = rule_warnings("q", parse(text))
    assert warning.problem.endswith("put the lower number first: BETWEEN -25.5 AND -15")
    assert rule_warnings("q", parse(text.replace("-15 AND -25.5", "-25.5 AND -15"))) == []


def test_a_comparison_with_null_points_to_is_null():
    (warning,) = rule_warnings("q", parse("IF t != NULL THEN 'r'"))
    assert warning.problem.endswith("write IS NOT NULL")
    with pytest.raises(UsageError, match="write IS NULL"):
        run_query([{"time": 1767225600, "source": "a", "t": 1}], "IF t = NULL THEN 'r'")


def test_for_in_a_rule_points_to_sustained():
    ((problem, place),) = warned("t > 8 FOR 30 MINUTES")
    assert problem.startswith("FOR ends this rule 30 minutes after it is added")
    assert problem.endswith("write SUSTAINED")
    assert place.startswith("FOR")
    assert rule_warnings("q", parse("SELECT AVG(t) FROM * [RANGE 1 HOUR] FOR 2 HOURS")) == []


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("COUNT(*) < 0 WITHIN 1 HOUR", "no value meets this"),
        ("t > 3 AND STDDEV(t) + 1 < 1 WITHIN 1 HOUR", "no value meets this"),
        ("ABS(t - 4) < 0", "no value meets this"),
        ("t > t", "no value meets this"),
        ("DURATION(t > 8) > 600 WITHIN 10 MINUTES GROUP BY source", "no value meets this"),
        ("COUNT(t) > 5 [LAST 5 READINGS] GROUP BY source", "no value meets this"),
        ("t < 2 AND t > 8 GROUP BY source", "did you mean OR?"),
        ("t < 2 AND t > 8", "no one source can make this rule true"),
        ("t BETWEEN 8 AND 2 GROUP BY source", "never be true"),
        ("NOT (t < 8 OR 2 * t >= 16) GROUP BY source", "never be true"),
        ("MIN(t) > 10 AND AVG(t) < 5 WITHIN 1 HOUR", "never be true"),
        ("AVG(t) IS NULL AND AVG(t) > 1 WITHIN 1 HOUR", "never be true"),
        ("t < 1 WHERE t > 5", "WHERE leaves out"),
        ("a = 1 FOLLOWED BY b = 1 AND b = 0 WITHIN 1 MINUTE GROUP BY source", "never be true"),
        ("t > 8 SUSTAINED 1 HOUR FOR 30 MINUTES", "before SUSTAINED is over"),
    ],
)
def test_a_rule_that_can_never_be_true_gets_a_warning(rule, cause):
    ((problem, _),) = warned(rule)
    assert cause in problem


@pytest.mark.parametrize(
    "rule",
    [
        "COUNT(*) = 0 WITHIN 10 MINUTES",
        "COUNT(t) IS NULL WITHIN 10 MINUTES",
        "t >= 8 AND t <= 8",
        "t = 0.1 AND t * 3 > 0.3",
        "'a'.t < 2 AND 'b'.t > 8",
        "MIN(t) < 2 AND MAX(t) > 8 WITHIN 1 HOUR",
        "MIN(t) > 10 AND TIME_AVG(t, HOLD) < 5 WITHIN 1 HOUR",
        "DURATION(t > 8) > 600 WITHIN 10 MINUTES",
        "t > 8 SUSTAINED 10 MINUTES FOR 2 HOURS",
    ],
)
def test_a_rule_that_can_be_true_gets_none(rule):
    assert warned(rule) == []


def test_no_condition_that_some_value_meets_is_called_impossible():
    dice, impossible = random.Random(0), 0

    def condition(depth):
        if not depth:
            side = dice.choice(["t", "2 - t", "t / -2", "ABS(t)", "ROUND(t)", "t * t"])
            return f"{side} {dice.choice(['<', '<=', '>', '>=', '=', '!='])} {dice.randint(-2, 2)}"
        joined = f" {dice.choice(['AND', 'AND', 'OR'])} ".join(condition(depth - 1) for _ in "ab")
        return f"{dice.choice(['', '', 'NOT '])}({joined})"

    for _ in range(60):
        plan = parse(f"IF {condition(2)} GROUP BY source THEN 'r'")
        if rule_warnings("r", plan):
            impossible += 1
            whole = plan.outputs[0].expression
            assert not any(evaluate(whole, lambda _, n=n: n / 4) for n in range(-24, 25)), plan.text
    assert impossible > 5


def test_a_threshold_beyond_what_the_sensors_can_read_gets_a_warning():
    settings = Config(sensors={"temperature": "ds18b20"}).settings(live=True)
    sources = [Source("a", units={"temperature": "°C", "humidity": "%"})]
    for rule in ("temperature > 130", "MAX(humidity) > 850 WITHIN 1 HOUR"):
        assert "Bide rejects every reading" in warned(rule, settings, sources)[0][0]
    assert warned("temperature > 120 AND humidity > 85", settings, sources) == []


def test_python_warns_too():
    rows = [{"time": "2026-01-05T00:00:00Z", "source": "a", "t": 9}]
    with pytest.warns(UserWarning, match="SUSTAINED"):
        run_query(rows, "IF t > 8 FOR 30 MINUTES THEN 'warm'")
