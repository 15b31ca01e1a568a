import re
from contextlib import suppress

import pytest
from hypothesis import strategies as st

from bide.engine.explain import explain
from bide.query.mistake import QueryError
from bide.query.parser import parse
from bide.settings import Settings
from support.engines import Live, replay, series, values
from support.sizes import generated

HOUR = " FROM * [RANGE 1 HOUR]"


def named(query, rows, **config):
    return {each.name: each.value for each in replay(query, rows, **config)}


def test_arithmetic_aliases_and_names():
    items = "AVG(x) AS mean, MAX(x) - MIN(x), SUM(-x * 2 + 1), AVG(x) / 0 AS none, COUNT(*)"
    assert named(f"SELECT {items}{HOUR}", series([1, 2, 6])) == {
        "mean": 3,
        "max_x_minus_min_x": 5,
        "sum_0_minus_x_times_2_plus_1": -15,
        "none": None,
        "count": 3,
    }


def test_names_that_would_clash_are_spelled_out():
    items = "QUANTILE(x, 0), QUANTILE(x, 0.5), TIME_AVG(x), TIME_AVG(x, HOLD)"
    names = ["quantile_x_0", "quantile_x_0_5", "time_avg_x", "time_avg_x_hold"]
    assert list(named(f"SELECT {items}{HOUR}", series([1]))) == names


def test_durations_are_named_by_their_conditions():
    query = f"SELECT DURATION(x > 8), DURATION(x < 8){HOUR}"
    assert named(query, series([9, 1])) == {"duration_x_over_8": 10, "duration_x_under_8": 3590}


def test_any_case_quoted_fields_comments_and_fields_named_like_keywords():
    rows = [(0, "a", {"co(gt)": 2, "range": 3})]
    query = 'select avg("CO(GT)"), Max(Range) -- why\nfrom a [range 1h];'
    assert named(query, rows) == {"avg_co_gt": 2, "max_range": 3}


def test_a_reading_that_fails_where_is_rejected():
    rows = series([{"x": 1, "y": 1}, {"x": 2, "y": 0}, {"x": 4, "y": None}, {"x": None, "y": 0}])
    (result,) = replay(f"SELECT SUM(x){HOUR} WHERE y > 0 AND NOT x = 9", rows)
    assert (result.value, result.used, result.rejected) == (1, 1, 2)


def test_having_sees_aliases_and_other_aggregates():
    query = "SELECT SUM(x) AS s FROM * [RANGE 20 SECONDS] HAVING s > 2 AND MIN(x) > 0"
    assert values(replay(query, series([1, 1, 0, 9, 2, 2]))) == [4]


def test_globs_and_tags():
    sources = {"lab/1": 1, "lab/2/b": 2, "lab/3": 4, "hall": 8, "[x]": 16}
    rows = [(0, name, value) for name, value in sources.items()]
    assert values(replay("SELECT SUM(x) FROM 'lab/?', '[x]' [RANGE 1 HOUR]", rows)) == [21]
    tags = {"lab/*": {"Room": "lab"}, "lab/3": {"room": "store"}}
    results = replay(f"SELECT SUM(x){HOUR} GROUP BY room", rows, tags=tags)
    assert {each.tags["room"]: each.value for each in results} == {"lab": 3, "store": 4, None: 24}
    assert {each.source for each in results} == {None}


@pytest.mark.parametrize(
    ("query", "line", "column", "words"),
    [
        ("", 1, 1, "expected IF or SELECT"),
        ("SELECT AVG(x) FORM *", 1, 15, "did you mean FROM?"),
        ("SELECT AVG(x)\nFROM *\n  [RANGE 5]", 3, 11, "RANGE 5 MINUTES"),
        ("SELECT AVG(x) FROM * [RANGE 5 MINTES]", 1, 31, "did you mean 'MINUTES'"),
        ("SELECT AVG(x) FROM * [RANGE 0 SECONDS]", 1, 29, "1 millisecond"),
        ("SELECT AVG(x) FROM *", 1, 21, "expected a window"),
        ("SELECT AVG(x) [RANGE 1h]", 1, 25, "expected FROM"),
        ("SELECT AVG(x) FROM 'lab [RANGE 1h]", 1, 20, "not closed"),
        ("SELECT AVRG(x)" + HOUR, 1, 8, "did you mean 'AVG'"),
        ("SELECT x" + HOUR, 1, 8, "AVG(x)"),
        ("SELECT AVG(MAX(x))" + HOUR, 1, 12, "MAX cannot stand in AVG"),
        ("SELECT QUANTILE(x, 90)" + HOUR, 1, 20, "from 0 to 1"),
        ("SELECT AVG(x), AVG(x)" + HOUR, 1, 16, "AS"),
        ("SELECT AVG(x) FROM * [ENOUGH 0 READINGS]", 1, 30, "whole number"),
        ("SELECT AVG(x) FROM * [ENOUGH 2.5 READINGS]", 1, 30, "whole number"),
        ("SELECT AVG(x) FROM * [ENOUGH 1 READINGS AGING 2]", 1, 41, "at most 1"),
        ("SELECT AVG(x) FROM * [ENOUGH 1 READINGS EACH EACH]", 1, 46, "twice"),
        ("SELECT AVG(x) FROM * [SINCE 25:00]", 1, 29, "23:59"),
        (f"SELECT AVG(x){HOUR} WHERE AVG(x) > 1", 1, 43, "HAVING"),
        (f"SELECT AVG(x){HOUR} WHERE x", 1, 43, "expected a condition"),
        (f"SELECT AVG(x){HOUR} USING EMA", 1, 43, "'EMAM'"),
        ("IF AVG(x) > 1 THEN 'a'", 1, 11, "WITHIN"),
        ("IF x > 1 THEN y > 1 THEN 'a'", 1, 17, "WITHIN"),
        ("SELECT AVG(" + "- " * 900 + "x)" + HOUR, 1, 1, "at most"),
    ],
)
def test_a_mistake_is_named_and_placed(query, line, column, words):
    with pytest.raises(QueryError) as caught:
        parse(query)
    assert (caught.value.line, caught.value.column) == (line, column)
    assert f"line {line}, column {column}" in str(caught.value)
    assert words in caught.value.problem


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("SELECT AVG(xx)" + HOUR, "no source has the field 'xx'; did you mean 'x'"),
        ("SELECT AVG(x) FROM 'b*' [RANGE 1h]", "no source matches 'b*'"),
        (f"SELECT AVG(x){HOUR} GROUP BY room", "no source has the tag 'room'"),
    ],
)
def test_a_replay_refuses_what_its_sources_lack(query, words):
    with pytest.raises(QueryError) as caught:
        replay(query, series([1]))
    assert words in caught.value.problem


