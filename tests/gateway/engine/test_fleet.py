"""Retiring, renaming and replacing sources, in the engine and its store."""

import random

import pytest

from bide.core.calibration import Calibration
from bide.engine import Dropped
from bide.errors import UsageError
from bide.events import Description, Presence, Rename, Replace, Retire
from bide.service.outputs.homeassistant.layout import Layout
from support.engines import Live, bounds, values
from support.faults.queries import draw
from support.fleets import Fleet

EACH_MINUTE = "SELECT SUM(x) FROM * [RANGE 1 MINUTE] GROUP BY source"
QUERIES = [
    EACH_MINUTE,
    "SELECT TIME_AVG(x, HOLD), STDDEV(x) FROM * [RANGE 3 MINUTES SLIDE 1 MINUTE]",
    "SELECT AVG(x) FROM * [ENOUGH 4 READINGS EACH] GROUP BY source",
    "SELECT AVG(x) FROM * [ENOUGH 9 READINGS] GROUP BY source",
    "SELECT MAX(x) FROM * [LAST 3 READINGS] GROUP BY source",
    "SELECT SUM(x) FROM '{}' [RANGE 2 MINUTES] GROUP BY source",
    "IF x > 5 GROUP BY source THEN 'high'",
    "IF x > 0 SUSTAINED 40 SECONDS GROUP BY source THEN 'high'",
    "IF MAX(x) > 9 WITHIN 1 MINUTE GROUP BY source THEN 'peak'",
    "IF MAX(x) > 0 WITHIN 3 MINUTES GROUP BY source THEN 'early'",
    "IF AVG(x) > 0 WITHIN 30 SECONDS SUSTAINED 1 MINUTE GROUP BY source THEN 'lasting'",
    "IF AVG(x) > 0 FROM * [LAST 3 READINGS] SUSTAINED 1 MINUTE GROUP BY source THEN 'lasting'",
    "IF '{}'.x > 5 AND 'other'.x > 2 THEN 'both'",
    "SELECT SUM(x) FROM * [RANGE 1 MINUTE] GROUP BY source QUALITY loss <= 50%",
    "SELECT SUM(x) FROM ANY 2 OF * [RANGE 1 MINUTE]",
]


def wave(seconds):
    return seconds // 10 * 7 % 11


def by_source(results):
    found = {}
    for each in results:
        found.setdefault(each.source, []).append(each.value)
    return found


def rebuild(live):
    live.store.commit()
    live.store.checkpoints.forget()
    live.restart()
    assert not live.engine.is_resumed


def comparable(results):
    return sorted((each.source or "", *bounds(each), each.value, each.used) for each in results)


@pytest.mark.parametrize("kind", ["node", pytest.param("device", marks=pytest.mark.full)])
@pytest.mark.parametrize("query", QUERIES)
def test_a_rename_changes_nothing_but_the_name(query, kind):
    renamed, named = Fleet(query.format("old")), Fleet(query.format("new"))
    for fleet, name in ((renamed, "old"), (named, "new")):
        getattr(fleet, kind)(name, wave)
        fleet.device("other", 3)
        fleet.run_until(155)
    renamed.step(Rename("old", "new"))
    for fleet in (renamed, named):
        fleet.run_until(215)
        fleet.restart()
        fleet.run_until(420)
    assert list(renamed.engine.sources) == ["other", "new"]
    assert renamed.engine.plans["q1"].text == query.format("new")
    assert len(named.stored()) >= 3
    assert comparable(renamed.stored()) == comparable(named.stored())
    assert list(renamed.store.all_samples()) == list(named.store.all_samples())


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(each, marks=pytest.mark.full) for each in range(30, 40))]
)
def test_any_changes_survive_a_restart_and_replay_exactly(seed):
    chance = random.Random(seed)
    fleet = Fleet(draw(chance), chance.choice(QUERIES).format("a"), chance.choice(QUERIES[-2:]))
    for name in ("a", "other", "room/a"):
        chance.choice([fleet.node, fleet.device])(name, wave)
    for turn in range(1, 9):
        fleet.run_until(turn * 45)
        one, two = (chance.choice(["a", "b", "other", "room/a"]) for _ in range(2))
        fleet.step(
            chance.choice([Retire(one), Rename(one, two), Rename(one, two), Replace(one, two)])
        )
        if chance.random() < 0.5:
            fleet.restart()
            assert fleet.engine.is_resumed
    fleet.stored()
    rebuild(fleet)
    fleet.run_until(450)


