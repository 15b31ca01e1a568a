"""`bide run`, Mosquitto and Home Assistant together, on loopback."""

import base64
from itertools import product

import pytest

from bide.inputs.units import COMMON_UNITS
from bide_tools.simulate.video import luma_of, write_frames
from support.cameras import camera_node, texture
from support.home_assistant import HomeAssistant, install
from support.processes import eventually

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

CONFIG = """
[outputs.homeassistant]
[[sources]]
topic = "sensors/+"
every = "10m"
[queries]
rooms = "SELECT AVG(temperature), MAX(humidity) FROM * [LAST 2 READINGS] GROUP BY source"
hot = "IF temperature > 30 THEN 'too hot'"
"""
AVERAGE, HUMIDITY = ("lab", "rooms avg_temperature"), ("lab", "rooms max_humidity")
STATUS, HOT = ("lab", "Status"), ("Bide", "hot too hot")


@pytest.fixture(scope="session")
def python():
    return install()


@pytest.fixture
def home(python, broker, tmp_path):
    with HomeAssistant(python, tmp_path / "home", broker.address) as started:
        yield started
        # Home Assistant only logs what it cannot make sense of.
        assert not [line for line in started.log.splitlines() if is_complaint(line)], started.log


def is_complaint(line):
    about_messages = ("components.mqtt", "components.sensor", "helpers.template")
    return any(name in line for name in about_messages) and "mqtt.client" not in line


def shows(home, states):
    try:
        eventually(lambda: home.states() == states)
    except AssertionError:
        assert home.states() == states, home.log


def warm_up(client):
    for temperature in (20, 23):
        client.publish("sensors/lab", {"temperature": temperature, "humidity": 40})
    return {AVERAGE: "21.5", HUMIDITY: "40.0", STATUS: "online", HOT: "off"}


def test_results_are_entities_with_unit_class_and_quality(home, gateway, client):
    running = gateway(CONFIG)
    shows(home, {HOT: "unknown"})
    states = warm_up(client)
    shows(home, states)
    entities = home.entities()
    assert entities[HOT]["id"] == "binary_sensor.bide_hot_too_hot"
    assert entities[AVERAGE]["id"] == "sensor.lab_rooms_avg_temperature"
    wanted = {"unit_of_measurement": "°C", "device_class": "temperature", "used": 2, "revision": 0}
    assert entities[AVERAGE]["attributes"].items() >= wanted.items()
    assert entities[HUMIDITY]["attributes"]["device_class"] == "humidity"

    client.publish("sensors/lab", {"temperature": 37, "humidity": 41})
    shows(home, states | {AVERAGE: "30.0", HUMIDITY: "41.0", HOT: "on"})
    running.process.kill()
    shows(home, dict.fromkeys(states, "unavailable"))


def test_a_null_is_unknown_and_not_the_old_value(home, gateway, client):
    gateway(CONFIG.replace("LAST 2 READINGS", "RANGE 2 SECONDS"))

    def average_after_a_reading():
        client.publish("sensors/lab", {"temperature": 20, "humidity": 40})
        return home.states().get(AVERAGE)

    eventually(lambda: average_after_a_reading() == "20.0")
    shows(home, {AVERAGE: "unknown", HUMIDITY: "unknown", STATUS: "online", HOT: "off"})
    assert home.entities()[AVERAGE]["attributes"]["used"] == 0


def test_a_lost_source_is_unavailable(home, gateway, client):
    gateway('windows.lost_after = "1s"\n' + CONFIG.replace("10m", "1s"))
    warm_up(client)
    shows(home, {AVERAGE: "unavailable", HUMIDITY: "unavailable", STATUS: "lost", HOT: "unknown"})


def test_entities_come_back_when_home_assistant_restarts(home, gateway, client):
    gateway(CONFIG)
    states = warm_up(client)
    shows(home, states)
    home.stop()
    # With nothing retained, only Bide's answer to the birth message can bring them back.
    for topic in {
        message.topic for message in client.messages if "homeassistant/" in message.topic
    }:
        client.publish(topic, b"", retain=True)
    home.start()
    shows(home, states)


def test_entities_go_with_a_query_that_left_the_file(home, gateway, client):
    running = gateway(CONFIG)
    shows(home, warm_up(client))
    running.stop()
    text = running.config.read_text()
    running.config.write_text(text.replace("rooms =", "# rooms ="))
    running.start()
    shows(home, {STATUS: "online", HOT: "off"})

    running.stop()
    running.config.write_text(text.replace("[outputs.homeassistant]", ""))
    running.start()
    shows(home, {})
    eventually(lambda: home.devices() == [])


def test_every_device_class_is_accepted_and_names_stay_text(home, gateway, client):
    outputs = ", ".join(f"AVG({field}), STDDEV({field})" for field in COMMON_UNITS)
    gateway(
        '[outputs.homeassistant]\n[[sources]]\ntopic = "sensors/+"\nevery = "10m"\n'
        f'[queries]\nall = "SELECT {outputs} FROM * [LAST 2 READINGS] GROUP BY source"'
    )
    names = ("{{ 1 - 1 }} <b>", "lab 1", "lab_1", "Küche", "温室")
    for name, value, (field, unit) in product(names, (10, 11), COMMON_UNITS.items()):
        client.publish(f"sensors/{name}", {"field": field, "value": value, "unit": unit})
    labels = [f"all {kind}_{field}" for kind in ("avg", "stddev") for field in COMMON_UNITS]
    wanted = {(name, label) for name in names for label in ("Status", *labels)}
    eventually(lambda: home.states().keys() == wanted)
    eventually(lambda: not {"unknown", "unavailable"} & set(home.states().values()))
    attributes = {name: each["attributes"] for (_, name), each in home.entities().items()}
    for field, unit in COMMON_UNITS.items():
        assert attributes[f"all avg_{field}"]["margin_unit"] == unit
        assert "device_class" in attributes[f"all avg_{field}"]
    assert "device_class" not in attributes["all stddev_temperature"]


def test_a_camera_shows_its_picture(home, gateway, broker, micropython, tmp_path):
    write_frames([texture()], tmp_path / "clip")
    gateway("outputs.homeassistant.cameras = true\ncameras.stages = []")
    with camera_node(micropython, broker, "yard", files=str(tmp_path / "clip"), every_ms=200):
        picture = eventually(
            lambda: home.entities().get(("yard", "Picture"), {}).get("picture"), 60
        )
    assert luma_of(base64.b64decode(picture)).shape == (64, 96)
