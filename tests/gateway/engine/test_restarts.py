"""A restart at any event changes no result, whether it follows a crash or a clean stop."""

import random

import pytest
from msgspec.structs import replace

from bide.core.presets import Preset
from bide.engine import Engine, checkpoint
from bide.events import Clock, Description, Reconnected, SetQuery
from bide.records import Result
from bide.service.store.pruning import prune_journal
from bide.service.store.samples import StoredSamples
from bide.service.store.writer import Store
from bide.settings import Settings
from support.engines import ORIGIN, Live, at, reading, values
from support.faults.state import assert_same_state
from support.fleets import Fleet

BLOCKS = "SELECT SUM(x) FROM * [LAST 10 READINGS SLIDE 10 READINGS]"
LATCH = "IF x > 30 HYSTERESIS 2 THEN 'hot'"
MINUTES = "SELECT SUM(x) FROM * [RANGE 1 MINUTE]"


@pytest.fixture(params=["crash", "clean stop"])
def restart(request):
    def restart(live, seconds=None):
        live.store.commit(checkpoint=request.param == "clean stop")
        live.restart(seconds)
        assert live.engine.is_resumed, live.engine.rebuild_cause

    return restart


def send_all(live, readings, source="a"):
    for value in readings:
        live.send((live.now_ms - ORIGIN) / 1000 + 10, source, value)


def test_a_latched_rule_stays_latched(restart):
    live = Live(LATCH)
    send_all(live, [31, *(29.5 + number % 3 / 10 for number in range(25))])
    restart(live)
    send_all(live, [29, 31])
    assert values(live.results) == [True]


def test_a_rule_remembers_a_field_that_was_sent_long_before(restart):
    live = Live("IF door = 1 AND t < 15 THEN 'draught'")
    send_all(live, [{"door": 1, "t": 20}, *[{"t": 20}] * 25])
    restart(live)
    send_all(live, [{"t": 10}])
    assert values(live.results) == [False, True]


def test_a_count_window_keeps_its_phase(restart):
    live = Live(BLOCKS)
    send_all(live, range(1, 20))
    restart(live)
    send_all(live, range(20, 41))
    assert values(live.results) == [55, 155, 255, 355]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT AVG(x) FROM * [ENOUGH 7 READINGS]",
        "SELECT AVG(x) FROM * [ENOUGH 7 READINGS AGING 0.9] GROUP BY source",
        "SELECT AVG(x) FROM * [ENOUGH 5 READINGS] GROUP BY source USING ANESM",
        "SELECT AVG(x) FROM ANY 1 OF * [RANGE 1 MINUTE] QUALITY loss <= 20%",
        "IF 'a'.x > 21 FOLLOWED BY 'b'.x > 21 WITHIN 1 MINUTE THEN 'both'",
        "SELECT AVG(x), TIME_AVG(x), MEDIAN(x) FROM * [RANGE 3 MINUTES SLIDE 1 MINUTE]",
        "SELECT AVG(x) FROM * [SINCE 00:00 SLIDE 1 MINUTE]",
    ],
)
def test_bounds_values_and_margins_are_as_without_restarts(query, restart):
    steady, restarted, chance = Live(query), Live(query), random.Random(1)
    for tick in range(50):
        for source in "abc":
            if chance.random() < 0.7:
                value, delay = round(chance.gauss(20, 3), 2), chance.choice([0] * 15 + [70])
                for live in (steady, restarted):
                    live.send(tick * 10 - delay, source, value, arrives=tick * 10)
        if tick % 8 == 3:
            restart(restarted)
    assert len(steady.results) > 2
    assert restarted.results == steady.results
    assert restarted.stored() == steady.stored()


def test_a_long_sliding_window_is_not_rebuilt_from_its_readings(restart, monkeypatch):
    live = Live("SELECT SUM(x) FROM * [RANGE 24 HOURS SLIDE 1 MINUTE] GROUP BY source", every=60)
    for minute in range(90):
        if minute == 80:
            monkeypatch.setattr(StoredSamples, "between", lambda *_: pytest.fail("it was rebuilt"))
            restart(live)
        live.send(minute * 60, "a", 1)
    assert values(live.results) == list(range(1, 89))


def test_screening_remembers_spikes_and_duplicates(restart):
    live = Live(MINUTES)
    live.settings = replace(live.settings, presets={"*": {"x": Preset(max_change_per_minute=5)}})
    live.restart()
    for seconds, value in [(0, 1), (10, 50), (10, 50), (20, 50), (30, 50)]:
        live.send(seconds, "a", value, identity=str(seconds))
        restart(live)
    live.wait_until(65)
    assert [(each.value, each.rejected) for each in live.results] == [(51, 2)]


def test_setting_the_running_text_again_changes_nothing():
    live = Live(BLOCKS)
    send_all(live, range(1, 20))
    live.set_query("q1", BLOCKS)
    send_all(live, [20])
    assert values(live.results) == [55, 155]


def run_bare(store, start, seconds, queries):
    """As a program does that drives the engine itself, and keeps no journal."""
    engine = Engine(Settings(live=True), store, at(start))
    events = [(start, SetQuery(*each)) for each in queries.items()]
    events += [(each, reading(each, "a", 1)) for each in seconds]
    effects = [effect for when, event in events for effect in engine.step(at(when), event)]
    store.commit()
    return [(each.query, each.value) for each in effects if isinstance(each, Result)]


