"""Chosen sources that say nothing: nodes that miss their command, and dormant devices."""

import pytest

from bide.config.loader import WindowsConfig
from support.engines import bounds, values
from support.fleets import Fleet

ANY = "SELECT AVG(x) FROM ANY 1 OF * [RANGE 1 MINUTE]"


@pytest.mark.parametrize(("is_asleep", "policy"), [(True, ""), (False, " QUALITY accuracy <= 1")])
def test_a_node_that_has_not_heard_its_command_gives_way_to_any_spare(is_asleep, policy):
    fleet = Fleet("SELECT AVG(x) FROM 'hourly' [RANGE 1 HOUR]")
    fleet.node("hourly", 1, accuracy=2)
    fleet.node("spare", 2, accuracy=2)
    (fleet.sleepers if is_asleep else fleet.unreachable).add("hourly")
    fleet.run_until(600)
    fleet.set_query("any", ANY + policy)
    fleet.run_until(700)
    assert fleet.serving("any") == ["hourly"]
    fleet.restart()
    fleet.run_until(1200)
    assert fleet.serving("any") == ["spare"]
    last = fleet.answers("any")[-1]
    assert (bounds(last), last.value) == ((1140, 1200), 2)


@pytest.mark.parametrize(
    "policy", ["ANY 1 OF * [RANGE 1 MINUTE] GROUP BY room", "* [RANGE 1 MINUTE] GROUP BY room"]
)
def test_a_slot_gives_no_null_results_while_its_source_is_dormant(policy):
    query = f"SELECT AVG(x) FROM {policy} QUALITY loss <= 50%"
    fleet = Fleet(query, windows=WindowsConfig(dormant_after="2m"))
    for name in "ab":
        fleet.device(name, tags={"room": name})
    fleet.run_until(60)
    fleet.kill("a")
    fleet.run_until(600)
    fleet.restart()
    fleet.device("a", 2)
    fleet.run_until(670)
    found = [(bounds(each)[0], each.value) for each in fleet.answers() if each.group == "room=a"]
    assert found == [(0, 1), (60, None), (120, None), (180, None), (600, 2)]


def test_a_rule_with_a_policy_is_decided_without_a_dormant_source():
    fleet = Fleet("IF x > 5 FROM ANY 2 OF * THEN 'q'", windows=WindowsConfig(dormant_after="2m"))
    fleet.device("a", 9)
    fleet.device("b", 1)
    fleet.run_until(60)
    fleet.kill("a")
    fleet.run_until(600)
    assert values(fleet.answers()) == [True, None, False]
