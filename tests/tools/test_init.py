import json
import socket
import tomllib

import pytest
from paho.mqtt.publish import multiple

from bide.config import load_config
from bide.config.addresses import Address
from bide.errors import BideError, UsageError
from bide.events import Reading
from bide.inputs.decoder import Decoder
from bide.inputs.survey import Survey
from bide.query.parser import parse
from bide.service.broker.mosquitto import Mosquitto
from bide_tools.cli.first_config import write_config
from bide_tools.cli.init import init

PASSWORD = 'a "pass" \\ word'
HOUSE = {
    "tele/shed/SENSOR": {"Time": "2026-01-01T00:00:00", "AM2301": {"Temperature": 4}},
    "zigbee2mqtt/upstairs/bath": {"temperature": 21, "linkquality": 80},
    "porch/sensor/humidity/state": 70,
    "rtl_433/pi/events": {"model": "Nexus-TH", "id": 9, "channel": 1, "temperature_C": 3},
    "v3/farm@ttn/devices/bed/up": {
        "end_device_ids": {"device_id": "bed"},
        "uplink_message": {"decoded_payload": {"moisture": 30}},
    },
    "sensors/hall": {"temperature": 19},
    "home/loft/temperature": 15,
    "home/loft/noise": 40,
}
CHATTER = {
    "zigbee2mqtt/bridge/info": {"permit_join": False},
    "tele/shed/STATE": {"Heap": 25},
    "heating/set": 21,
    "news/today": "nothing",
    "bide/results/q": {"value": 1},
}


@pytest.fixture(scope="module")
def url():
    with Mosquitto(Address("127.0.0.1", 0), ("ada", PASSWORD)) as broker:
        retained = [(topic, json.dumps(body), 1, True) for topic, body in (HOUSE | CHATTER).items()]
        multiple(retained, *broker.address, auth={"username": "ada", "password": PASSWORD})
        yield f"mqtt://{broker.address}"


def test_the_written_configuration_reads_each_device(url, tmp_path, monkeypatch):
    monkeypatch.setenv("BIDE_PASSWORD", PASSWORD)
    path = tmp_path / "bide.toml"
    init(path, url, "500ms", "ada")

    config = load_config(path)
    assert (config.broker.url, config.broker.credentials) == (url, ("ada", PASSWORD))
    assert path.stat().st_mode & 0o777 == 0o600
    assert config.alarms.health is True
    assert config.queries["first"].startswith("SELECT AVG(temperature) FROM *")
    assert {source.topic for source in config.sources} == {
        "tele/+/SENSOR", "zigbee2mqtt/#", "+/sensor/+/state", "rtl_433/pi/events",
        "v3/+/devices/+/up", "sensors/+", "home/+/+",
    }  # fmt: skip
    decoder = Decoder(config.sources)
    readings = {
        (event.source, name)
        for topic, body in (HOUSE | CHATTER).items()
        for event in decoder.decode(topic, json.dumps(body).encode(), 0)
        if isinstance(event, Reading)
        for name in event.values
    }
    assert readings == {
        ("shed/AM2301", "temperature"), ("upstairs/bath", "temperature"),
        ("upstairs/bath", "linkquality"), ("porch", "humidity"), ("Nexus-TH/1/9", "temperature"),
        ("bed", "moisture"), ("hall", "temperature"), ("loft", "temperature"), ("loft", "noise"),
    }  # fmt: skip


def test_a_refused_login_writes_nothing(url, tmp_path):
    with pytest.raises(BideError, match="refused: Not authorized; check --username"):
        init(tmp_path / "bide.toml", url, "1s")
    assert not list(tmp_path.iterdir())


def test_a_broker_that_is_not_there(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(BideError, match="cannot reach a broker"):
            init(tmp_path / "bide.toml", f"127.0.0.1:{unused.getsockname()[1]}", "1s")


def test_an_existing_file_is_kept(url, tmp_path):
    path = tmp_path / "bide.toml"
    path.write_text("mine")
    with pytest.raises(UsageError, match="--force"):
        init(path, url)
    assert path.read_text() == "mine"


def written(messages):
    survey = Survey()
    for second, topic, payload in messages:
        survey.hear(topic, payload.encode(), 1000 * second)
    return write_config({"url": "mqtt://broker"}, survey.findings())


def test_comments_show_fields_units_and_periods():
    text = written((second, "sensors/a", '{"temperature": 1}') for second in (0, 10, 30, 40))
    assert "#   a, every 10 seconds: temperature (°C)\n" in text


def test_a_tasmota_that_has_not_reported_yet_is_found_by_its_will():
    assert tomllib.loads(written([(0, "tele/a/LWT", "Online")]))["sources"] == [
        {"topic": "tele/+/SENSOR"}
    ]


def test_silence_gives_an_example():
    assert tomllib.loads(written([]))["sources"] == [{"topic": "sensors/+"}]


def test_odd_names_stay_text():
    config = tomllib.loads(written([(0, 'a"\\{b}/c', json.dumps({'from "x"\n[web]': 1}))]))
    assert config["sources"] == [{"topic": 'a"\\{b}/+'}]
    assert [field.name for field in parse(config["queries"]["first"], "first").fields] == [
        'from "x" [web]'
    ]


def test_a_shelly_is_named_by_its_topic():
    text = written(
        [
            (0, "shellies/ht-1/sensor/temperature", "19.5"),
            (0, "shellies/ht-1/sensor/humidity", "55"),
            (0, "plug/status/switch:0", '{"source": "init", "apower": 0}'),
            (9, "plug/status/switch:0", '{"source": "button", "apower": 8}'),
        ]
    )
    assert tomllib.loads(text)["sources"] == [
        {"topic": "+/status/+", "format": "shelly"},
        {"topic": "shellies/#", "format": "shelly"},
    ]
    assert "#   plug/switch:0, on change: power (W)\n" in text
    assert "#   ht-1/sensor: " in text


def test_sources_on_change_get_a_mean_over_time():
    text = written([(0, "zigbee2mqtt/hall", '{"temperature": 20}')])
    assert tomllib.loads(text)["queries"]["first"].startswith("SELECT TIME_AVG(temperature, HOLD)")
