"""Shelly, ChirpStack, Theengs, Meshtastic and Homie. Each module cites its maker's source."""

import json
import math

import pytest

from bide.events import Description, Presence, Reading, Refusal
from bide.inputs.decoder import Decoder
from bide.inputs.source_config import SourceConfig
from bide.inputs.survey import Survey

SWITCH = {
    "id": 0, "source": "timer", "output": True, "apower": 60.5, "voltage": 231.0,
    "aenergy": {"total": 1500.0, "by_minute": [1, 2, 3]}, "temperature": {"tC": 41, "tF": 105.8},
}  # fmt: skip


def notification(ts=None, **components):
    params = {name.replace("_", ":"): status for name, status in components.items()}
    return {"src": "shelly-1", "dst": "x", "method": "NotifyStatus", "params": {"ts": ts, **params}}


def uplink(name, eui, number, **more):
    return {
        "deduplicationId": f"{eui}-{number}",
        "time": "2025-12-31T23:59:58.5+00:00",
        "deviceInfo": {"applicationName": "farm", "deviceName": name, "devEui": eui},
        "fCnt": number,
        "fPort": 1,
        "rxInfo": [{"gatewayId": "0016", "rssi": -97, "snr": 4.5}],
    } | more


def advertisement(address, degrees):
    return {
        "id": address, "name": "GVH5075", "rssi": -60, "brand": "Govee", "model": "Thermometer",
        "model_id": "H5075", "tempc": degrees, "tempf": 0, "hum": 48, "batt": 90, "fer": 3,
    }  # fmt: skip


def packet(node, number, kind="telemetry", **payload):
    envelope = {"from": node, "to": 2**32 - 1, "sender": "!0000beef", "channel": 0}
    return envelope | {"id": number, "timestamp": 0, "type": kind, "payload": payload}


def test_a_shelly_status_gets_the_common_names(feed):
    home = feed("+/status/+", format="shelly")
    home.send("pump/status/switch:0", SWITCH)
    home.send("pump/status/sys", {"uptime": 5})
    assert home.values == {
        "pump/switch:0": {
            "state": 1, "power": 60.5, "voltage": 231, "energy": 1.5, "device_temperature": 41,
        }
    }  # fmt: skip
    assert home.of(Description)[-1].on_change


def test_a_shelly_notification_has_a_source_for_each_component(feed):
    home = feed("+/events/rpc", format="shelly")
    body = notification(
        feed.NOW_MS / 1000 - 1,
        temperature_0={"id": 0, "tC": 4.5, "tF": 40.1},
        devicepower_0={"id": 0, "battery": {"V": 5.9, "percent": 80}},
        wifi={"rssi": -50},
    )
    for at in (0, 5):
        home.send("cellar/events/rpc", body, at)
    assert [(each.source, each.time_ms - feed.NOW_MS, each.values) for each in home.counted] == [
        ("cellar/temperature:0", -1000, {"temperature": 4.5}),
        ("cellar/devicepower:0", -1000, {"battery": 80, "battery_voltage": 5.9}),
    ]


@pytest.mark.parametrize("config", [{}, {"format": "shelly"}])
def test_a_shelly_meter_on_both_of_its_topics_is_one_source(feed, config):
    home = feed("#", **config)
    home.send("pump/events/rpc", notification(switch_0={"aenergy": {"total": 1500}}))
    home.send("pump/status/switch:0", SWITCH)
    home.send("pump/status/switch:0", SWITCH | {"source": "button"})
    home.send("fan/status/switch:0", SWITCH)
    assert len([name for name, values in home.values.items() if "energy" in values]) == 2


def test_only_a_shelly_on_mains_is_lost_when_it_goes_offline(feed):
    home = feed("+/status/+", format="shelly")
    assert home.decoder.subscriptions == ["+/status/+", "+/online"]
    home.send("pump/status/switch:0", SWITCH)
    home.send("cellar/status/humidity:0", {"id": 0, "rh": 70})
    assert home.send("pump/online", "false") == [Presence("pump/switch:0", online=False)]
    assert home.send("cellar/online", "false") == []


