"""What Bide publishes for Home Assistant. test_real_home_assistant.py shows how that is taken."""

import json
import re

import pytest

from bide.events import ClockStep, Description, Presence
from bide.records import NodeState, SourceWatermark
from bide.service.outputs import limits

ON = "[outputs.homeassistant]"
ROOMS = "SELECT AVG(temperature) AS t FROM * [RANGE 10 SECONDS] GROUP BY source"
T = ("lab", "rooms t")


def value(bench, entity=T):
    return bench.broker.state(*entity)["value"]


def test_an_entity_is_unknown_then_has_its_result_then_is_unknown_for_a_null(bench):
    bench.start(ON, rooms=ROOMS)
    bench.read("lab", temperature=20)
    bench.wait()
    assert bench.broker.state(*T) == {"value": None, "quality": {}}
    bench.wait(11)
    state = bench.broker.state(*T)
    assert state["value"] == 20
    assert state["quality"].items() >= {"used": 1, "expected": 1, "closed_by": "clock"}.items()
    bench.wait(10)
    assert value(bench) is None
    assert bench.broker.state(*T)["quality"]["used"] == 0


@pytest.mark.parametrize(
    ("expression", "unit", "device_class"),
    [
        ("AVG(temperature)", "°C", "temperature"),
        ("MIN(humidity)", "%", "humidity"),
        ("STDDEV(temperature)", "°C", None),
        ("MAX(temperature) - MIN(temperature)", "°C", None),
        ("AVG(temperature) * 1.8 + 32", None, None),
        ("AVG(temperature) + AVG(humidity)", None, None),
        ("COUNT(temperature)", None, None),
        ("INCREASE(meter)", "kWh", "energy"),
        ("AVG(level)", "%", None),
    ],
)
def test_unit_and_device_class(bench, expression, unit, device_class):
    bench.start(ON, q=f"SELECT {expression} AS x FROM * [RANGE 1 HOUR]")
    units = {"temperature": "°C", "humidity": "%", "meter": "kWh", "level": "%"}
    bench.step(Description("lab", units=units))
    bench.wait()
    component = bench.broker.components()["Bide", "q x"]
    assert component.get("unit_of_measurement") == unit
    assert component.get("device_class") == device_class


def test_sources_that_disagree_on_a_unit_give_none(bench):
    bench.start(ON, q="SELECT AVG(level) AS x FROM * [RANGE 1 HOUR]")
    bench.step(Description("a", units={"level": "%"}), Description("b", units={"level": "cm"}))
    bench.wait()
    assert "unit_of_measurement" not in bench.broker.components()["Bide", "q x"]


def test_only_a_revision_of_the_newest_window_replaces_the_state(bench):
    bench.start(ON, rooms=ROOMS)
    for temperature in (10, 20):
        bench.read("lab", temperature=temperature)
        bench.wait(10)
    bench.wait(2)
    bench.start(ON, rooms=ROOMS)
    bench.read("lab", ago=20, temperature=12)
    bench.wait(3)
    assert value(bench) == 20
    bench.read("lab", ago=12, temperature=22)
    bench.wait(3)
    assert value(bench) == 21


def test_states_go_on_after_the_clock_steps_back(bench):
    bench.start(ON, rooms=ROOMS)
    bench.read("lab", temperature=10)
    bench.now_ms -= 600_000
    bench.step(ClockStep(-600_000))
    for _ in range(3):
        bench.wait(10)
        bench.read("lab", temperature=30)
    assert value(bench) == 30


def test_asleep_is_not_lost(bench):
    bench.start('windows.lost_after = "60s"\n' + ON, rooms=ROOMS)
    bench.step(Description("lab", units={"temperature": "°C"}))
    lab = bench.engine.sources["lab"]
    lab.watermark = SourceWatermark(bench.now_ms, due_ms=bench.now_ms + 600_000)
    lab.node = NodeState(1, 0, [("temperature", 2)], lab.watermark)
    bench.wait(300, stride=100)
    assert bench.broker.state("lab", "Status") == "asleep"
    bench.wait(361, stride=361)
    assert bench.broker.state("lab", "Status") == "lost"
    components = bench.broker.components()
    needed = [each["topic"] for each in components[T]["availability"]]
    assert needed == ["bide/status", components["lab", "Status"]["state_topic"]]


def test_a_last_will_makes_a_source_lost(bench):
    bench.start(ON, rooms=ROOMS)
    bench.read("lab", temperature=20)
    bench.wait()
    assert bench.broker.state("lab", "Status") == "online"
    bench.step(Presence("lab", online=False))
    bench.wait()
    assert bench.broker.state("lab", "Status") == "lost"


