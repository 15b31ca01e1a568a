"""A mistake gets its likely fix."""

import re

import pytest

from bide.query.mistake import QueryError
from bide.query.parser import parse

HOUR, AVERAGE = " FROM * [RANGE 1 HOUR]", "SELECT AVG(x) FROM *"


def problem_in(query):
    with pytest.raises(QueryError) as caught:
        parse(query)
    return caught.value.problem


@pytest.mark.parametrize(
    ("query", "fix"),
    [
        ("IF t > 30 THEN hot", "quotes: THEN 'hot'"),
        ("IF t > 30 THEN hot GROUP BY source", "quotes: THEN 'hot'"),
        ("IF t > 30 THEN too hot;", "quotes: THEN 'too hot'"),
        ("IF t > 30 WITHIN 5 MINUTES THEN too hot", "quotes: THEN 'too hot'"),
        ('IF t > 30 THEN "too hot"', "quotes: THEN 'too hot'"),
        ("IF t > 30 THEN \u2018hot\u2019", "curly; write 'hot'"),
        ("IF t > 30", "a rule ends with its name"),
        ("IF t > 30 'hot'", "THEN is missing before 'hot'"),
        ("WHEN t > 30 THEN 'a'", "a rule starts with IF"),
        ("IF t > 30°C THEN 'a'", "leave out the unit, and write 30;"),
        ("IF t > -5 C THEN 'a'", "leave out the unit, and write -5;"),
        ("IF t > 30F THEN 'a'", "leave out the unit"),
        ("IF h BETWEEN 40% AND 60% THEN 'a'", "leave out the unit, and write 40;"),
        ("IF wind > 8 m/s THEN 'a'", "leave out the unit"),
        ("IF t > 30,5 THEN 'a'", "30.5"),
        ("IF t => 30 THEN 'a'", "write >="),
        ("IF t < \u22125 THEN 'a'", "a plain -"),
        ("IF t > 1 && h > 2 THEN 'a'", "write AND"),
        ("IF t > 1 h > 2 THEN 'a'", "AND or OR is missing before 'h'"),
        ("IF t 30 THEN 'a'", "a comparison such as > is missing"),
        ("IF t > THEN 'a'", "a value is missing after >"),
        ("IF 10 < t < 20 THEN 'a'", "t BETWEEN 10 AND 20"),
        ("IF t > 10 AND < 20 THEN 'a'", "AND t < 20"),
        ("IF door = 'open' THEN 'a'", "fields are numbers"),
        ("IF roof.wind > 3 THEN 'a'", "'roof'.wind"),
        ("IF wind speed > 3 THEN 'a'", "wind_speed"),
        ("IF t > 30 WITHIN 10 THEN 'a'", "WITHIN 10 MINUTES"),
        ("IF t > 30 WITHN 10 MINUTES THEN 'a'", "did you mean WITHIN?"),
        ("IF (t > 30 THEN 'a'", "a closing ) is missing before 'THEN'"),
        ("IF t > 30) THEN 'a'", "unexpected ')'; remove it"),
        ("IF t ^ 2 > 30 THEN 'a'", "POWER"),
        (f"{AVERAGE} [RANGE 10]", "RANGE 10 MINUTES"),
        (f"{AVERAGE} [RANGE 10 SLIDE 1 MINUTE]", "RANGE 10 MINUTES"),
        (f"{AVERAGE} [RANGE HOUR]", "RANGE 1 HOUR"),
        (f"{AVERAGE} [RANGE 10 READINGS]", "[LAST 10 READINGS]"),
        (f"{AVERAGE} [LAST 10 MINUTES]", "RANGE 10 MINUTES"),
        (f"{AVERAGE} [ENOUGH 10]", "ENOUGH 10 READINGS"),
        (f"{AVERAGE} [10 MINUTES]", "[RANGE 10 MINUTES]"),
        (f"{AVERAGE} RANGE 1 HOUR", "[RANGE 1 HOUR]"),
        (f"{AVERAGE} GROUP BY time(5m)", "[RANGE 5m]"),
        (f"{AVERAGE} [RANGE 1 HOUR] SLIDE 5 MINUTES", "inside the window's brackets"),
        (f"{AVERAGE} [RANGE 1 HOUR", "a closing ] is missing"),
        (f"{AVERAGE} [SINCE midnight]", "SINCE 06:00"),
        ("SELECT AVG(x) FROM lab/* [RANGE 1 HOUR]", "'lab/*'"),
        (f"SELECT source, AVG(x){HOUR}", "remove source here, and add GROUP BY source"),
        (f"SELECT room, AVG(x){HOUR} GROUP BY room", "each result already names its room"),
        (f"SELECT *{HOUR}", "SELECT LAST(temperature)"),
        (f"SELECT AVG(x),{HOUR}", "remove the comma"),
        (f"SELECT AVG x{HOUR}", "AVG(x)"),
        (f"SELECT AVG(x) mean{HOUR}", "put AS before 'mean'"),
        (f"SELECT AVG(x) MAX(x){HOUR}", "a comma is missing before 'MAX'"),
        (f"SELECT MAX(x, y){HOUR}", "use GREATEST"),
        (f"SELECT MEAN(x){HOUR}", "did you mean 'AVG'?"),
        (f"SELECT SIN(AVG(x)){HOUR}", "if it is your own"),
        (f"SELECT SUM(CASE WHEN x > 1 THEN 1){HOUR}", "CASE needs an END"),
        (f"SELECT AVG(x){HOUR} GROUP source", "BY is missing"),
        (f"SELECT AVG(x){HOUR} WHERE source = 'lab'", "FROM 'lab'"),
        (f"SELECT AVG(x){HOUR} ORDER BY time", "there is no ORDER BY"),
    ],
)
def test_a_common_mistake_gets_its_fix(query, fix):
    assert fix in problem_in(query)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT AVG ( x ) AS m FROM * [ ENOUGH 2 READINGS EACH ] WHERE x > 0 GROUP BY source",
        "IF x > 1 AND y BETWEEN 0 AND 1 WITHIN 1 MINUTE THEN 'a'",
    ],
)
def test_no_stray_word_gets_a_list_of_tokens(query):
    words = query.split()
    for at in range(len(words) + 1):
        problem = problem_in(" ".join([*words[:at], "zzz ?", *words[at:]]))
        assert len(problem) < 100
        assert not re.search(r"\S+, \S+, \S+", problem), problem
