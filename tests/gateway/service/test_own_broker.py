"""Bide's own Mosquitto acknowledges nothing that is then lost."""

import json
import socket
import threading
from contextlib import suppress

import pytest

from bide_tools.client import ApiClient
from support.processes import Client, GatewayProcess, eventually, free_port
from support.relay import PUBACK, encode, packets

TOML = """
broker.listen = "127.0.0.1:{port}"
[[sources]]
topic = "sensors/+"
availability = "status/+"
"""


def text(value):
    return len(value).to_bytes(2) + value.encode()


def connect(port, will_topic=None):
    """An MQTT 3.1.1 client with a clean session, and perhaps a retained will."""
    link = socket.create_connection(("127.0.0.1", port), timeout=10)
    flags, will = (b"\x2e", text(will_topic) + text("offline")) if will_topic else (b"\x02", b"")
    link.sendall(encode(0x10, text("MQTT") + b"\x04" + flags + b"\0\0" + text("") + will))
    return link


class EagerDevice(threading.Thread):
    """Publishes 0, 1, 2… whenever the port is open. Each is sent once, and awaits its PUBACK."""

    def __init__(self, port):
        super().__init__(daemon=True)
        self.acknowledged = []
        self.done = threading.Event()
        self._port, self._next = port, 0

    def run(self):
        while not self.done.wait(0.001):
            with suppress(OSError, StopIteration, IndexError), connect(self._port) as link:
                answers = packets(link)
                next(answers)
                while not self.done.wait(0.001):
                    number, self._next = self._next, self._next + 1
                    payload = json.dumps({"x": number}).encode()
                    link.sendall(encode(0x32, text("sensors/a") + b"\0\1" + payload))
                    if next(answers)[0] >> 4 == PUBACK:
                        self.acknowledged.append(number)

    def wait_for_more(self):
        count = len(self.acknowledged)
        eventually(lambda: len(self.acknowledged) > count + 20)


@pytest.mark.full
def test_all_that_is_acknowledged_around_a_start_and_a_stop_is_stored_once(tmp_path):
    port, folder = free_port(), tmp_path / "with a space"
    folder.mkdir()
    device = EagerDevice(port)
    device.start()
    with GatewayProcess(folder, None, TOML.format(port=port)) as running:
        device.wait_for_more()
        assert running.stop() == 0
        running.start()
        device.wait_for_more()
        device.done.set()
        device.join()
        status = ApiClient(running.url, None).status
        eventually(lambda: status().sources[0].latest["x"] >= device.acknowledged[-1])
        assert not (folder / "bide.broker.state").exists()
        assert running.stop() == 0
        stored = [each["x"] for each in running.export("--readings")]
    assert set(device.acknowledged) <= set(stored)
    assert len(stored) == len(set(stored))


@pytest.mark.full
def test_the_wills_that_a_stop_sets_off_lose_no_source(tmp_path):
    port = free_port()
    with GatewayProcess(tmp_path, None, TOML.format(port=port)) as running:
        status = ApiClient(running.url, None).status
        with connect(port, will_topic="status/a"), Client(("127.0.0.1", port)) as client:
            client.publish("sensors/a", {"x": 1}, retain=True)
            eventually(lambda: status().sources)
            assert running.stop() == 0
        running.start()
        with Client(("127.0.0.1", port)) as client:
            client.publish("sensors/b", {"x": 1})
        eventually(lambda: len(status().sources) == 2)
        assert [each.state for each in status().sources] == ["online", "online"]


def test_a_damaged_state_file_is_moved_aside(tmp_path):
    (tmp_path / "bide.broker.state").write_bytes(b"not a state file of Mosquitto's" * 10)
    with GatewayProcess(tmp_path, None, TOML.format(port=free_port())) as running:
        assert "bide.broker.state.damaged, to start without it" in running.log
