import pytest

from bide.events import Pin
from support.engines import at, values
from support.fleets import Fleet

ANY = "SELECT AVG(x) FROM ANY 1 OF * [RANGE 1 MINUTE]"
TRACK = "SELECT LAST(x) FROM ANY 1 OF * [RANGE 10 SECONDS] COVERING (x, y)"


def locator(fleet, name, walk, x, reach, energy):
    def read(seconds):
        return (walk(seconds), 0) if abs(walk(seconds) - x) <= reach else None

    fleet.node(name, read, "xy", x=x, y=0, range=reach, accuracy=1, energy=energy)


@pytest.mark.parametrize(("strategy", "lost"), [("bide", 0), ("aqua", 1), ("ode", 1)])
def test_a_target_walks_out_of_a_range_which_its_source_cannot_report(strategy, lost):
    fleet = Fleet(control={"strategy": strategy})
    for name, x, energy in [("west", 0, 1), ("east", 150, 2)]:
        locator(fleet, name, lambda seconds: seconds / 2, x, 100 + (name == "west"), energy)
    fleet.set_query("q1", TRACK)
    fleet.run_until(400)
    assert (fleet.serving(), values(fleet.answers()).count(None)) == (["east"], lost)
    assert fleet.engine.sources["west"].health["x"].loss == 0


@pytest.mark.parametrize("strategy", ["bide", "aqua"])
def test_a_target_that_vanishes_is_found_again_elsewhere(strategy):
    fleet = Fleet(control={"strategy": strategy})
    walk = lambda seconds: seconds / 100 + (0 if seconds < 200 else 999 if seconds < 800 else 300)  # noqa: E731
    for name, x, energy in [("west", 0, 1), ("east", 300, 2)]:
        locator(fleet, name, walk, x, 10, energy)
    fleet.set_query("q1", TRACK)
    fleet.run_until(790)
    assert fleet.view().state == "unmet"
    fleet.signals["east"] = lambda _: (301, 0)
    fleet.run_until(1500)
    assert (fleet.serving(), fleet.answers()[-1].value) == (["east"], 301)


def test_a_backup_that_misses_too_is_passed_over():
    fleet = Fleet(control={"silence": "10s"})
    fleet.node("a", lambda seconds: None if seconds >= 300 and seconds % 30 == 0 else 1, energy=1)
    fleet.node("b", lambda _: None, energy=2)
    fleet.node("c", energy=3)
    fleet.set_query("q1", ANY + " QUALITY loss <= 10%")
    fleet.run_until(900)
    assert [each.source for each in fleet.decisions("handover")] == ["c"]


def test_a_backup_stands_by_again_when_the_suspect_recovers():
    fleet = Fleet(ANY + " QUALITY loss <= 10%")
    fleet.node("a", lambda seconds: None if 300 <= seconds < 330 else 1, energy=1)
    fleet.node("b", 2, energy=2)
    fleet.run_until(340)
    assert fleet.engine.sources["b"].node.duty == "awake"
    fleet.run_until(900)
    assert (fleet.engine.sources["b"].node.duty, set(values(fleet.answers()))) == ("standby", {1})


@pytest.mark.parametrize(("value", "serves"), [(1, "cheap"), (None, "dear")])
def test_a_sound_source_is_given_up_only_for_one_that_has_been_tried(value, serves):
    fleet = Fleet(ANY + " QUALITY loss <= 10%")
    fleet.node("dear", energy=9)
    fleet.run_until(120)
    fleet.node("cheap", lambda _: value, energy=1)
    fleet.run_until(610)
    assert (fleet.serving(), {each.used for each in fleet.answers()}) == ([serves], {6})
    assert all(each.time_ms >= at(210) for each in fleet.decisions("handover"))


def test_many_queries_on_one_source_still_move_to_a_far_cheaper_one():
    fleet = Fleet(*[ANY] * 20)
    fleet.node("dear", energy=3)
    fleet.run_until(60)
    fleet.node("cheap", energy=1)
    fleet.run_until(90)
    assert fleet.serving("q20") == ["cheap"]


def test_where_all_serve_a_lossy_or_absent_source_keeps_its_slot():
    fleet = Fleet("SELECT SUM(x) FROM * [RANGE 1 MINUTE] GROUP BY source QUALITY age <= 1 HOUR")
    fleet.node("lossy", lambda seconds: None if 60 <= seconds < 600 else 1)
    fleet.node("away")
    fleet.node("sound")
    fleet.run_until(120)
    fleet.unreachable.add("away")
    fleet.run_until(400)
    fleet.unreachable.clear()
    fleet.run_until(730)
    sums = lambda name: values(each for each in fleet.answers() if each.source == name)  # noqa: E731
    assert (sums("away"), sums("lossy")) == ([6] * 12, [6, *[None] * 9, 6, 6])


def test_a_node_out_of_every_querys_range_stands_by_unprobed_until_it_moves():
    fleet = Fleet(ANY + " COVERING (0, 0)", ANY + " COVERING (5, 0)")
    fleet.node("far", x=100, y=0, range=10)
    fleet.run_until(1300)
    assert fleet.view().groups[0].shortfall == "no source covers (0, 0)"
    for name in ("q1", "q2"):
        assert (fleet.engine.sources["far"].node.duty, fleet.taken["far"]) == ("standby", 0)
        fleet.set_query(name, None)
    assert fleet.engine.sources["far"].node.duty == "awake"
    fleet.set_query("q1", ANY + " COVERING (0, 0)")
    fleet.step(Pin("far", True))
    assert fleet.engine.sources["far"].node.duty == "awake"
    fleet.node("far", boot=2, x=1, y=0, range=10)
    assert fleet.serving() == ["far"]


def test_a_second_query_does_not_blind_the_papers_monitor():
    fleet = Fleet(ANY + " QUALITY loss <= 10%", control={"strategy": "aqua", "silence": "10s"})
    fleet.node("a", lambda seconds: None if seconds >= 200 else 1, energy=1)
    fleet.node("b", energy=2)
    fleet.run_until(200)
    fleet.set_query("q2", ANY + " QUALITY loss <= 10%")
    fleet.run_until(300)
    assert fleet.decisions("reduced_quality")[0].time_ms == at(210)


def test_a_querys_place_is_revised_while_the_gateway_is_down():
    fleet = Fleet(ANY + " COVERING (0, 0)")
    fleet.node("here", x=0, y=0, range=10)
    fleet.node("there", x=50, y=0, range=10)
    fleet.run_until(100)
    fleet.queries["q1"] = ANY + " COVERING (50, 0)"
    fleet.restart()
    fleet.run_until(200)
    assert (fleet.serving(), fleet.engine.sources["here"].node.duty) == (["there"], "standby")
