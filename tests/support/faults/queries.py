"""Draws queries from the whole language. To cover a new construct, add it to one of these lists.

In a template, `{name}` is drawn from the list of that name. Every source has the field x, from 1
to 100,000. Some devices also have t, a temperature, and door, which is 0 or 1.
"""

import re
from contextlib import suppress

from bide.query.mistake import QueryError
from bide.query.parser import parse

GRAMMAR = {
    "query": [
        "SELECT {outputs} FROM {sources} {window} {where} {grouping} {having}",
        "SELECT {outputs} FROM {sources} {window} {grouping} {require}",
        "SELECT AVG({field}) FROM {sources} [ENOUGH 4 READINGS] GROUP BY source USING {baseline}",
        "IF {windowed_condition} {sustained} FROM {sources} {grouping} THEN 'high'",
        "IF {condition} {hysteresis} {sustained} FROM {sources} {validity} {grouping} THEN 'high'",
        "IF {condition} FOLLOWED BY {condition} WITHIN {length} {grouping} THEN 'then'",
        "SELECT {outputs} FROM {choice} {window} {policy}",
        "SELECT TIME_AVG(x) FROM {choice} [RANGE {length}] QUALITY error <= 20000",
        "IF {condition} FROM {choice} {policy} THEN 'high'",
    ],
    "outputs": ["{aggregate}", "{aggregate} AS a, {aggregate} AS b", "{aggregate} - {aggregate}"],
    "aggregate": [
        *(f"{each}({{field}})" for each in ("SUM", "AVG", "MIN", "MAX", "STDDEV", "MEDIAN")),
        *(f"{each}({{field}})" for each in ("FIRST", "LAST", "TIME_AVG", "CIRCULAR_AVG")),
        "COUNT(*)",
        "COUNT({field})",
        "AVG(x / 2 + 1)",
        "MAX(CASE WHEN t IS NULL THEN 0 ELSE ABS(t - 20) END)",
        "QUANTILE({field}, 0.9)",
        "TIME_AVG({field}, HOLD)",
        "MIN({field}, HOLD)",
        "INTEGRAL({field})",
        "INTEGRAL({field}, HOLD)",
        "DURATION(x > 50000)",
        "RATE({field})",
        "INCREASE({field})",
        "INCREASE(x, WRAP 100001)",
    ],
    "field": ["x", "x", "t"],
    "sources": ["*", "*", "'room/*', 'visitor/*'", "'room/*'"],
    "window": [
        "[RANGE {length}]",
        "[RANGE 1 MONTH]",
        "[RANGE 4 MINUTES SLIDE {slide}]",
        "[SINCE {landmark} SLIDE {slide}]",
        "[ENOUGH 5 READINGS {each} {stopping} {deadline}]",
        "[ENOUGH 5 READINGS {each} {stopping} {deadline}]",
        "[LAST 6 READINGS SLIDE {readings}]",
    ],
    "landmark": ["23:55", "00:00", "00:03"],
    "length": ["1 MINUTE", "3 MINUTES", "9 TICKS"],
    "slide": ["1 MINUTE", "2 MINUTES", "90 SECONDS"],
    "readings": ["2 READINGS", "4 READINGS", "6 READINGS"],
    "each": ["", "EACH"],
    "stopping": ["", "", "AGING 0.9", "COST 0.5", "MEMORY ALL", "MEMORY 8 TICKS", "MODEL POISSON"],
    "deadline": ["", "WITHIN 2 MINUTES"],
    "where": ["", "WHERE x > 20000"],
    "grouping": ["", "GROUP BY source", "GROUP BY floor"],
    "having": ["", "", "HAVING COUNT(*) > 3"],
    "require": ["", "REQUIRE ALL"],
    "baseline": ["SWM", "IMM", "SSM", "ANESM", "EMAM", "CHANGE 20000"],
    "condition": [
        "x > 70000",
        "ABS(x / 2 - 25000) > 15000",
        "t > 20",
        "t BETWEEN 19 AND 21",
        "door = 1 AND t < 21",
        "door = 1 OR x < 10000",
        "'room/a'.t > 'room/b'.t",
    ],
    "windowed_condition": [
        "AVG(t) > 20 WITHIN {length}",
        "{aggregate} > 50000 {window}",
        "MIN(x) < 9000 OR MAX(x) + 1 > 95000 {window}",
        "COUNT(*) = 0 WITHIN {length}",
        "COUNT(door) >= 2 AND MAX(t) - MIN(t) > 1 {window}",
    ],
    "sustained": ["", "", "SUSTAINED {length}"],
    "hysteresis": ["", "HYSTERESIS 1"],
    "validity": ["", "WITHIN {length}"],
    "choice": ["ANY 1 OF {sources}", "ANY 2 OF {sources}", "ANY 1 OF * GROUP BY floor"],
    "policy": [
        "",
        "QUALITY loss <= 20%",
        "QUALITY age <= 30 SECONDS PRIORITY 2",
        "QUALITY accuracy <= 1 WHEN 'room/a'.t > 20 ELSE 3",
        "QUALITY loss <= 5% DURING 00:03 TO 00:06 ELSE 50%",
        "COVERING (t, 0)",
        "MONITOR SEQUENTIAL",
        "FOR 6 MINUTES",
    ],
}


def draw(chance, used=None):
    """A query that the language allows. `used` gets the choices that it was made from."""
    while True:
        choices = []
        text = " ".join(_expand("{query}", chance, choices).split())
        with suppress(QueryError):
            parse(text)
            if used is not None:
                used.update(choices)
            return text


def _expand(template, chance, choices):
    def choose(placeholder):
        choices.append((placeholder[1], chance.choice(GRAMMAR[placeholder[1]])))
        return _expand(choices[-1][1], chance, choices)

    return re.sub(r"\{(\w+)\}", choose, template)
