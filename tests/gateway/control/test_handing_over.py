import random

import pytest

from bide.events import Presence
from support.engines import at, bounds, values
from support.fleets import Fleet

ANY = "SELECT AVG(x) FROM ANY 1 OF * [RANGE 1 MINUTE]"
# With the time as every source's value, a lost or doubled reading shows in the sum.
SUM = "SELECT SUM(x) FROM ANY 1 OF * [RANGE 1 MINUTE]"


def clock(seconds):
    return seconds


def sums(windows, slots=1):
    return [slots * sum(range(60 * each, 60 * each + 60, 10)) for each in range(windows)]


def fails_from(start, end=10**9):
    return lambda seconds: None if start <= seconds < end else 1


@pytest.mark.parametrize("sleeps", [False, True])
def test_a_standby_takes_over_from_a_dead_node_in_time(sleeps):
    fleet = Fleet(ANY)
    fleet.node("a", 1, energy=1)
    fleet.node("b", 2, energy=2)
    fleet.sleepers |= {"a", "b"} if sleeps else set()
    fleet.run_until(300)
    fleet.kill("a")
    fleet.run_until(900)
    (handover,) = fleet.decisions("handover")
    assert (handover.source, handover.reason) == ("b", "immediate; a gives way as it is overdue")
    first = next(each for each in fleet.answers() if each.value == 2)
    assert bounds(first)[0] <= 300 + 3 * 30 + 120 * sleeps
    assert "handover" in first.flags
    assert (fleet.answers()[-1].used, fleet.answers()[-1].flags) == (6, ())


def test_a_dead_source_with_no_other_gives_null():
    fleet = Fleet(ANY)
    fleet.node("a")
    fleet.run_until(120)
    fleet.kill("a")
    fleet.run_until(400)
    assert values(fleet.answers()) == [1, 1, None, None, None, None]
    assert [each.kind for each in fleet.decisions("unavailable", "unmet")] == [
        "unavailable",
        "unmet",
    ]


def test_another_makers_device_is_failed_over_at_its_last_will_and_back():
    fleet = Fleet(ANY)
    fleet.device("a", fails_from(130, 300), energy=1)
    fleet.device("b", 2, energy=2)
    fleet.run_until(125)
    fleet.step(Presence("a", False))
    fleet.run_until(490)
    assert [each.source for each in fleet.decisions("handover")] == ["b", "a"]
    assert {each.used for each in fleet.answers()} == {6}


@pytest.mark.parametrize("slots", [1, 2])
@pytest.mark.parametrize("seed", range(6))
def test_seamless_handovers_lose_and_double_nothing(seed, slots):
    chance = random.Random(seed)
    text = SUM.replace("ANY 1", f"ANY {slots}") + " QUALITY accuracy <= {}"
    fleet = Fleet(text.format(4))
    for accuracy in (4, 3, 2, 1, 0):
        add = chance.choice([fleet.node, fleet.node, fleet.device])
        add(f"s{accuracy}", clock, accuracy=accuracy, energy=2 ** (5 - accuracy))
    fleet.sleepers = {name for name in fleet.nodes if chance.random() < 0.5}
    fleet.run_until(10)
    for end in sorted(chance.sample(range(20, 1100), 8)):
        fleet.run_until(end)
        if chance.random() < 0.3:
            fleet.restart()
        else:
            fleet.set_query("q1", text.format(chance.randint(1, 4)))
    fleet.run_until(1230)
    assert values(fleet.answers())[2:] == sums(20, slots)[2:]


def test_a_leaver_serves_until_the_sleeping_joiner_has_confirmed():
    fleet = Fleet(SUM)
    fleet.node("rough", clock, accuracy=5, energy=1)
    fleet.node("fine", clock, accuracy=1, energy=5)
    fleet.sleepers.add("fine")
    fleet.run_until(130)
    fleet.set_query("q1", SUM + " QUALITY accuracy <= 1")
    fleet.run_until(200)
    assert (fleet.serving(role="leaving"), fleet.serving(role="joining")) == (["rough"], ["fine"])
    fleet.restart()
    fleet.run_until(490)
    assert fleet.decisions("handover")[0].reason.startswith("seamless")
    assert values(fleet.answers()) == sums(8)
    assert "below_quality" in fleet.answers()[3].flags
    assert fleet.engine.sources["rough"].node.duty == "standby"


