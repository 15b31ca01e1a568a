"""`bide node update`, through a real gateway and Mosquitto, to bundles on real MicroPython."""

import json
import os
import pty
import subprocess
import tty
from contextlib import contextmanager

import pytest

from bide_node.agent import Agent
from bide_node.camera.wire import REFUSED
from bide_node.channel import Channel
from bide_node.codec import seal
from bide_node.limits import VERSION_TRAIT
from bide_node.update import UPDATE_START
from bide_node.update.slots import RECORD_FILE, SLOTS
from support.firmware import on_a_board
from support.flashing.board import Board
from support.flashing.nodes import PROBE, WIFI, flash, node_file
from support.processes import GatewayProcess, bide, eventually, free_port
from support.web import ask, get

QUERY = 'queries.q = "SELECT AVG(temperature) FROM * [ENOUGH 2 READINGS EACH] GROUP BY source"\n'
BATTERY = 'sensors = [{ driver = "battery", pin = 35 }]\n'
# The board's UART is this process's standard input.
ON_A_LINE = """
import io, rig, select
class Line:
    def __init__(self):
        self.file, self.poller = open(0, "r+b", 0), select.poll()
        self.write = self.file.write
    def poll(self, events):
        self.poller.register(self.file, events)
        return sum(each[1] for each in self.poller.poll(5))
    def read(self, length):
        data = b""
        while len(data) < length and self.poll(select.POLLIN):
            data += self.file.read(1)
        return data or None
rig.board.line = Line()
"""


@contextmanager
def flashed(micropython, file, board="esp32", prologue="import rig", stdin=None):
    folder = file.with_suffix("")
    flash("--config", file, "--out", folder, board=board)
    command = [micropython, "-c", f"{prologue}\nrig.run_main()"]
    with subprocess.Popen(command, cwd=folder, env=on_a_board("nowhere"), stdin=stdin) as node:
        try:
            yield folder
        finally:
            node.kill()


def source(gateway, name="lab/7"):
    sources = get(gateway, "/api/status")["sources"]
    return next((each for each in sources if each["name"] == name), None)


def version(gateway, name="lab/7"):
    return ((source(gateway, name) or {}).get("firmware") or {}).get("version")


def update(gateway, *arguments):
    keys = gateway.config.with_name("node-keys.json")
    return bide("node", "update", *arguments, "--gateway", gateway.config, "--keys", keys)


def announce(client, name, traits):
    agent = Agent([Channel("x")], 1000, 7, 0, traits)
    client.publish(f"bide/up/{name}", agent.next_message(0))


@pytest.mark.full
def test_a_node_with_a_login_of_its_own_gets_a_new_file(micropython, tmp_path):
    listen = f"127.0.0.1:{free_port()}"
    toml = f"{QUERY}broker = {{ listen = '{listen}', username = 'gateway', password = 'sword' }}\n"
    route = WIFI + f"broker = {{ url = 'mqtt://{listen}', gateway = 'bide.toml' }}\n"
    with GatewayProcess(tmp_path, None, toml) as gateway:
        file = node_file(tmp_path, "every = '1s'\nsleep = 'deep'\n" + PROBE, route)
        with flashed(micropython, file):
            before = eventually(lambda: version(gateway))
            node_file(tmp_path, "every = '200ms'\n" + BATTERY, route)
            done = bide("node", "update", "lab/7", "--config", file)
            assert done.returncode == 0, done.stderr
            assert done.stdout.endswith("lab/7: installed\n")
            now = source(gateway)
            assert (now["every_ms"], now["latest"]["battery"], now["tags"]) == (200, 3.7, {})
            assert f"lab/7: {before} -> {version(gateway)}, with {file}" in done.stdout
            assert "already runs" in update(gateway, "lab/7").stdout
            status = bide("status", "--config", gateway.config).stdout
            assert f"{version(gateway)} installed" in " ".join(status.split())


@pytest.mark.full
def test_over_a_serial_line_through_a_restart_of_the_gateway(micropython, tmp_path, gateway):
    board_end, port = pty.openpty()
    tty.setraw(port)
    running = gateway(f"{QUERY}serial = [{{ port = '{os.ttyname(port)}' }}]\n")
    line = "serial = { tx = 17, rx = 16 }\n"
    file = node_file(tmp_path, "every = '2s'\n" + PROBE, line)
    with flashed(micropython, file, prologue=ON_A_LINE, stdin=board_end):
        before = eventually(lambda: version(running))
        node_file(tmp_path, "every = '2s'\n" + BATTERY, line)
        assert "The gateway goes on" in update(running, "lab/7", "--no-wait").stdout
        running.process.kill()
        running.process.wait()
        running.start()
        done = update(running, "lab/7")
        assert "is already on its way" in done.stdout and done.stdout.endswith("installed\n")
        assert version(running) != before and source(running)["latest"]["battery"] == 3.7
    os.close(board_end)
    os.close(port)