def test_a_brief_alarm_is_published(bench):
    bench.start(ON, hot="IF temperature > 30 THEN 'hot'")
    bench.wait()
    component = bench.broker.components()["Bide", "hot"]
    assert component["platform"] == "binary_sensor"
    bench.read("lab", temperature=40)
    bench.read("lab", temperature=20)
    states = [p for topic, p in bench.broker.published if topic == component["state_topic"]]
    assert [json.loads(state)["value"] for state in states] == [None, True, False]


def test_a_pattern_is_on_for_a_while_after_each_match(bench):
    bench.start(ON, p="IF door > 0 FOLLOWED BY motion > 0 WITHIN 1 MINUTE THEN 'entry'")
    bench.read("hall", door=1, motion=0)
    bench.wait()
    assert value(bench, ("Bide", "p entry")) is False
    bench.read("hall", door=1, motion=1)
    bench.wait(29)
    assert value(bench, ("Bide", "p entry")) is True
    bench.wait(3)
    assert value(bench, ("Bide", "p entry")) is False


def test_all_is_sent_again_for_a_birth_message_and_after_an_outage(bench):
    bench.start(ON, rooms=ROOMS)
    bench.read("lab", temperature=20)
    bench.wait(12)
    broker, home = bench.broker, next(each for each in bench.outputs if each.subscriptions)
    retained, broker.retained = broker.retained, {}
    home.on_message("homeassistant/status", b"offline")
    bench.wait()
    assert broker.retained == {}
    home.on_message("homeassistant/status", b"online")
    bench.wait()
    assert broker.retained == retained

    broker.is_connected, broker.retained, broker.published = False, {}, []
    for temperature in range(5):
        bench.read("lab", temperature=temperature)
        bench.wait(10)
    broker.is_connected = True
    home.on_connect()
    bench.wait()
    assert len(broker.published) == len(retained)
    assert value(bench) == 4


def test_a_revised_query_drops_its_old_value_and_its_old_entities(bench):
    bench.start(ON, rooms=ROOMS.replace("AS t", "AS t, MIN(temperature) AS low"))
    bench.read("lab", temperature=20)
    bench.wait(12)
    low = bench.broker.components()["lab", "rooms low"]
    bench.set_queries(rooms=ROOMS.replace("AVG", "COUNT"))
    bench.wait()
    assert bench.broker.components()["lab", None] == {"platform": "sensor"}
    bench.wait()
    assert bench.broker.components().keys() == {T, ("lab", "Status")}
    assert low["state_topic"] not in bench.broker.retained
    assert value(bench) is None
    bench.start(ON, rooms=ROOMS.replace("AVG", "COUNT"))
    bench.wait()
    assert value(bench) is None


@pytest.mark.parametrize(("toml", "queries"), [(ON, {}), ("", {"rooms": ROOMS})])
def test_what_left_the_file_is_withdrawn_even_if_the_broker_is_away_at_first(bench, toml, queries):
    bench.start(ON, rooms=ROOMS)
    bench.read("lab", temperature=20)
    bench.wait(12)
    for bench.broker.is_connected in (False, True):
        bench.start(toml, **queries)
        bench.wait(3)
    assert bench.broker.retained == {}


def test_distinct_names_never_share_an_id_or_a_topic(bench):
    names = [
        "a b",
        "a_b",
        "a/b",
        "A B",
        "a+b",
        "a#b",
        "温室",
        "納屋",
        "x" * 90 + "1",
        "x" * 90 + "2",
    ]
    select = "SELECT AVG(temperature) AS {} FROM * [RANGE 1 HOUR] GROUP BY source"
    bench.start(ON, a_b=select.format("c"), a=select.format("b_c"))
    for name in names:
        bench.read(name, temperature=20)
    bench.wait()
    components = bench.broker.components().values()
    assert len({each["unique_id"] for each in components}) == 3 * len(names)
    assert len(bench.broker.retained) == 4 * len(names)
    for topic in bench.broker.retained:
        assert re.fullmatch(r"homeassistant/device/\w+/config|bide/homeassistant/\w+", topic, re.A)


def test_a_group_of_tags_is_a_device(bench):
    query = "SELECT AVG(temperature) AS t FROM * [RANGE 10 SECONDS] GROUP BY floor"
    bench.start(f"{ON}\n[tags]\n'up/*' = {{ floor = '1' }}", q=query)
    for name, temperature in (("up/a", 20), ("up/b", 22), ("shed", 5)):
        bench.read(name, temperature=temperature)
    bench.wait(12)
    assert value(bench, ("floor 1", "q t")) == 21
    assert value(bench, ("floor (none)", "q t")) == 5


def test_entities_beyond_the_bound_are_counted(bench, monkeypatch):
    monkeypatch.setattr(limits, "HOME_ASSISTANT_ENTITIES", 5)
    bench.start(ON, rooms=ROOMS)
    for name in "abcd":
        bench.read(name, temperature=20)
    bench.wait(12)
    assert len(bench.broker.components()) == 5
    assert bench.counters()["homeassistant_left_out"] == 3