def test_an_outbox_that_comes_after_a_handover_fills_only_its_own_time_in_the_slot():
    fleet = Fleet(SUM)
    fleet.node("a", clock, energy=1)
    fleet.node("b", clock, energy=2)
    fleet.run_until(100)
    fleet.unreachable.add("a")
    fleet.run_until(250)
    assert fleet.serving() == ["b"]
    fleet.unreachable.clear()
    fleet.run_until(490)
    assert values(fleet.answers()) == sums(8)


def test_a_failing_sensor_is_replaced_with_no_blind_period():
    fleet = Fleet(ANY + " QUALITY loss <= 10%", control={"silence": "10m"})
    fleet.node("a", fails_from(300), energy=1)
    fleet.node("b", energy=2)
    fleet.run_until(1000)
    found = fleet.decisions("suspect", "reduced_quality", "handover")
    assert [each.kind for each in found] == ["suspect", "reduced_quality", "handover"]
    assert found[0].time_ms == at(320)
    assert found[-1].time_ms <= at(360)


def test_a_brief_fault_is_waited_out():
    fleet = Fleet(ANY + " QUALITY loss <= 10%")
    fleet.node("a", fails_from(300, 330), energy=1)
    fleet.node("b", energy=2)
    fleet.run_until(1000)
    found = fleet.decisions("suspect", "recovered", "handover")
    assert [each.kind for each in found] == ["suspect", "recovered"]


def test_probes_find_that_a_standby_has_recovered_or_failed():
    fleet = Fleet(ANY + " QUALITY loss <= 10%")
    fleet.node("mended", fails_from(100, 600), energy=1)
    fleet.node("broken", fails_from(0), energy=2)
    fleet.node("dear", energy=9)
    fleet.run_until(700)
    fleet.restart()
    fleet.run_until(800)
    assert fleet.serving() == ["dear"]
    fleet.run_until(3000)
    assert fleet.serving() == ["mended"]
    assert "broken" not in [each.source for each in fleet.decisions("handover")[1:]]


def test_a_device_that_drops_one_field_is_replaced():
    fleet = Fleet(ANY + " QUALITY loss <= 10%")
    fleet.device("a", lambda seconds: (1 if seconds < 100 else None, 1), "xy", energy=1)
    fleet.device("b", energy=2)
    fleet.run_until(200)
    assert fleet.serving() == ["b"]


def test_a_device_whose_readings_come_late_is_replaced():
    fleet = Fleet(ANY + " QUALITY age <= 5 SECONDS")
    fleet.device("slow", energy=1)
    fleet.device("prompt", energy=2)
    fleet.run_until(100)
    for seconds in range(100, 200, 10):
        fleet.send(seconds, "prompt", 1)
        fleet.send(seconds, "slow", 1, arrives=seconds + 8)
    (alarm,) = fleet.decisions("reduced_quality")
    assert (alarm.reason, fleet.serving()) == (
        "its age is 8 seconds, against 5 seconds",
        ["prompt"],
    )


@pytest.mark.parametrize("kind", ["node", "device"])
def test_a_sequential_monitor_merges_its_sources_and_hands_over_at_once(kind):
    fleet = Fleet(SUM + " MONITOR SEQUENTIAL")
    getattr(fleet, kind)("a", lambda seconds: None if seconds % 40 else seconds, energy=1)
    getattr(fleet, kind)("b", lambda seconds: seconds if seconds % 80 else None, energy=2)
    fleet.run_until(200)
    fleet.restart()
    fleet.run_until(490)
    assert values(fleet.answers()) == sums(8)
    fleet.signals["a"] = clock
    fleet.kill("b")
    fleet.run_until(730)
    assert values(fleet.answers())[9:] == sums(12)[9:]


def test_a_sequential_monitor_filters_by_each_readings_accuracy():
    fleet = Fleet(ANY + " QUALITY accuracy <= 2 MONITOR SEQUENTIAL")
    fields = ("x", "accuracy")
    fleet.device("a", lambda seconds: (99, 50) if seconds % 60 == 30 else (1, 1), fields)
    fleet.device("b", (1, 2), fields)
    fleet.run_until(250)
    assert [(each.value, each.used) for each in fleet.answers()] == [(1, 6)] * 4


