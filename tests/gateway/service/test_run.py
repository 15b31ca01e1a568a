"""`bide run` as a process, with real Mosquitto and real MicroPython."""

import json
import socket
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from bide.events import BrokerChange, Disconnected, Reconnected
from bide.service.journal import decode_event, replay_journal
from bide.service.store.reader import StoreReader
from bide_node.channel import Channel
from bide_node.port.mqtt import Broker
from bide_node.port.node import Node
from bide_node.port.sensor import Sensor
from support import firmware
from support.processes import Client, GatewayProcess, bide, eventually, free_port
from support.sizes import sizes

SENSORS = '[[sources]]\ntopic = "sensors/+"\nevery = "200ms"\n'
THREE = (
    '[queries]\nq = "SELECT SUM(x) FROM * [ENOUGH 3 READINGS EACH WITHIN 1 HOUR] GROUP BY source"'
)


def test_json_readings_give_one_result_everywhere(gateway, client):
    running = gateway(SENSORS + THREE)
    for x in (1, 2, 4):
        client.publish("sensors/a", {"x": x})
    (result,) = eventually(lambda: client.results("q"))
    assert " ".join(result) == (
        "query source name start end value margin used expected rejected closed_by revision flags"
    )
    assert [result[key] for key in ("source", "name", "value", "used")] == ["a", "sum_x", 7, 3]
    assert running.stop() == 0
    assert running.export() == [result]
    assert [each["x"] for each in running.export("--readings")] == [1, 2, 4]
    eventually(lambda: client.payloads("bide/status") == [b"online", b"offline"])


@pytest.mark.full
def test_a_deadline_fires_in_silence(gateway, client):
    gateway(SENSORS + '[queries]\nq = "SELECT AVG(x) FROM * [ENOUGH 9 READINGS WITHIN 400 MS]"')
    client.publish("sensors/a", {"x": 12})
    eventually(lambda: len(client.results("q")) >= 2)
    first, second = client.results("q")[:2]
    assert (first["value"], first["closed_by"], second["value"]) == (12, "deadline", None)


@pytest.mark.parametrize("killed", [False, True])
def test_a_restart_keeps_the_open_window_and_counts_nothing_twice(gateway, client, killed):
    running = gateway(SENSORS + THREE)
    first = {"x": 1, "seq": 0, "boot": "A"}
    client.publish("sensors/a", first)
    client.publish("sensors/a", {"x": 10}, retain=True)
    eventually(lambda: len(running.export("--readings")) == 2)
    if killed:
        running.process.kill()
    running.stop()
    client.publish("sensors/a", first)
    running.start()
    client.publish("sensors/a", {"x": 30})
    (result,) = eventually(lambda: client.results("q"))
    assert (result["value"], result["used"]) == (41, 3)


@pytest.mark.full
def test_what_is_sent_while_the_gateway_is_away_arrives_once(gateway, client):
    running = gateway(SENSORS + '[[sources]]\ntopic = "sensors/#"\n')
    running.stop()
    for x in range(300):
        client.publish("sensors/a", {"x": x})
    running.start()
    eventually(lambda: len(running.export("--readings")) >= 300)
    running.stop()
    assert [each["x"] for each in running.export("--readings")] == list(range(300))


@pytest.mark.full
def test_repeats_that_device_formats_define_count_once(gateway, client):
    running = gateway(
        '[[sources]]\ntopic = "zigbee2mqtt/#"\n[[sources]]\ntopic = "rtl_433/+/events"\n'
        '[[sources]]\ntopic = "sensors/+"\n[aliases]\n"Acurite*" = "porch"'
    )
    for _ in range(3):
        client.publish("zigbee2mqtt/hall", {"temperature": 20, "last_seen": "2026-01-05T08:00:00Z"})
    for radio, celsius in [(11, 5)] * 3 + [(73, 6)] * 3:
        packet = {"model": "Acurite-Tower", "id": radio, "channel": "A", "temperature_C": celsius}
        client.publish("rtl_433/pi/events", packet)
    for boot, seq, x in [("A", 1, 2), ("A", 1, 2), ("A", 2, 3), ("B", 1, 1), ("B", 2, 0)]:
        client.publish("sensors/s", {"temperature": x, "boot": boot, "seq": seq})
    eventually(lambda: any(each["temperature"] == 0 for each in running.export("--readings")))
    kept = [(each["source"], each["temperature"]) for each in running.export("--readings")]
    assert kept == [("hall", 20), ("porch", 5), ("porch", 6), *(("s", x) for x in (2, 3, 1, 0))]


