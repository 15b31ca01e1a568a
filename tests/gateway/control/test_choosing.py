import pytest

from bide.core.traits import Traits
from bide.engine import Improve
from bide.events import Pin, Proposal, Retire
from bide.query.mistake import QueryError
from support.engines import at, bounds, replay, series, values
from support.fleets import Fleet

ANY = "SELECT AVG(x) FROM ANY 1 OF * [RANGE 1 MINUTE]"


def test_the_cheapest_source_that_meets_the_policy_serves_and_the_others_stand_by():
    fleet = Fleet(ANY + " QUALITY accuracy <= 0.5")
    fleet.node("dear", 1, energy=9, accuracy=0.1)
    fleet.node("right", 2, energy=3, accuracy=0.5)
    fleet.node("rough", 3, energy=1, accuracy=2)
    fleet.node("unsaid", 4, energy=1)
    fleet.run_until(120)
    fleet.taken.clear()
    fleet.frames.clear()
    fleet.run_until(1320)
    assert fleet.serving() == ["right"]
    assert {(r.value, r.used, r.expected, r.flags) for r in fleet.answers()[2:]} == {(2, 6, 6, ())}
    assert fleet.taken == {"right": 120, "dear": 2, "rough": 2, "unsaid": 2}
    assert fleet.frames["dear"] == 10


def test_a_source_that_two_queries_share_is_paid_for_once():
    fleet = Fleet(ANY.replace("*", "'a', 'both'"), ANY.replace("*", "'b', 'both'"))
    for name, energy in {"a": 3, "b": 3, "both": 4}.items():
        fleet.node(name, energy=energy)
    fleet.run_until(200)
    assert fleet.serving("q1") == fleet.serving("q2") == ["both"]


def test_priority_decides_who_goes_without():
    fleet = Fleet(ANY + " PRIORITY 1")
    fleet.node("only", capacity=1)
    fleet.run_until(120)
    fleet.set_query("q2", ANY + " PRIORITY 2")
    fleet.run_until(400)
    assert (fleet.serving("q1"), fleet.serving("q2")) == ([], ["only"])
    assert "capacity" in fleet.view("q1").groups[0].shortfall
    assert bounds(fleet.answers("q1")[-1]) == (120, 180)
    fleet.set_query("q2", None)
    fleet.run_until(600)
    assert fleet.serving("q1") == ["only"]
    assert fleet.answers("q1")[-1].used == 6


def test_equal_sources_do_not_flap():
    fleet = Fleet(ANY)
    for name, energy in {"c": 1.1, "b": 1, "a": 1}.items():
        fleet.node(name, energy=energy)
    fleet.run_until(3000)
    assert [each.source for each in fleet.decisions("chosen", "handover")] == ["c"]


@pytest.mark.parametrize(("unit", "empty", "full"), [("%", 0, 100), ("V", 3, 4.2)])
def test_duty_rotates_as_batteries_drain(unit, empty, full):
    scale = {} if unit == "%" else {"battery_empty": empty, "battery_full": full}
    fleet, used = Fleet(ANY), {"a": 0, "b": 0}

    def signal(name):
        def read(_):
            used[name] += name in fleet.serving()
            return 1, full - (full - empty) * used[name] / 400

        return read

    for name in used:
        fleet.device(
            name, signal(name), ("x", "battery"), units={"battery": unit}, energy=1, **scale
        )
    fleet.run_until(5000)
    assert 3 <= len(fleet.decisions("handover")) <= 8
    assert abs(used["a"] - used["b"]) < 100


def test_a_pin_or_a_plain_query_keeps_a_node_awake_and_makes_it_free():
    fleet = Fleet(ANY)
    fleet.node("cheap", energy=1)
    fleet.node("dear", energy=5)
    fleet.run_until(100)
    duty = lambda: {name: each.node.duty for name, each in fleet.engine.sources.items()}  # noqa: E731
    fleet.step(Pin("dear", True))
    fleet.restart()
    fleet.run_until(200)
    assert duty() == {"cheap": "standby", "dear": "awake"}
    fleet.step(Pin("dear", False))
    fleet.run_until(300)
    assert duty() == {"cheap": "awake", "dear": "standby"}
    fleet.set_query("plain", "SELECT MAX(x) FROM 'dear' [RANGE 1 MINUTE]")
    fleet.run_until(500)
    assert duty() == {"cheap": "standby", "dear": "awake"}
    assert {each.used for each in fleet.answers()} == {6}


