import os
import shutil
import socket
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from bide.config import Config, StoreConfig
from bide.config.addresses import Address
from bide.config.broker import BrokerConfig
from bide.records import Source, SourceCounters
from bide.service.broker import client as mqtt_client
from bide.service.broker.logins import Logins
from bide.service.broker.mosquitto import Mosquitto
from bide.service.store.writer import Store
from bide.service.tls import TlsListener
from bide.vision.config import CamerasConfig
from bide_tools.doctor import broker as broker_checks
from bide_tools.doctor import cameras, clock, security, serial_ports, store
from bide_tools.doctor.checkup import check_up
from support.certificates import Authority
from support.processes import bide, eventually, free_port
from support.relay import MosquittoWith, Relay

NOW_MS = 1_800_000_000_000


def told(findings):
    return "\n".join(f"{each.level}: {each.text}. {each.advice}" for each in findings)


def about(address, login=""):
    return told(broker_checks.check(BrokerConfig(f"mqtt://{login}{address}"), gateway_runs=False))


def test_a_running_gateway_is_left_alone(gateway, client):
    running = gateway("""
        sources = [{ topic = "#" }]
        queries.q = "SELECT LAST(x) FROM * [LAST 1 READINGS]"
    """)
    done = bide("doctor", "--config", running.config)
    assert done.returncode == 0, done.stdout
    assert "accepts Bide, with MQTT 5" in done.stdout
    assert "ok    broker  it keeps at least 3,000 messages" in done.stdout
    assert "in use by a gateway" in done.stdout
    client.publish("lab", {"x": 1})
    eventually(lambda: client.results("q"))
    assert [each.topic for each in client.messages] == ["bide/status", "lab", "bide/results/q"]
    assert "lost the broker" not in running.log