@pytest.mark.full
def test_bad_messages_are_logged_sparingly_and_stop_nothing(gateway, client):
    running = gateway(SENSORS + THREE)
    for payload in [b"", b"\x12junk-junk-junk", b"\xf2" * 20, bytes(100_000)] * 25:
        client.publish("bide/up/bad", payload)
        client.publish("sensors/a", b"{" + payload)
    for x in (1, 1, 1):
        client.publish("sensors/a", {"x": x})
    assert eventually(lambda: client.results("q"))[0]["value"] == 3
    for reason in ("malformed frame", "unknown frame version", "oversized frame"):
        assert running.log.count(reason) == 1
    assert len(running.log.splitlines()) < 12


@pytest.mark.full
def test_the_gateway_outlives_its_broker(gateway, broker):
    running = gateway(SENSORS + THREE)
    broker.stop()
    eventually(lambda: running.health() == 503)
    broker.start()
    eventually(lambda: running.health() == 200)
    with Client(broker.address) as client:
        for x in (1, 2, 3):
            client.publish("sensors/a", {"x": x})
        assert eventually(lambda: client.results("q"))[0]["value"] == 6


def test_bide_starts_and_stops_a_broker_of_its_own(tmp_path):
    address = ("127.0.0.1", free_port())
    with GatewayProcess(tmp_path, None, f'broker.listen = "127.0.0.1:{address[1]}"\n') as running:
        with Client(address) as client:
            eventually(lambda: client.payloads("bide/status") == [b"online"])
        assert running.stop() == 0
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(address)


def test_its_own_broker_asks_for_the_password(tmp_path):
    port = free_port()
    toml = f'[broker]\nlisten = "127.0.0.1:{port}"\nusername = "u"\npassword = "sesame"'
    with GatewayProcess(tmp_path, None, toml) as running:
        good, bad = (
            Node(word, [Sensor(Channel("x"), lambda: 1)], 10, Broker("127.0.0.1", port, "u", word))
            for word in ("sesame", "barley")
        )
        assert good.stop(20_000)
        eventually(lambda: not bad.stop(100) and bad.link.failures)
        assert not bad.agent.known_to_gateway
        running.stop()
    assert "sesame" not in running.log


def test_a_second_gateway_cannot_share_a_store(gateway):
    done = bide("run", gateway("").config)
    assert done.returncode == 1
    assert "another gateway" in done.stderr


def test_a_store_from_a_newer_release_is_left_alone(gateway):
    running = gateway("")
    running.stop()
    with closing(sqlite3.connect(running.store)) as store:
        assert store.execute("PRAGMA user_version").fetchone() == (2,)
        store.execute("PRAGMA user_version = 99")
    done = bide("run", running.config)
    assert done.returncode == 2
    assert "schema 99" in done.stderr


@sizes("ticks", 5_004, 100_000)
def test_a_node_endures_in_64_kb_and_the_journal_replays(
    gateway, broker, micropython, tmp_path, ticks
):
    """It runs from .mpy, as `bide flash` compiles it."""
    program = Path(__file__).parents[2] / "node" / "endurance.py"
    library = firmware.pack_for(program, tmp_path / "lib")
    select = "SELECT AVG(a), MIN(b), MAX(c), SUM(d) FROM *"
    running = gateway(f'[queries]\nq = "{select} [ENOUGH 10 READINGS EACH] GROUP BY source"')
    main = f"import bide_start; bide_start.main({broker.address.port}, {ticks})"
    command = [micropython, "-X", "heapsize=64k", "-c", main]
    done = subprocess.run(
        command, env=firmware.environment(library), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    print(report)
    assert max(report["free"]) - min(report["free"]) <= 512
    assert report["merges"] > 0
    assert report["usable"] >= 9 * (report["messages"] + report["merges"])
    running.stop()
    with StoreReader.open(running.store) as store:
        stored = list(store.all_results())
        replayed = {(each.start, each.name): each for each in replay_journal(store)}
        assert store.sources()[0].readings == 4 * report["usable"]
    assert msgspec.json.encode(list(replayed.values())) == msgspec.json.encode(stored)


@pytest.mark.full
def test_export_finds_the_folders_configuration(gateway, client, tmp_path, monkeypatch):
    gateway(SENSORS)
    client.publish("sensors/a", {"x": 7})
    monkeypatch.chdir(tmp_path)
    assert json.loads(eventually(lambda: bide("export", "--readings").stdout))["x"] == 7


@pytest.mark.full
def test_the_engine_is_told_when_the_broker_goes_and_returns(gateway, broker, tmp_path):
    gateway("")

    def changes():
        with StoreReader.open(tmp_path / "bide.db") as reader:
            events = [decode_event(encoded) for _, encoded in reader.journal()]
        return [each for each in events if isinstance(each, BrokerChange)]

    eventually(lambda: changes()[-1:] == [Reconnected()])
    broker.stop()
    eventually(lambda: changes()[-1:] == [Disconnected()])
    broker.start()
    eventually(lambda: changes()[-3:] == [Reconnected(), Disconnected(), Reconnected()])