def test_late_data_revises_a_window_from_before_the_rename():
    live = Live(EACH_MINUTE)
    for seconds in (0, 20, 70):
        live.send(seconds, "old", 1)
    live.step(Rename("old", "new"))
    live.send(10, "old", 5, arrives=80)
    live.wait_until(100)
    assert [(each.source, each.value, each.revision) for each in live.stored()] == [("new", 7, 1)]


def test_two_sources_can_swap_names_and_each_keeps_its_history():
    live = Live(EACH_MINUTE)
    for seconds in range(0, 240, 10):
        live.send(seconds, "a", 1)
        live.send(seconds, "b", 10)
        if seconds == 90:
            for old, new in (("a", "spare"), ("b", "a"), ("spare", "b")):
                live.step(Rename(old, new))
    assert by_source(live.stored()) == {"b": [6, 6, 6], "a": [60, 60, 60]}
    assert {(each.source, each.values["x"]) for each in live.store.all_samples()} == {
        ("b", 1),
        ("a", 10),
    }
    rebuild(live)
    live.send(240, "a", 1)
    live.wait_until(245)
    assert by_source(live.results[-2:]) == {"b": [6], "a": [60]}


def test_the_configuration_of_a_former_name_still_applies():
    live = Live(
        "SELECT SUM(x) FROM bench [RANGE 1 MINUTE] GROUP BY room",
        calibration={"bench": {"x": Calibration(offset=1)}},
        tags={"bench": {"room": "lab"}},
    )
    live.send(0, "bench", 1)
    live.step(Rename("bench", "Jo's bench"))
    live.restart()
    live.send(10, "bench", 1)
    live.wait_until(65)
    assert "FROM 'Jo''s bench' [" in live.engine.plans["q1"].text
    assert [(each.tags, each.value) for each in live.stored()] == [({"room": "lab"}, 4)]


def test_a_renamed_source_moves_between_the_queries_whose_patterns_match():
    live = Live(*(f"SELECT SUM(x) FROM '{room}/*' [RANGE 1 MINUTE]" for room in ("lab", "shed")))
    for name, value in (("lab/1", 1), ("lab/2", 10), ("shed/1", 100)):
        live.send(0, name, value)
    live.step(Rename("lab/2", "shed/2"))
    live.send(30, "lab/2", 10)
    live.wait_until(65)
    assert {each.query: each.value for each in live.stored()} == {"q1": 1, "q2": 120}


def test_a_copy_that_comes_after_the_rename_is_not_counted_again():
    live = Live()
    live.send(0, "old", 1, identity="7")
    live.step(Rename("old", "new"))
    live.send(0, "old", 1, identity="7", arrives=5)
    assert live.engine.sources["new"].duplicates == 1


def test_a_renamed_node_is_answered_on_its_own_topic_until_it_is_flashed_again():
    live = Live(EACH_MINUTE)
    live.add_node("old")
    live.step(Rename("old", "new"))
    assert [each.source for each in live.engine.configurations()] == ["old"]
    live.add_node("new", boot=2)
    assert [each.source for each in live.engine.configurations()] == ["new"]
    assert list(live.engine.sources) == ["new"]


def test_home_assistant_keeps_its_ids_and_gets_the_new_name():
    live = Live(EACH_MINUTE)
    live.send(0, "old", 1)

    def devices():
        return Layout("ha", live.engine.plans, live.engine.sources.values()).devices()

    ((topic, before),) = devices().items()
    live.step(Rename("old", "new"))
    after = devices()[topic]
    assert (after.device["name"], after.components) == ("new", before.components)
    live.step(Retire("new"))
    assert not devices()


def test_an_alias_names_a_node():
    fleet = Fleet(EACH_MINUTE, aliases={"esp-*": "pond"})
    fleet.node("esp-1f")
    fleet.run_until(130)
    assert by_source(fleet.stored()) == {"pond": [6, 6]}
    assert fleet.nodes["esp-1f"].settled()


@pytest.mark.parametrize("kind", ["node", "device"])
def test_a_retired_source_keeps_its_history_and_gives_no_more_results(kind):
    fleet = Fleet(EACH_MINUTE, "SELECT SUM(x) FROM * [RANGE 5 MINUTES]")
    getattr(fleet, kind)("gone")
    fleet.device("stays", 10)
    fleet.run_until(120)
    fleet.kill("gone")
    fleet.step(Retire("gone"))
    fleet.restart()
    fleet.run_until(610)
    assert list(fleet.engine.sources) == ["stays"]
    assert by_source(fleet.stored()) == {"gone": [6, 6], "stays": [60] * 10, None: [312, 300]}
    assert fleet.stored()[-1].flags == ()
    rebuild(fleet)
    assert (list(fleet.engine.sources), list(fleet.engine.retired)) == (["stays"], ["gone"])