def test_an_engine_without_a_journal_is_saved_at_each_commit():
    with Store(None) as store:
        assert run_bare(store, 0, range(15), {"q": BLOCKS}) == [("q", 10)]
        assert run_bare(store, 15, range(15, 20), {"q": BLOCKS}) == [("q", 10)]


def test_a_saved_query_that_is_not_set_again_does_not_run():
    with Store(None) as store:
        run_bare(store, 0, range(5), {"old": MINUTES, "kept": BLOCKS})
        assert run_bare(store, 5, range(5, 100, 20), {"kept": BLOCKS}) == [("kept", 10)]


def test_a_query_that_is_revised_at_a_start_gives_nothing_more_in_its_old_text():
    live = Live(LATCH, MINUTES)
    send_all(live, [5, 5])
    live.queries["q2"] = MINUTES.replace("SUM", "MAX")
    live.restart(70)
    live.wait_until(80)
    assert [(each.name, each.value) for each in live.results[1:]] == [("max_x", 5)]


def test_a_change_to_one_source_rebuilds_only_the_queries_that_read_it():
    live = Live(
        BLOCKS.replace("*", "'a'"), "SELECT SUM(x) FROM 'b' [RANGE 5 MINUTES] GROUP BY room"
    )
    send_all(live, [7], source="b")
    send_all(live, range(1, 20))
    live.settings = replace(live.settings, tags={"b": {"room": "lab"}})
    live.restart()
    send_all(live, [20, 21], source="a")
    send_all(live, [1], source="b")
    live.wait_until(305)
    assert values(each for each in live.results if each.query == "q1") == [55, 155]
    assert live.results[-1].tags == {"room": "lab"}
    live.stored()


def flip_a_bit(store):
    (state,) = store.connection.execute("SELECT state FROM checkpoint").fetchone()
    store.connection.execute(
        "UPDATE checkpoint SET state = ?", (state[:-1] + bytes([state[-1] ^ 1]),)
    )


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda live, _: flip_a_bit(live.store), "its checksum is wrong"),
        (lambda _, patch: patch.setattr(checkpoint, "VERSION", 99), "this Bide reads 99"),
        (lambda live, _: live.store.checkpoints.forget(), "no saved state"),
        (lambda live, _: live.store.connection.execute("DELETE FROM answers"), "differently"),
        (
            lambda live, _: setattr(live, "settings", replace(live.settings, zone="Europe/London")),
            "the configuration has changed (timezone)",
        ),
    ],
)
def test_state_that_cannot_be_used_is_rebuilt_from_the_readings(spoil, cause, monkeypatch, caplog):
    live = Live(MINUTES)
    send_all(live, [1] * 8)
    live.send(5, "a", 10, arrives=85)
    live.wait_until(89)
    spoil(live, monkeypatch)
    live.restart()
    assert "rebuilding the open windows" in caplog.text
    assert cause in caplog.text
    live.send(90, "a", 1)
    live.wait_until(125)
    assert values(live.stored()) == [15, 4]


def test_state_that_cannot_be_saved_does_not_stop_the_gateway(monkeypatch, caplog):
    live = Live(MINUTES)
    send_all(live, [1, 2])
    with monkeypatch.context() as patch:
        patch.setattr(Engine, "save", lambda _: 1 / 0)
        live.store.commit(checkpoint=True)
    assert "cannot save the state" in caplog.text
    live.restart()
    live.wait_until(65)
    assert values(live.results) == [3]


def test_a_checkpoint_comes_every_hour_and_pruning_keeps_the_events_since():
    live = Live(BLOCKS)
    live.send(0, "a", 1)
    live.send(3600, "a", 1)
    hourly = live.store.journal_span()[1]
    send_all(live, [1] * 7)
    assert live.store.checkpoints.position() <= hourly < live.store.journal_span()[1]
    list(prune_journal(live.store, at(9000), at(9000)))
    assert 0 < live.store.journal_span()[0] <= hourly
    live.restart()
    assert live.engine.is_resumed
    send_all(live, [1])
    assert values(live.results) == [10]


def test_the_guard_names_state_that_was_not_saved():
    running, restored = Engine(Settings()), Engine(Settings())
    for engine in (running, restored):
        engine.step(0, Description("a"))
    assert_same_state(running, restored)
    running._parts.sites.forgotten = [1]
    with pytest.raises(AssertionError, match=r"\.sites: .*forgotten"):
        assert_same_state(running, restored)


POLICY = "SELECT AVG(x) FROM ANY 1 OF * [RANGE 1 MINUTE] QUALITY loss <= 5%"


def remove_the_query(fleet):
    fleet.set_query("q1", None)
    fleet.run_until(135)
    fleet.set_query("q1", POLICY)


def stop_for_long(fleet):
    fleet.restart(135)


def lose_the_broker_briefly(fleet):
    fleet.wait_until(102)
    fleet.step(Reconnected())


@pytest.mark.parametrize("look_away", [remove_the_query, stop_for_long, lose_the_broker_briefly])
def test_the_controller_counts_only_loss_that_it_saw(look_away):
    fleet = Fleet(POLICY, every=1)
    fleet.device("cheap", energy=1)
    fleet.device("dear", energy=2)
    fleet.run_until(100)
    look_away(fleet)
    fleet.step(Clock())
    fleet.run_until(int(fleet.seconds) + 3)
    view = fleet.view()
    assert [each.figures["loss"] for each in view.groups[0].candidates] == [0, 0]
    assert fleet.serving() == ["cheap"]
    assert fleet.decisions("handover", "unmet", "suspect") == []