def test_sources_are_picked_by_type_and_place():
    fleet = Fleet(ANY + " TYPE 'water' COVERING (10, 0)")
    fleet.node("air", type="air", x=10, y=0, range=5, energy=1)
    fleet.node("far", type="water", x=0, y=0, range=9, energy=1)
    fleet.node("near", type="Water", x=13, y=4, range=5, energy=2)
    fleet.run_until(100)
    assert fleet.serving() == ["near"]
    assert fleet.engine.sources["air"].node.duty == "awake"


def test_each_group_has_its_own_sources():
    fleet = Fleet(ANY + " GROUP BY room")
    for name, value in {"hall/1": 1, "hall/2": 2, "lab/1": 3, "lab/2": 4}.items():
        fleet.node(name, value, room=name[:-2], energy=value)
    fleet.run_until(130)
    last = fleet.answers()[-2:]
    assert [(each.tags, each.value) for each in last] == [
        ({"room": "hall"}, 1),
        ({"room": "lab"}, 3),
    ]


def test_without_any_all_that_meet_the_policy_serve_under_their_own_names():
    fleet = Fleet("SELECT AVG(x) FROM * [RANGE 1 MINUTE] GROUP BY source QUALITY accuracy <= 1")
    for name, accuracy in {"a": 1, "b": 2, "c": 0.5}.items():
        fleet.node(name, accuracy=accuracy)
    fleet.run_until(130)
    assert sorted(each.source for each in fleet.answers()) == ["a", "a", "c", "c"]


def test_an_enough_window_counts_the_slots_and_not_the_candidates():
    fleet = Fleet("SELECT COUNT(x) FROM ANY 2 OF * [ENOUGH 5 READINGS]")
    for name in "abcde":
        fleet.node(name)
    fleet.run_until(1000)
    assert {each.closed_by for each in fleet.answers()} == {"enough"}
    assert all(10 <= value <= 12 for value in values(fleet.answers()[3:]))


def test_a_threshold_follows_the_time_of_day():
    policy = " QUALITY accuracy <= 1 DURING 01:05 TO 01:10 ELSE 5"
    fleet = Fleet(ANY + policy, timezone="Europe/Berlin")
    fleet.node("rough", 1, accuracy=5, energy=1)
    fleet.node("fine", 2, accuracy=1, energy=9)
    fleet.run_until(900)
    assert [each.time_ms for each in fleet.decisions("threshold")] == [at(300), at(600)]
    assert [round(each) for each in values(fleet.answers())] == [1] * 5 + [2] * 5 + [1] * 5