def test_only_a_reading_brings_a_retired_source_back():
    live = Live(EACH_MINUTE)
    live.send(0, "a", 1)
    live.step(Retire("a"))
    live.step(Presence("a", online=False))
    live.step(Description("a", units={"x": "V"}))
    assert not live.engine.sources
    live.send(600, "a", 2)
    live.wait_until(665)
    assert (live.engine.sources["a"].units, values(live.stored())) == ({"x": "V"}, [1, 2])


def test_a_policy_hands_over_from_a_retired_source():
    fleet = Fleet("SELECT AVG(x) FROM ANY 1 OF * [RANGE 1 MINUTE]")
    fleet.device("cheap", 1, energy=1)
    fleet.device("dear", 2, energy=5)
    fleet.run_until(120)
    fleet.kill("cheap")
    fleet.step(Retire("cheap"))
    assert fleet.serving() == ["dear"]
    fleet.restart()
    fleet.run_until(250)
    assert values(fleet.stored()) == [1, 1, 2, 2]


@pytest.mark.parametrize("new_kind", ["node", "device"])
@pytest.mark.parametrize("old_kind", ["node", "device"])
def test_a_replacement_goes_on_under_the_old_name(old_kind, new_kind):
    fleet = Fleet("SELECT MAX(x) FROM freezer [RANGE 1 MINUTE] GROUP BY source")
    getattr(fleet, old_kind)("freezer", -18)
    fleet.run_until(60)
    getattr(fleet, new_kind)("spare", lambda seconds: 21 if seconds < 100 else -19)
    fleet.run_until(180)
    fleet.step(Replace("freezer", by="spare"))
    fleet.restart()
    fleet.run_until(370)
    assert list(fleet.engine.sources) == ["freezer"]
    assert by_source(fleet.stored()) == {"freezer": [-18, -18, -18, -19, -19, -19]}
    assert fleet.engine.dropped["replaced"] > 0
    at_the_desk = {each.source for each in fleet.store.all_samples() if each.values.get("x") == 21}
    assert at_the_desk == {"spare"}


def test_a_lost_source_is_heard_again_once_replaced_and_its_old_device_can_be_taken_back():
    live = Live()
    live.send(0, "freezer", {"x": 1, "battery": 3})
    live.send(9000, "spare", 2)
    live.step(Replace("freezer", by="spare"))
    freezer = live.engine.sources["freezer"]
    assert (freezer.is_lost, freezer.latest) == (False, {"x": 2})
    live.step(Replace("freezer", by="freezer"))
    live.send(9010, "freezer", 3)
    live.send(9020, "spare", 4)
    assert freezer.latest == {"x": 3}


def test_a_source_can_take_the_name_of_a_retired_one():
    live = Live(EACH_MINUTE)
    live.send(0, "freezer", 1)
    live.send(120, "spare", 2)
    live.step(Retire("freezer"))
    live.step(Rename("spare", "freezer"))
    live.send(130, "freezer", 100)
    live.send(130, "spare", 2)
    live.restart()
    live.wait_until(185)
    assert by_source(live.stored()) == {"freezer": [1, 4]}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (Retire("freezr"), "did you mean 'freezer'"),
        (Retire("gone"), "has been retired"),
        (Retire("old"), "is now called 'new'"),
        (Rename("new", "freezer"), "use `bide source replace freezer new`"),
        (Rename("new", "lab/*"), "cannot name a source"),
        (Rename("new", ""), "cannot name a source"),
        (Replace("new", "new"), "cannot replace itself"),
        (Replace("new", "unheard"), "there is no source 'unheard'"),
    ],
)
def test_a_change_that_cannot_be_made_is_explained_and_does_nothing(change, complaint):
    live = Live()
    for name in ("freezer", "gone", "old"):
        live.send(0, name, 1)
    live.step(Retire("gone"))
    live.step(Rename("old", "new"))
    with pytest.raises(UsageError, match=complaint.replace("*", r"\*")):
        live.engine.check_change(change)
    assert [type(each) for each in live.step(change)] == [Dropped]