VALID = [
    "SELECT AVG ( x ) * 2 AS m FROM * [ ENOUGH 2 READINGS EACH AGING 1 ] WHERE x > 0 HAVING m > 0",
    "SELECT QUANTILE ( x , 1 ) FROM 'a' [ RANGE 2 TICKS SLIDE 1 TICKS ] GROUP BY source USING SSM",
    "IF x > 1 AND NOT 2 > 1 THEN x BETWEEN 0 AND 1 WITHIN 1 MINUTE THEN 'a'",
    "IF COUNT ( * ) > 1 OR x = 2 [ LAST 2 READINGS ] REQUIRE ALL THEN 'a'",
]


@generated(60, 400, query=st.sampled_from(VALID), data=st.data())
def test_an_altered_query_runs_or_is_refused(query, data):
    words = query.split()
    start = data.draw(st.integers(0, len(words)))
    others = st.sampled_from([*" ".join(VALID).split(), "1e999", "é", '"', "\0"])
    words[start : start + data.draw(st.integers(0, 4))] = data.draw(st.lists(others, max_size=1))
    with suppress(QueryError):
        assert explain(parse(" ".join(words)), Settings())
        replay(" ".join(words), series([1, 2, None, 0.5]))


def test_explain_names_the_hysteresis():
    def about(query):
        return " ".join(explain(parse(query), Settings()))

    assert re.search("default hysteresis.* 2% .* 10 readings", about("IF t > 30 THEN 'a'"))
    assert "back by more than 0.5." in about("IF t > 30 HYSTERESIS 0.5 THEN 'a'")
    assert "clears" not in about("IF door = 1 THEN 'a'")


def test_explain_gives_a_policy_whole():
    plan = parse(
        "SELECT AVG(t) FROM ANY 1 OF * TYPE 'water' COVERING (1, 2) [RANGE 1 HOUR]"
        " QUALITY accuracy <= 2 WHEN t > 9 ELSE 10"
    )
    assert (
        "The controller keeps awake the cheapest of the sources of type 'water' that cover its"
        " point and meet accuracy <= 2 (or 10, as its conditions say)."
    ) in explain(plan, Settings())


def test_explain_tells_the_place_the_target_the_delay_and_the_messages():
    each = parse("SELECT AVG(x) FROM * [ENOUGH 10 READINGS EACH] GROUP BY source")
    text = " ".join(explain(each, Settings(), every_ms=30_000, beta=0.5))
    for words in ("on the node", "T = 10 ", "about 6 messages an hour"):
        assert words in text
    assert float(re.search(r"delay is about (\S+) minutes", text)[1]) == pytest.approx(10, abs=0.3)
    full_batches = explain(parse("IF x < 1 THEN 'low'"), Settings(), every_ms=1000, beta=1)
    assert "about 3.5 messages an hour" in " ".join(full_batches)
    live = Live("SELECT AVG(x) FROM * [RANGE 1 HOUR]")
    live.send(0, "a", 1)
    live.send(0, "b", 1)
    pooled = parse("SELECT AVG(x) FROM * [ENOUGH 10 READINGS]")
    text = " ".join(explain(pooled, Settings(), list(live.engine.sources.values())))
    assert "T = 20 " in text
    assert "runs on the gateway" in text
    chosen = parse("SELECT AVG(x) FROM ANY 1 OF * [RANGE 1 HOUR]")
    text = " ".join(explain(chosen, Settings(), list(live.engine.sources.values())))
    assert "cannot put these sources to sleep" in text
    assert "awake" not in text