def test_thresholds_and_coverage_follow_a_moving_target():
    fleet = Fleet(
        "SELECT LAST(x) FROM ANY 1 OF * [RANGE 10 SECONDS] COVERING (x, y)"
        " QUALITY accuracy <= 2 WHEN DISTANCE(x, y, 300, 0) < 100 ELSE 10"
    )
    walk = lambda seconds: (seconds / 2, 0)  # noqa: E731
    fleet.node("west", walk, "xy", x=0, y=0, range=100, accuracy=10, energy=1)
    fleet.node("wide", walk, "xy", x=0, y=0, range=900, accuracy=8, energy=3)
    fleet.node("fine", walk, "xy", x=300, y=0, range=150, accuracy=1, energy=9)
    fleet.run_until(1000)
    moves = [(each.source, (each.time_ms - at(0)) // 1000) for each in fleet.decisions("handover")]
    # West's range ends at 200 s, and the strict threshold holds from 400 s to 800 s.
    assert moves[-3:] == [("wide", 170), ("fine", 380), ("wide", 810)]
    assert not any("below_quality" in each.flags for each in fleet.answers()[3:])
    assert values(fleet.answers()) == [5 * tick for tick in range(100)]


def test_a_threshold_can_follow_another_source():
    fleet = Fleet(
        "SELECT AVG(x) FROM ANY 1 OF 'pond/*' [RANGE 1 MINUTE]"
        " QUALITY accuracy <= 1 WHEN 'pump'.power > 0 ELSE 5"
    )
    fleet.node("pump", lambda seconds: int(seconds >= 300), ["power"])
    fleet.node("pond/rough", accuracy=5, energy=1)
    fleet.node("pond/fine", accuracy=1, energy=9)
    fleet.run_until(290)
    assert fleet.serving() == ["pond/rough"]
    fleet.run_until(330)
    assert fleet.serving() == ["pond/fine"]


def test_a_query_ends_with_its_lifetime_across_a_restart():
    fleet = Fleet(ANY + " FOR 3 MINUTES")
    fleet.node("a")
    fleet.run_until(100)
    fleet.restart()
    fleet.run_until(400)
    fleet.restart()
    fleet.run_until(700)
    assert [(bounds(each)[1], each.used) for each in fleet.answers()] == [
        (60, 6),
        (120, 6),
        (180, 6),
    ]
    assert [each.time_ms for each in fleet.decisions("ended")] == [at(180)]
    assert (fleet.view().state, fleet.engine.sources["a"].node.duty) == ("ended", "standby")


@pytest.mark.parametrize(
    ("asked", "offered"),
    [
        ("ANY 1 OF * QUALITY accuracy <= 0.1", "ANY 1 OF * QUALITY accuracy <= 0.5"),
        ("ANY 2 OF * QUALITY accuracy <= 1", "ANY 2 OF * QUALITY accuracy <= 2"),
        ("ANY 3 OF *", "ANY 2 OF *"),
        ("ANY 1 OF * QUALITY loss <= 5%", "ANY 1 OF * QUALITY loss <= 25%"),
        ("ANY 1 OF * QUALITY interval <= 1 SECOND", "ANY 1 OF * QUALITY interval <= 10 SECONDS"),
        ("ANY 1 OF * QUALITY resolution >= 900", "ANY 1 OF * QUALITY resolution >= 640"),
    ],
)
def test_a_query_that_cannot_be_met_gets_the_nearest_that_can(asked, offered):
    text = "SELECT AVG(x) FROM {} [RANGE 1 MINUTE]".format
    fleet = Fleet()
    fleet.node("a", accuracy=0.5, loss=0.2, resolution=320)
    fleet.node("b", accuracy=2, loss=0.4, resolution=640)
    fleet.set_query("q1", text(asked))
    assert (fleet.view().state, fleet.view().counteroffer.text) == ("unmet", text(offered))
    fleet.set_query("q1", text(offered))
    assert (fleet.view().state, fleet.view().counteroffer) == ("met", None)
    assert [each.kind for each in fleet.decisions("met", "unmet")] == ["unmet", "met"]


def test_answers_below_the_policy_are_flagged_and_an_unknown_figure_is_named():
    fleet = Fleet(ANY + " QUALITY accuracy <= 1")
    fleet.node("a")
    fleet.run_until(130)
    assert {each.flags for each in fleet.answers()} == {("below_quality",)}
    assert fleet.view().groups[0].shortfall == "a: its accuracy is not known"
    assert fleet.view().counteroffer is None


def test_a_preview_is_what_then_happens_and_changes_nothing():
    fleet = Fleet(ANY)
    fleet.node("cheap", energy=2, accuracy=5)
    fleet.node("fine", energy=3, accuracy=1)
    fleet.run_until(200)
    before, text = fleet.engine.control(), ANY + " QUALITY accuracy <= 1"
    preview = fleet.engine.preview("q2", text)
    assert fleet.engine.control() == before
    fleet.set_query("q2", text)
    roles = lambda views: [[c.role for c in each.groups[0].candidates] for each in views]  # noqa: E731
    assert roles(preview) == roles(fleet.engine.control())
    assert roles(preview) == [["leaving", "joining"], ["spare", "serving"]]


def test_a_rehearsal_shares_no_state_with_the_engine_so_another_thread_can_run_it():
    fleet = Fleet(ANY)
    for name in ("retired", "cheap", "fine"):
        fleet.node(name, accuracy=len(name))
        fleet.run_until(int(fleet.seconds) + 30)
    fleet.kill("retired")
    fleet.step(Retire("retired"))
    draft = "q2", ANY + " QUALITY accuracy <= 4"
    expected, rehearsal = fleet.engine.preview(*draft), fleet.engine.rehearsal(*draft)
    fleet.kill("fine")
    fleet.set_query("plain", "SELECT AVG(x) FROM * [RANGE 1 MINUTE]")
    fleet.run_until(400)
    assert rehearsal.run() == expected != fleet.engine.preview(*draft)


def test_a_proposal_is_taken_only_if_it_is_valid_and_better(monkeypatch):
    def dearest(problem):
        by_cost = lambda name: problem.offers[name].cost  # noqa: E731
        needs = problem.needs.items()
        return {key: (max(need.costs, key=by_cost),) if need.costs else () for key, need in needs}

    monkeypatch.setattr("bide.control.selection.planner.assign", dearest)
    fleet = Fleet(ANY, ANY)
    for name, energy in {"dear": 9, "fair": 5, "cheap": 1}.items():
        fleet.node(name, energy=energy)
    fleet.wait_until(30)
    fleet.run_until(100)
    (plan,) = [each for each in fleet.step(Pin("fair", True)) if isinstance(each, Improve)]
    for source, serves in [("nobody", "dear"), ("cheap", "cheap"), ("dear", "cheap")]:
        fleet.step(Proposal(dict.fromkeys(plan.assignment, (source,))))
        assert fleet.serving() + fleet.serving(role="joining") == [serves]


def test_a_camera_learns_what_is_asked_of_it():
    fleet = Fleet(ANY + " QUALITY resolution >= 320 PRIORITY 3")
    fleet.device("wide", resolution=640)
    fleet.device("narrow", resolution=160)
    fleet.run_until(20)
    assert (fleet.engine.demand("wide"), fleet.engine.demand("narrow")) == ((320, 3), (None, 0))


def test_a_bad_trait_is_reported_and_the_node_still_serves():
    fleet = Fleet(ANY)
    fleet.node("a", accuracy="good", energy=2)
    assert (fleet.engine.dropped, fleet.serving()) == ({"bad trait": 1}, ["a"])


def test_a_recording_is_chosen_from_and_failed_over_too():
    rows = series([1] * 30, "dear") + series([2] * 12, "cheap")
    traits = {"dear": Traits(energy=5), "cheap": Traits(energy=1)}
    results = replay(ANY, rows, traits=traits)
    assert [(each.value, each.used) for each in results] == [(2, 6), (2, 6), (1, 3), (1, 6), (1, 6)]


@pytest.mark.parametrize(
    ("clause", "words"),
    [
        ("TYPE 'water'", "no source is of type 'water'"),
        ("COVERING (x, z)", "no source has the field 'z'"),
        ("QUALITY loss <= 1% WHEN 'pump'.on > 0 ELSE 5%", "no source matches 'pump'"),
        ("QUALITY los <= 1%", "did you mean 'loss'"),
        ("QUALITY loss >= 1%", "expected loss <="),
        ("QUALITY loss <= 10", "as in loss <= 10%"),
        ("QUALITY age <= 10", "expected a time"),
        ("QUALITY accuracy <= 2 METRES", "bare number"),
        ("QUALITY loss <= 1% AND loss <= 2%", "twice"),
        ("QUALITY accuracy <= 2 WHEN x > 1", "ELSE"),
        ("QUALITY accuracy <= 2 WHEN x ELSE 3", "condition"),
        ("QUALITY accuracy <= 2 WHEN AVG(x) > 1 ELSE 3", "cannot stand in WHEN"),
        ("GROUP BY source MONITOR SEQUENTIAL", "merges sources"),
        ("FOR 3 TICKS", "unit of time"),
    ],
)
def test_a_mistake_in_a_policy_is_named(clause, words):
    with pytest.raises(QueryError, match=words):
        replay(f"{ANY} {clause}", series([1]))