def test_a_first_generation_shelly(feed):
    home = feed("shellies/#", format="shelly")
    for path, payload in (
        ("relay/0/energy", "90000"),
        ("relay/1", "on"),
        ("relay/1/command", "off"),
        ("temperature", "38"),
        ("ext_temperature/0", "7.5"),
        ("info", {"uptime": 5}),
    ):
        home.send(f"shellies/barn/{path}", payload)
    assert home.values == {
        "barn/relay/0": {"energy": 1.5},
        "barn/relay/1": {"state": 1},
        "barn": {"device_temperature": 38},
        "barn/ext_temperature/0": {"temperature": 7.5},
    }


def test_chirpstack(feed):
    farm = feed("application/#", format="chirpstack")
    topic = "application/7/device/a8/event/"
    for at in (0, 30):
        farm.send(topic + "up", uplink("trough", "a8", 3, object={"level": 0.4}), at)
    farm.send(topic + "status", uplink("trough", "a8", 3, fPort=None, batteryLevel=75))
    farm.send(topic + "up", uplink("trough", "a8", 4, fPort=0))
    farm.send("application/7/device/a8/command/down", {"devEui": "a8", "fPort": 1})
    assert [(each.source, each.time_ms - feed.NOW_MS, each.values) for each in farm.counted] == [
        ("trough", -1500, {"level": 0.4, "rssi": -97, "snr": 4.5}),
        ("trough", -1500, {"battery": 75}),
    ]
    assert farm.of(Description)[-1].tags == {"device": "trough", "eui": "a8", "application": "farm"}
    [refusal] = farm.send(topic + "up", uplink("trough", "a8", 5, data="AQI="))
    assert refusal.reason == "no decoded payload"


def test_a_bluetooth_sensor_that_two_gateways_hear_counts_once(feed):
    home = feed("home/+/BTtoMQTT/+", format="theengs")
    home.send("home/east/BTtoMQTT/A4C138000001", advertisement("a4:c1:38:00:00:01", 3))
    home.send("home/west/BTtoMQTT/A4C138000001", advertisement("A4:C1:38:00:00:01", 3), 0.2)
    home.send("home/west/BTtoMQTT/5F0000000002", {"id": "5F:00:00:00:00:02", "rssi": -90})
    values = {"temperature": 3, "humidity": 48, "battery": 90, "fer": 3, "rssi": -60}
    assert [(each.source, each.values) for each in home.counted] == [("A4C138000001", values)]


def test_meshtastic_names_the_node_that_measured(feed):
    mesh = feed("msh/#", format="meshtastic")
    weather = packet(0xA1, 1, temperature=0, relative_humidity=0, barometric_pressure=990)
    mesh.send("msh/US/2/json/Farm/!0000beef", weather)
    mesh.send("msh/US/2/json/Farm/!0000cafe", weather | {"sender": "!0000cafe"}, 4)
    mesh.send("msh/US/2/json/Farm/!0000beef", packet(0xB2, 1, battery_level=101, voltage=4.1))
    mesh.send("msh/US/2/json/Farm/!0000beef", packet(0xB2, 2, "text", text="12"))
    mesh.send("msh/US/2/json/Farm/!0000beef", packet(0xB2, 3, "nodeinfo", hardware=9))
    mesh.send("msh/US/2/e/Farm/!0000beef", b"\x0a\xff\x80")
    assert [(each.source, each.values) for each in mesh.counted] == [
        ("!000000a1", {"temperature": 0, "pressure": 990}),
        ("!000000b2", {"battery": 100, "battery_voltage": 4.1}),
    ]
    assert not mesh.of(Refusal)


@pytest.mark.parametrize("config", [{}, {"format": "homie"}])
def test_homie_states_units_and_presence_on_topics_of_their_own(feed, config):
    home = feed("homie/+/+/+", **config)
    home.send("homie/shed/air/pressure/$unit", "Pa", retained=True)
    home.send("homie/shed/air/pressure", "99000")
    home.send("homie/shed/air/$name", "1")
    home.send("homie/shed/air/mode", "eco")
    home.send("homie/loft/air/pressure", "1001")
    assert home.values == {"shed/air": {"pressure": 990}, "loft/air": {"pressure": 1001}}
    assert home.send("homie/shed/$state", "sleeping") == []
    assert home.send("homie/shed/$state", "lost") == [Presence("shed/air", online=False)]
    assert not home.of(Refusal)