@pytest.mark.full
def test_many_nodes_share_a_file_and_go_back_if_it_crashes(micropython, tmp_path, gateway, broker):
    running, route = gateway(QUERY), WIFI + f"broker.url = 'mqtt://{broker.address}'\n"
    a, b = (
        node_file(tmp_path, "every = '200ms'\n" + BATTERY, route, name).rename(
            tmp_path / f"{name}.toml"
        )
        for name in "ab"
    )
    with flashed(micropython, a), flashed(micropython, b):
        before = [eventually(lambda name=name: version(running, name)) for name in "ab"]
        (tmp_path / "bad.py").write_text("def sensors(): raise OSError('no such bus')")
        bad = node_file(tmp_path, "sensors = [{ driver = 'bad.py' }]", route)
        assert "is the file of 'lab/7'" in update(running, "a", "--config", bad).stderr
        done = update(running, "a", "b", "--config", bad)
        assert done.returncode == 1 and "not updated" in done.stderr
        assert "b: failed: the new version crashed: OSError: no such bus" in done.stdout
        assert [version(running, name) for name in "ab"] == before

        bide("source", "rename", "b", "barn", "--config", running.config)
        good = node_file(tmp_path, "every = '100ms'\n" + BATTERY, route)
        assert update(running, "a", "barn", "--config", good).returncode == 0
        assert [source(running, name)["every_ms"] for name in ("a", "barn")] == [100, 100]
        # The file now describes yet another node, so these keep their settings.
        node_file(tmp_path, PROBE, route, "c")
        assert update(running, "a", "barn").stdout.count("already runs") == 2


@pytest.mark.full
def test_a_camera_is_updated(micropython, tmp_path, gateway, broker, client):
    running = gateway("cameras.stages = []")
    route = WIFI + f"broker.url = 'mqtt://{broker.address}'\n"
    camera = "[camera]\nformat = 'grey'\nsize = '{}'\n"
    file = node_file(tmp_path, camera.format("QQVGA"), route)
    with flashed(micropython, file, "esp32-cam"):
        eventually(lambda: version(running))
        node_file(tmp_path, camera.format("QVGA"), route)
        assert update(running, "lab/7").stdout.endswith("installed\n")
        eventually(lambda: get(running, "/api/cameras")[0]["width"] == 320)
    # The released firmware is put back, which reports no version.
    client.publish("bide/camera/up/lab/7", seal(REFUSED, 7, (1,), b"no picture"))
    eventually(lambda: version(running) is None)


@pytest.mark.full
def test_flashing_again_removes_what_updates_left_and_outdates_them(micropython, tmp_path):
    file, keys = (
        node_file(tmp_path, route="serial = { tx = 17, rx = 16 }\n"),
        tmp_path / "node-keys.json",
    )
    with Board(micropython, tmp_path) as board:
        board.run(f"os.mkdir('{SLOTS[1]}'); open('{SLOTS[1]}/a', 'w').close()")
        board.run(f"open('{RECORD_FILE}', 'w').close()")
        flash("--config", file, "--out", tmp_path / "out")
        keys.write_text(keys.read_text().replace('"number": 0', '"number": 9'))
        flash("--config", file, "--port", board.port)
        files = board.files()
    assert not any(path.startswith((SLOTS[1], RECORD_FILE)) for path in files)
    first = json.loads((tmp_path / "out/bide_key.json").read_text())
    assert json.loads(files["bide_key.json"]) == first | {"number": 9}
    assert keys.stat().st_mode & 0o777 == 0o600


def test_a_node_without_a_key_is_sent_nothing(tmp_path, gateway, client):
    running = gateway("")
    announce(client, "released", None)
    announce(client, "lab/7", {VERSION_TRAIT: "1"})
    eventually(lambda: version(running))
    refusal = update(running, "released")
    assert refusal.returncode == 2 and "needs one more `bide flash`" in refusal.stderr
    assert "has no key for lab/7" in update(running, "lab/7").stderr
    assert "did you mean" in update(running, "lab/8").stderr

    # An update waits for a board, which is then given the released firmware.
    piece = {"version": "2", "pieces": ["HQAAAAA="]}
    assert ask(running.url, "PUT", "/api/firmware/released", piece).status == 400
    assert ask(running.url, "PUT", "/api/firmware/lab/7", piece).status == 200
    eventually(lambda: len(client.payloads("bide/down/lab/7")) == 2)
    announce(client, "lab/7", None)
    eventually(lambda: len(client.payloads("bide/down/lab/7")) >= 3)
    offers = [each.topic for each in client.messages if each.payload.startswith(UPDATE_START)]
    assert offers == ["bide/down/lab/7"]
    assert update(running, "lab/7", "--cancel").stdout == "lab/7: cancelled\n"
