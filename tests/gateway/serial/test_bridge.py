"""`bide run` with motes on ptys."""

import os
import sqlite3
import struct
import subprocess
import time
from contextlib import closing

import pytest

from bide_node.agent import Agent
from bide_node.channel import Channel
from bide_node.plan import decode_config
from support import firmware
from support.motes.cable import Cable, active_message, messages_in, tinyos_frame, up
from support.processes import eventually

SUMS = 'queries.q = "SELECT SUM(x) FROM * [ENOUGH 2 READINGS EACH] GROUP BY source"\n'


@pytest.fixture
def cable(tmp_path):
    with Cable(tmp_path / "mote") as plugged:
        yield plugged


def wait_for_port(gateway, cable, times=1):
    eventually(lambda: gateway.log.count(f"reading {cable.path} ") == times)


def start(gateway, cable, more=""):
    running = gateway(f'{SUMS}[[serial]]\nport = "{cable.path}"\n{more}')
    wait_for_port(running, cable)
    return running


def new_agent(boot=1):
    return Agent([Channel("x", decimals=0)], 1000, boot, now_ms())


def now_ms():
    return time.time_ns() // 1_000_000


def exchange(agent, cable):
    cable.write(up("mote", agent.next_message(now_ms())))
    agent.configure(*messages_in(cable.read_frame()))


def sums(client):
    return [(each["source"], each["value"]) for each in client.results("q")]


def test_a_frame_is_acknowledged_only_once_it_is_committed(gateway, cable, client):
    running, agent = start(gateway, cable), new_agent()
    exchange(agent, cable)
    agent.step([1])
    agent.step([2])
    message = agent.next_message(now_ms())
    with closing(sqlite3.connect(running.store, timeout=30)) as other:
        other.execute("BEGIN IMMEDIATE")
        cable.write(b"\x7e\xb1noise\x7d" + up("mote", message))
        assert not cable.has_data(0.4)
    assert decode_config(*messages_in(cable.read_frame()))[:2] == (1, 1)
    running.process.kill()
    running.process.wait()
    assert [each["value"] for each in running.export()] == [3]
    assert client.payloads("bide/down/mote") == []


@pytest.mark.full
def test_an_unplugged_node_goes_on_where_it_was_and_may_move_to_the_broker(gateway, cable, client):
    running, agent = start(gateway, cable), new_agent()
    exchange(agent, cable)
    agent.step([1])
    agent.step([2])
    cable.write(up("mote", agent.next_message(now_ms())))
    cable.read_frame()
    cable.unplug()
    eventually(lambda: "it is not plugged in" in running.log)
    agent.step([3])
    agent.step([4])
    cable.plug()
    wait_for_port(running, cable, times=2)
    agent.rewind()
    exchange(agent, cable)
    exchange(agent, cable)
    assert agent.settled()
    eventually(lambda: sums(client) == [("mote", 3), ("mote", 7)])

    client.publish("bide/up/mote", new_agent(boot=2).next_message(0))
    assert decode_config(eventually(lambda: client.payloads("bide/down/mote"))[0])[0] == 2
    assert running.stop() == 0


@pytest.mark.full
def test_tinyos_and_contiki_motes_side_by_side(gateway, cable, client, tmp_path):
    with Cable(tmp_path / "sink") as sink:
        running = start(
            gateway,
            cable,
            f"""format = "tinyos"
            messages = [{{ type = 6, layout = "nx_uint16_t x;", convert.x = "sht11_temperature" }}]
            [[serial]]
            port = "{sink.path}"
            format = "contiki"
            messages = [{{ line = "{{node}} says {{x}}" }}]
            [[serial]]
            port = "{cable.path}.absent"
            """,
        )
        wait_for_port(running, sink)
        cable.write(bytes(range(256)) * 10)
        eventually(lambda: "check baud (115200), format (tinyos)" in running.log)
        cable.write(active_message(6, struct.pack(">H", 5960), 3, b"\x44\x09"))
        assert cable.read_frame() == tinyos_frame(b"\x09", b"\x43")
        cable.write(active_message(6, struct.pack(">H", 6060), 3))
        sink.write(b"Starting\n4.0 says 1.5\n4.0 says 2\n")
        eventually(lambda: len(running.export("--readings")) == 4)
    readings = [(each["source"], each["x"]) for each in running.export("--readings")]
    assert sorted(readings) == [
        ("contiki/4.0", 1.5),
        ("contiki/4.0", 2),
        ("tinyos/3", 20),
        ("tinyos/3", 21),
    ]
    assert running.log.count(".absent") == 1


NODE = """
from bide_node.channel import Channel
from bide_node.port.node import Node
from bide_node.port.sensor import Sensor
from bide_node.port.serial import Line

counter = iter(range(1, 7))
node = Node("wired", [Sensor(Channel("x"), lambda: next(counter))], 50, Line(open({}, "r+b")))
node.introduce(30_000)
for _ in range(6):
    node.tick(True)
assert node.stop(30_000)
"""


def test_a_real_micropython_node(micropython, gateway, cable, client):
    start(gateway, cable)
    os.set_blocking(cable.end, False)
    command = [micropython, "-c", NODE.format(cable.end)]
    subprocess.run(command, env=firmware.environment(), pass_fds=[cable.end], check=True)
    eventually(lambda: sums(client)[:3] == [("wired", 3), ("wired", 7), ("wired", 11)])