def test_a_node_that_reboots_is_commanded_again():
    fleet = Fleet(ANY)
    fleet.node("a", energy=1)
    fleet.node("b", energy=2)
    fleet.run_until(200)
    fleet.node("b", boot=2, energy=2)
    fleet.run_until(230)
    node = fleet.engine.sources["b"].node
    assert (node.duty, node.confirmed_id) == ("standby", node.duty_id)


def test_a_standby_that_loses_its_gateway_falls_back_to_the_safe_rate():
    fleet = Fleet(ANY, control={"safe_interval": "20s"})
    fleet.node("a", energy=1)
    fleet.node("b", energy=2)
    fleet.run_until(100)
    fleet.unreachable.add("b")
    fleet.run_until(600)
    fleet.taken.clear()
    fleet.run_until(800)
    assert fleet.taken["b"] == 10
    fleet.unreachable.clear()
    fleet.run_until(900)
    fleet.taken.clear()
    fleet.run_until(2100)
    assert fleet.taken["b"] == 2


def test_a_node_that_takes_no_commands_is_chosen_but_never_commanded():
    fleet = Fleet(ANY)
    fleet.signals["old"], fleet._fields["old"] = clock, "x"
    fleet.add_node("old")
    fleet.run_until(200)
    assert (fleet.serving(), fleet.engine.sources["old"].node.duty_id) == (["old"], 0)
    assert fleet.nodes["old"].refused_configs == 0


@pytest.mark.parametrize("step", [-7200, 7200])
def test_slot_assignments_and_lifetimes_move_with_the_clock(step):
    fleet = Fleet(ANY + " FOR 10 MINUTES")
    fleet.node("a", energy=1)
    fleet.node("b", energy=2)
    fleet.run_until(150)
    fleet.step_clock(step)
    fleet.run_until(step + 900)
    assert not fleet.decisions("unavailable", "handover")
    assert sum(each.used for each in fleet.answers()) == 60


def test_an_interval_lets_a_node_pass_over_ticks_which_are_not_loss():
    fleet = Fleet(
        ANY + " QUALITY interval <= 30 SECONDS AND loss <= 10%", control={"silence": "1m"}
    )
    fleet.node("a")
    fleet.run_until(610)
    assert {(r.used, r.expected, r.flags) for r in fleet.answers()[1:]} == {(2, 2, ())}


def test_an_error_bound_paces_a_node_by_how_its_signal_moves():
    fleet = Fleet(
        "SELECT TIME_AVG(x) FROM * [RANGE 30 MINUTES] QUALITY error <= 0.05",
        control={"silence": "30m"},
    )
    chance, signal = random.Random(1), [20.0]
    for tick in range(12 * 180):
        signal.append(signal[-1] + chance.gauss(0, 0.01 if tick < 6 * 180 else 0.1))
    fleet.node("a", lambda seconds: signal[seconds // 10])
    fleet.run_until(12 * 1800 + 5)
    calm, rough = fleet.answers()[2:6], fleet.answers()[8:]
    assert max(each.used for each in calm) * 3 <= min(each.used for each in rough) < 18
    assert all(each.used == each.expected for each in fleet.answers())
    for each in fleet.answers():
        assert ("error_exceeded" in each.flags) == (each.margin is None or each.margin > 0.05)


@pytest.mark.parametrize(
    ("strategy", "first", "last"),
    [
        ("bide", "cheap", "plain"),
        ("aqua", "cheap", "plain"),
        ("oslr", "sure", "sure"),
        ("odlr", "sure", "exact"),
        ("oda", "exact", "exact"),
        ("ode", "cheap", "cheap"),
    ],
)
def test_each_strategy_chooses_by_its_own_rule(strategy, first, last):
    fleet = Fleet(control={"strategy": strategy})
    lossy = lambda seconds: None if seconds > 100 and seconds % 30 else 1  # noqa: E731
    fleet.node("cheap", lossy, energy=1, loss=0.05, accuracy=3)
    fleet.node("plain", energy=2, loss=0.04, accuracy=3)
    fleet.node("sure", lossy, energy=5, loss=0, accuracy=2)
    fleet.node("exact", energy=9, loss=0.01, accuracy=1)
    fleet.set_query("q1", ANY + " QUALITY loss <= 10%")
    assert fleet.serving() == [first]
    fleet.run_until(600)
    assert fleet.serving() == [last]