def test_with_no_configuration_nothing_is_contacted(monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    subjects = [subject for subject, _ in check_up(None)]
    assert list(dict.fromkeys(subjects)) == ["broker", "store", "clock", "serial"]


def test_exit_status(tmp_path):
    config = tmp_path / "bide.toml"
    config.write_text(f"broker.url = 'mqtt://me:hunter2@127.0.0.1:{free_port()}'")
    done = bide("doctor", config)
    assert done.returncode == 1
    assert "Connection refused\n              Start the broker." in done.stdout
    assert "hunter2" not in done.stdout
    assert list(tmp_path.iterdir()) == [config]
    assert bide("doctor", tmp_path / "none.toml").returncode == 2


def test_the_queue_of_a_mosquitto_as_installed_is_measured():
    with MosquittoWith() as mosquitto:
        report = about(mosquitto.address)
    assert "warn: it keeps 1,000 messages for a gateway that is away" in report
    assert "`max_queued_messages 100000`" in report


def test_a_broker_that_sends_few_at_once(monkeypatch):
    # Mosquitto lets a client's Receive Maximum override its own setting, so ask it for few.
    monkeypatch.setattr(mqtt_client, "QUEUED_MESSAGES", 20)
    with MosquittoWith("max_queued_messages 100", "set_tcp_nodelay true") as mosquitto:
        assert "warn: it sends only 20 messages before" in about(mosquitto.address)


@pytest.mark.parametrize(
    ("setting", "finding"),
    [
        ("max_qos 0", "FAIL: it does not offer QoS 1"),
        ("retain_available false", "FAIL: it does not offer retained messages"),
        ("max_packet_size 1000", "warn: it takes no message over 1,000 bytes"),
    ],
)
def test_a_restricted_broker(setting, finding):
    with MosquittoWith(setting) as mosquitto:
        assert finding in about(mosquitto.address)


def test_access_rules_that_bar_the_probe(tmp_path):
    (tmp_path / "acl").write_text("topic readwrite bide/#\n")
    with MosquittoWith(f"acl_file {tmp_path / 'acl'}") as mosquitto:
        report = about(mosquitto.address)
    assert "skip: its limits could not be measured: it refused" in report
    assert "ok: its access rules let Bide publish" in report


@pytest.mark.parametrize("v5", ["pass", "refuse"])
def test_read_only_access_rules(tmp_path, v5):
    (tmp_path / "acl").write_text("topic read #\n")
    with MosquittoWith(f"acl_file {tmp_path / 'acl'}") as mosquitto, Relay(mosquitto, v5) as relay:
        assert "warn: Bide may not publish on bide/doctor" in about(relay.address)


def test_a_broker_that_speaks_only_3_1_1():
    with MosquittoWith("set_tcp_nodelay true") as mosquitto, Relay(mosquitto, "refuse") as relay:
        report = about(relay.address)
    assert "accepts Bide, but only with MQTT 3.1.1. Bide works, but" in report
    assert "warn: it keeps 1,000 messages" in report
    assert "warn: it sends only 20 messages before" in report


def test_the_probe_keeps_within_a_small_receive_maximum():
    settings = "max_inflight_messages 5", "set_tcp_nodelay true"
    with MosquittoWith(*settings) as mosquitto, Relay(mosquitto) as relay:
        assert "it keeps 1,000 messages" in about(relay.address)
    assert relay.most_in_flight <= 5


def test_credentials():
    with Mosquitto(Address("127.0.0.1", 0), ("me", "hunter2")) as mosquitto:
        assert "ok: it keeps at least 3,000" in about(mosquitto.address, "me:hunter2@")
        assert "refuses Bide: Not authorized. Check [broker] username" in about(mosquitto.address)


@pytest.mark.parametrize(
    ("answer", "finding"),
    [
        (b"\x20\x02\x00\x01", "Unsupported protocol version. Bide needs MQTT 5"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "it hung up. Check the port"),
        (b"\x20\x01\x00", "it hung up. Check the port"),
        (b"", "it hung up. Check the port"),
    ],
)
def test_something_else_on_the_port(answer, finding):
    def serve():
        # Once for MQTT 5, and once for 3.1.1.
        for _ in range(2):
            with server.accept()[0] as connection:
                connection.recv(1000)
                connection.sendall(answer)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        assert finding in about(Address(*server.getsockname()))


def test_a_silent_broker(monkeypatch):
    monkeypatch.setattr(mqtt_client, "ANSWER_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert "it did not answer" in about(Address(*server.getsockname()))


def test_the_port_of_a_broker_that_bide_would_run():
    with socket.create_server(("127.0.0.1", 0)) as server:
        config = BrokerConfig(listen=f"127.0.0.1:{server.getsockname()[1]}")
        assert f'url = "mqtt://{config.listen}"' in told(broker_checks.check(config, False))
    assert "is free" in told(broker_checks.check(config, False))


@pytest.fixture
def stored(tmp_path):
    with Store(tmp_path / "bide.db") as writer:
        writer.save_source(Source("lab", counters=SourceCounters(heard_ms=2 * NOW_MS)))
        for _ in range(100):
            writer.save_event(0, bytes(1000))
        writer.commit()
    return tmp_path / "bide.db"


def test_a_store_that_is_damaged_foreign_or_misplaced(stored):
    assert "FAIL" not in told(store.check(stored)[0])
    assert "is not a folder" in told(store.check(stored / "bide.db")[0])
    stored.write_bytes(stored.read_bytes()[:-8192] + b"\xff" * 8192)
    assert f"FAIL: {stored} is damaged" in told(store.check(stored)[0])
    stored.write_text("time,x\n" * 100)
    assert "FAIL: cannot open the store" in told(store.check(stored)[0])


def test_a_disk_that_is_full_barred_and_in_memory(stored, monkeypatch):
    mounts = stored.with_name("mounts")
    mounts.write_text(f"/dev/a / ext4 rw 0 0\ntmpfs {stored.resolve().parent} tmpfs rw 0 0\n")
    monkeypatch.setattr(store, "_MOUNTS", mounts)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2_000_000))
    monkeypatch.setattr(os, "access", lambda path, _: Path(path) != stored)
    report = told(store.check(stored)[0])
    assert "FAIL: 2 MB free" in report
    assert f"FAIL: this user cannot write to {stored}" in report
    assert "will be gone after a reboot" in report