def test_a_homie_unit_outlasts_a_restart(feed):
    topic, before = "homie/shed/air/temperature", feed("homie/#", {"shed/air": "shed"})
    before.send(topic + "/$unit", "°F", retained=True)
    told = before.send(topic, "50")[0]
    stored = {told.source: told.tags}
    after = Decoder([SourceConfig("homie/#")], {"shed/air": "shed"}, stored_tags=stored.get)
    assert after.decode(topic, b"41", feed.NOW_MS)[-1].values == {"temperature": 5}
    after.decode(topic + "/$unit", "°C".encode(), feed.NOW_MS, retained=True)
    told, reading = after.decode(topic, b"41", feed.NOW_MS)
    assert (told.tags, reading.values) == ({"temperature_unit": "°C"}, {"temperature": 41})


def test_homie_5_states_units_in_its_description(feed):
    home = feed("homie/5/#", format="homie")
    nodes = {"tank": {"properties": {"temperature": {"datatype": "float", "unit": "°F"}}}}
    home.send("homie/5/boiler/$description", {"homie": "5.0", "nodes": nodes}, retained=True)
    home.send("homie/5/boiler/tank/temperature", "140")
    home.send("homie/5/boiler/tank/temperature/$target", "150")
    home.send("homie/5/boiler/tank/temperature/set", "150")
    assert [each.values for each in home.of(Reading)] == [{"temperature": 60}]


MESSAGES = {
    "shelly": ("pump/status/switch:0", SWITCH),
    "chirpstack": ("application/7/device/a8/event/up", uplink("t", "a8", 1, object={"level": 2})),
    "theengs": ("home/east/BTtoMQTT/A4C138000001", advertisement("A4:C1:38:00:00:01", 3)),
}


@pytest.mark.parametrize("name", MESSAGES)
def test_without_format_the_names_of_plain_json_stay(feed, name):
    topic, body = MESSAGES[name]
    pattern = topic.rpartition("/")[0] + "/+"
    recognised, plain = feed(pattern), feed(pattern, format="json")
    for each in (recognised, plain):
        each.send(topic, body)
    [(source, values)] = plain.values.items()
    assert recognised.values[source].items() > values.items()


def test_a_survey_finds_each_maker():
    survey = Survey()
    others = [
        ("msh/US/2/json/Farm/!0000beef", packet(1, 1, temperature=2)),
        ("homie/shed/air/humidity", 50),
        ("homie/shed/$homie", 4),
        ("pump/online", True),
    ]
    for topic, body in (*MESSAGES.values(), *others):
        survey.hear(topic, json.dumps(body).encode(), 1_767_225_600_000)
    assert {each.config.format: (each.topic, *each.sources) for each in survey.findings()} == {
        "shelly": ("+/status/+", "pump/switch:0"),
        "chirpstack": ("application/+/device/+/event/+", "t"),
        "theengs": ("home/+/BTtoMQTT/+", "A4C138000001"),
        "meshtastic": ("msh/US/2/json/+/+", "!00000001"),
        "homie": ("homie/#", "shed/air"),
    }


def capture(*messages):
    return [
        {"tst": 1_767_225_600 + at, "topic": topic, "payload": payload}
        for at, (topic, payload) in enumerate(messages)
    ]


def test_a_unit_late_in_a_capture_applies_from_the_start(read):
    topic = "homie/shed/air/temperature"
    assert read(capture((topic, "41"), (topic + "/$unit", "°F"))).values == [{"temperature": 5}]


@pytest.mark.parametrize("key", ["source", "name", "room"])
def test_a_name_that_two_devices_share_does_not_merge_them(read, key):
    found = read(capture(*((f"lab/{n % 2}", {key: "probe", "t": n}) for n in range(3))))
    assert [source for _, source, _ in found.rows] == ["lab/0/probe", "lab/1/probe", "lab/0/probe"]


def test_a_device_with_a_topic_for_each_field_keeps_its_name(read):
    found = read(capture(("t", {"name": "hall", "t": 1}), ("h", {"name": "hall", "h": 2})))
    assert set(found.descriptions) == {"hall"}


def test_a_topic_may_change_its_keys_and_its_format(feed):
    lab = feed("lab/+")
    lab.send("lab/a", {"t": 1, "room": "hall"})
    lab.send("lab/a", {"t": "failed", "room": 2})
    lab.send("lab/a", {"model": "Nexus-TH", "id": 9, "temperature_F": 50})
    first, second, third = lab.of(Reading)
    assert (first.values, second.values["room"]) == ({"t": 1}, 2)
    assert math.isnan(second.values["t"])
    assert (third.source, third.values) == ("Nexus-TH/9", {"temperature": 10})
