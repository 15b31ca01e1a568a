"""Queries give what they gave in release 3a4ba2c.

The readings in fixtures/queries are made up. results.json holds what that release's `run_query`
gave for them, and is never made again. It leaves out what was not right or not final there:
margins of fewer than five readings or above 1.5, and all of a windowed rule but its verdicts.
"""

import pytest

from bide import run_query
from release.recordings import FIXTURES, as_json, assert_match, load
from support.processes import bide, json_lines

FOLDER = FIXTURES / "queries"
READINGS, CONFIG = FOLDER / "readings.csv", FOLDER / "bide.toml"
CASES = load("queries/results.json")
WINDOWED_RULES = [name for name in CASES if name.startswith("windowed_rule")]
# Each is a column of words.csv, whose four values count up from 100 times its position.
WORDS = (FOLDER / "words.csv").read_text().splitlines()[0].split(",")[2:]


def answer(query):
    return as_json(run_query(READINGS, query, every="1m", config=CONFIG))


@pytest.mark.parametrize("name", [name for name in CASES if name not in WINDOWED_RULES])
def test_a_query_gives_its_released_results(name):
    assert_match(answer(CASES[name]["query"]), CASES[name]["results"])


@pytest.mark.parametrize("name", WINDOWED_RULES)
def test_a_windowed_rule_ends_each_window_with_its_released_verdict(name):
    def verdicts(results):
        return {(each["name"], each["source"], each["start"]): each["value"] for each in results}

    assert verdicts(answer(CASES[name]["query"])) == verdicts(CASES[name]["results"])


@pytest.mark.parametrize("name", ["group_by_tag", "enough_each", "pattern"])
def test_bide_replay_prints_the_released_results(name):
    options = "--every", "1m", "--config", CONFIG, "--format", "jsonl"
    done = bide("replay", READINGS, "--query", CASES[name]["query"], *options)
    assert done.returncode == 0, done.stderr
    assert_match(json_lines(done.stdout), CASES[name]["results"])


@pytest.mark.parametrize("word", WORDS)
def test_a_word_that_was_free_can_still_name_a_field_or_an_alias(word):
    low, hour = 100 * WORDS.index(word), "FROM * [RANGE 1 HOUR]"
    queries = {
        "field": f"SELECT MAX({word}), SUM({word} - {low}) AS rise {hour}",
        "qualified": f"SELECT MIN('a'.{word}) AS least_value {hour}",
        "alias": f"SELECT COUNT(*) AS {word} {hour} HAVING {word} > 3",
        "where": f"SELECT COUNT(*) AS n {hour} WHERE {word} > {low} AND {low + 3} > {word}",
        "rule": f"IF {word} > {low + 1} THEN 'high'",
        "rule_on_the_right": f"IF {low + 1} < {word} THEN 'high'",
    }
    found = {name: [] for name in queries}
    for each in run_query(FOLDER / "words.csv", queries):
        found[each.query].append((each.name, each.value))
    assert found == {
        "field": [(f"max_{word}", low + 3), ("rise", 6)],
        "qualified": [("least_value", low)],
        "alias": [(word, 4)],
        "where": [("n", 2)],
        "rule": [("high", False), ("high", True)],
        "rule_on_the_right": [("high", False), ("high", True)],
    }