@pytest.mark.parametrize(
    ("now_ms", "is_synchronised", "level"),
    [(NOW_MS, True, "ok"), (NOW_MS, None, "ok"), (NOW_MS, False, "warn"), (12_000, False, "FAIL")],
)
def test_the_clock(now_ms, is_synchronised, level):
    assert clock.judge(now_ms, now_ms, is_synchronised).level == level


def test_a_clock_that_is_behind_the_store(stored):
    config = Config(broker=BrokerConfig(listen="127.0.0.1:0"), store=StoreConfig(str(stored)))
    assert "is before the last stored message" in dict(check_up(config))["clock"].text


def test_serial_ports(monkeypatch, tmp_path):
    mine, barred = tmp_path / "ttyUSB0", tmp_path / "ttyUSB1"
    barred.touch()
    ports = [
        SimpleNamespace(device=str(device), vid=vid, description="CP2102\x1b[2J")
        for device, vid in ((barred, 0x10C4), (mine, 0x10C4), (tmp_path / "ttyS0", None))
    ]
    monkeypatch.setattr(serial_ports, "comports", lambda: ports)
    monkeypatch.setattr(os, "access", lambda device, _: device == str(mine))
    usable, unusable = serial_ports.check()
    assert usable.describe("serial") == rf"ok    serial  {mine}: CP2102\x1b[2J"
    assert f"usermod -aG {barred.group()} $USER" in unusable.advice


def test_a_broker_with_tls(tmp_path):
    authority, any_port = Authority(tmp_path), Address("127.0.0.1", 0)
    with Mosquitto(any_port, tls=TlsListener(any_port, *authority.issue())) as mosquitto:
        url = f"mqtts://{mosquitto.tls.address}"
        assert "set [broker] ca_file" in told(broker_checks.check(BrokerConfig(url), False))
        missing = BrokerConfig(url, ca_file=str(tmp_path / "none.crt"))
        assert "FAIL: broker.ca_file: cannot read" in told(broker_checks.check(missing, False))
        trusting = BrokerConfig(url, ca_file=str(authority.file))
        assert "accepts Bide" in next(broker_checks.check(trusting, False)).text
        clashing = BrokerConfig(listen=str(any_port), tls_listen=str(mosquitto.tls.address))
        assert "FAIL: cannot listen on" in told(broker_checks.check(clashing, False))


@pytest.mark.parametrize(("days", "level"), [(90, "ok"), (5, "warn"), (-1, "FAIL")])
def test_a_certificate_that_runs_out(tmp_path, days, level):
    certificate, key = map(str, Authority(tmp_path).issue(days=days))
    config = BrokerConfig(tls_listen="127.0.0.1:0", certificate_file=certificate, key_file=key)
    assert [each.level for each in security.check(config, "")] == [level]


def test_passwords_in_the_clear_and_logins(tmp_path):
    store = str(tmp_path / "bide.db")
    Logins(store).grant("lab/7")
    Logins(store).grant_site("north")
    exposed = BrokerConfig(listen="0.0.0.0:1883", username="me", password="hunter2")
    report = told(security.check(exposed, store))
    assert "warn: passwords reach 0.0.0.0:1883 in the clear" in report
    assert "nodes with a login of their own: 1; sites: 1" in report
    assert not list(security.check(BrokerConfig("mqtts://me:hunter2@hub"), store))


def test_cameras_need_their_extra(monkeypatch):
    wanted = CamerasConfig(stages=("persons",))
    assert told(cameras.check(wanted)).startswith("ok")
    monkeypatch.setattr("bide.vision.extra.find_spec", lambda name: None)
    assert told(cameras.check(wanted)).startswith("FAIL: cameras need the vision extra")
    assert not list(cameras.check(CamerasConfig()))
