"""A greenhouse: Mosquitto, a gateway, a sleeping node, other makers' devices, a phone."""

import random
import subprocess
import threading
import time
from contextlib import contextmanager
from itertools import groupby

import pytest

from support.firmware import on_a_board
from support.flashing.nodes import WIFI, flash, node_file
from support.ntfy import Ntfy
from support.processes import eventually
from support.web import get

pytestmark = pytest.mark.full

CONFIG = """
windows.lost_after = "2s"
alarms = { health = ["lost"], gather = "1s", ignore = ["bench"] }
sources = [{ topic = "zigbee2mqtt/#" }, { topic = "tele/#", every = "1s" }]
queries.frost = "IF temperature < 1 FROM bench THEN 'frost' GROUP BY source"
queries.fan = "IF humidity > 90 FROM roof THEN 'damp'"
outputs.mqtt = [{ rule = "fan", topic = "cmnd/fan/POWER", on_true = "ON", on_false = "OFF" }]
"""
# The probe reads the file `air`. While the file `hold` exists, the board does not wake from the
# sleep that follows the first radio wake after a frost.
RIG = """
import os, time, rig

board, diary = rig.board, open("diary", "w")
(probe,) = board.probes.values()
convert, seen = probe.convert, []

def note(line):
    seen.append(line)
    diary.write(line + "\\n")
    diary.flush()

def measure():
    with open("air") as file:
        probe.celsius = float(file.read())
    note("frost" if probe.celsius < 0 else "mild")
    convert()

def sleep(length_ms):
    while "hold" in os.listdir() and "frost" in seen and "radio" in seen[seen.index("frost") :]:
        time.sleep_ms(20)
    time.sleep_ms(length_ms)

probe.convert, board.sleep = measure, sleep
board.radio = lambda is_on: is_on and note("radio")
rig.run_main()
"""


class SleepingNode:
    """The flashed bundle on unix MicroPython, with a fake board that sleeps deeply."""

    def __init__(self, micropython, folder, broker):
        sensors = "every = '2s'\nsleep = 'deep'\nsensors = [{ driver = 'ds18b20', pin = 4 }]\n"
        file = node_file(folder, sensors, f"{WIFI}broker.url = 'mqtt://{broker}'\n", "bench")
        self.folder = folder / "node"
        flash("--config", file, "--out", self.folder)
        self.set_air(5)
        (self.folder / "diary").touch()
        self._command = [micropython, "-c", RIG]

    def __enter__(self):
        self._process = subprocess.Popen(self._command, cwd=self.folder, env=on_a_board("nowhere"))
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def set_air(self, celsius):
        (self.folder / "next").write_text(str(celsius))
        (self.folder / "next").replace(self.folder / "air")

    def diary(self):
        return (self.folder / "diary").read_text().split()


@contextmanager
def tasmota_probe(client):
    """Reports while the event that this gives is set."""
    is_alive, is_over = threading.Event(), threading.Event()

    def report():
        while not is_over.wait(0.5):
            if is_alive.is_set():
                state = {"DS18B20": {"Temperature": -18.2}, "TempUnit": "C"}
                client.publish("tele/freezer/SENSOR", state)

    is_alive.set()
    thread = threading.Thread(target=report)
    thread.start()
    try:
        yield is_alive
    finally:
        is_over.set()
        thread.join()


def test_no_alarm_and_no_switch_is_lost(micropython, tmp_path, gateway, broker, client):
    chance = random.Random(13)

    def kill(meanwhile=lambda: None):
        running.process.kill()
        running.process.wait()
        meanwhile()
        running.start()

    def titles():
        """A message that a kill catches on its way may arrive twice, but is then the same."""
        messages = ((each["title"], each["message"]) for each in ntfy.messages)
        return [title for (title, _), _ in groupby(messages)]

    def expect(title):
        """The gateway is killed at some point between the cause and its message, or just after."""
        told.append(title)
        time.sleep(chance.uniform(0, 2))
        kill()
        assert eventually(lambda: len(titles()) >= len(told) and titles(), 90) == told

    def damp(humidity):
        # Two reports with one time would be taken for copies.
        time.sleep(0.002)
        state = {"humidity": humidity, "linkquality": 80, "last_seen": time.time_ns() // 10**6}
        client.publish("zigbee2mqtt/roof", state)

    def fan():
        return [command for command, _ in groupby(client.payloads("cmnd/fan/POWER"))]

    with Ntfy() as ntfy, tasmota_probe(client) as is_alive:
        running = gateway(
            CONFIG + f"[[outputs.apprise]]\nurl = '{ntfy.apprise_url()}'\nrules = ['frost']"
        )
        with SleepingNode(micropython, tmp_path, broker.address) as node:
            # The node has the rule once it reads without turning its radio on.
            eventually(lambda: client.results("frost") and node.diary()[-3:] == ["mild"] * 3)
            (node.folder / "hold").touch()
            node.set_air(-2.5)
            told = ["frost: bench"]
            assert eventually(titles) == told
            diary = node.diary()
            assert diary[diary.index("frost") :] == ["frost", "radio"]
            assert "bench: temperature was -2.5 °C" in ntfy.messages[0]["message"]
            (node.folder / "hold").unlink()

            node.set_air(5)
            expect("Cleared: frost: bench")

            # A frost comes while the gateway is dead, and then the phone's service is down.
            ntfy.is_down = True
            kill(lambda: (node.set_air(-1), eventually(lambda: node.diary()[-1] == "radio")))
            eventually(lambda: get(running, "/api/alarms"), 90)
            kill(lambda: setattr(ntfy, "is_down", False))
            expect("frost: bench")

        damp(95)
        eventually(lambda: fan() == [b"ON"])
        kill(lambda: [damp(humidity) for humidity in (60, 95) * 20 + (60,)])
        eventually(lambda: len(fan()) > 1)

        is_alive.clear()
        expect("Lost: freezer/DS18B20")
        is_alive.set()
        expect("Back: freezer/DS18B20")

    assert fan() == [b"ON", b"OFF"]
    history = get(running, "/api/alarms/history")
    assert [(each["title"], each["state"]) for each in reversed(history)] == [
        ("frost: bench", "cleared"),
        ("frost: bench", "open"),
        *[("damp", "cleared")] * 21,
        ("Lost: freezer/DS18B20", "cleared"),
    ]
