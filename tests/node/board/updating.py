"""A flashed board on real MicroPython and littlefs, whose UART leads to the real engine."""

import json
import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from bide.engine import Configure
from bide.events import NodeFrame
from bide.service.updates import Updates
from bide_node.gateway_side import Announcement, decode
from bide_node.limits import MAX_FRAME_BYTES
from bide_node.port import serial
from bide_node.update import UPDATE_START
from bide_tools.flash.bundle import build, write_folder
from bide_tools.flash.keys import KEYS_FILE, Keys, with_key
from bide_tools.flash.node import load_node
from bide_tools.flash.profiles import load_profile
from bide_tools.flash.update import locked_pieces
from support.engines import Live
from support.firmware import on_a_board

NAME = "shed"
SECRET = "correct horse"
_QUERY = "SELECT MEDIAN(x), MEDIAN(y) FROM * [ENOUGH 4 READINGS EACH] GROUP BY source"
_NODE = """name = "{name}"
serial = {{ tx = 17, rx = 16 }}
sensors = [{{ driver = "probe.py" }}]
{keys}
"""
_DRIVER = """import rig, time
from bide_node.channel import Channel
from bide_node.port.sensor import Sensor
PASSWORD = {secret!r}
def sensors():
    misbehave("at_start")
    return [Sensor(Channel(each, decimals=0), lambda n=each: read(n)) for each in {channels!r}]
def misbehave(when):
    if {is_new}:
        exec(rig.board.scenario.get(when, ""), globals())
def read(name):
    misbehave("at_read")
    return rig.board.reading(name)
"""


class Version:
    """A node's bundle, whose driver has a channel for each letter of `channels`.

    The driver of a new version also runs a scenario's statements `at_start` and `at_read`.
    """

    def __init__(self, folder, channels, keys, is_new=True):
        file = folder / "node.toml"
        file.write_text(_NODE.format(name=NAME, keys=keys))
        (folder / "probe.py").write_text(
            _DRIVER.format(channels=channels, is_new=is_new, secret=SECRET)
        )
        node = with_key(load_node(file, load_profile("esp32")), file)
        self.name, self.bundle = node.settings["version"], build(node, is_update=True)
        self.key = Keys(folder / KEYS_FILE).read()[NAME].key
        self.folder = folder / self.name
        write_folder(self.bundle, self.folder)
        self.pieces = cache(lambda number=1: locked_pieces(self.bundle, self.key, number))


class Gateway:
    """The engine and the updates, as the service joins them.

    `script` gives, by the second, what to do to this gateway. `tamper` is given the time and each
    message in either direction, and gives the messages that arrive in its place.
    """

    def __init__(self, script, tamper=lambda seconds, message: [message]):
        self.live = Live(_QUERY)
        self.readings, self.sent, self.outcomes = set(), [], []
        self._script, self._tamper = sorted(script.items()), tamper
        self._answers = []
        self.restart()

    @property
    def firmware(self):
        return self.updates.find(NAME)

    def restart(self):
        self.updates = Updates(self.live.engine, self.live.store, self._step, self._send)

    def update(self, version, pieces=None):
        self.outcomes.append(self.firmware.update)
        self.updates.start(NAME, version.name, pieces or version.pieces())
        # The node is asleep, or is just now speaking.
        self._answers.clear()

    def answer(self, seconds, data):
        while self._script and self._script[0][0] <= seconds:
            self._script.pop(0)[1](self)
        self.live.wait_until(seconds)
        (packet,) = serial.Splitter(MAX_FRAME_BYTES).feed(data)
        for message in self._tamper(seconds, serial.read_address(packet)[2]):
            self._configurations = []
            self.updates.hear(NodeFrame(NAME, message), 0)
            self._answers += self._configurations
        answers, self._answers = self._answers, []
        self.sent += answers
        arrived = [each for answer in answers for each in self._tamper(seconds, answer)]
        return b"".join(
            serial.frame(serial.address(serial.DOWN, NAME.encode(), each)) for each in arrived
        )

    def _send(self, name, message, is_camera):
        self._answers.append(message)

    def _step(self, frame, now_ms):
        effects = self.live.step(frame)
        self._configurations = [each.payload for each in effects if isinstance(each, Configure)]
        if not frame.payload.startswith(UPDATE_START):
            message, node = decode(frame.payload), self.live.engine.sources[NAME].node
            if not isinstance(message, Announcement) and message.seq <= node.acknowledged:
                names = [name for name, _ in node.channels]
                self.readings |= {
                    pair for _, row in message.rows for pair in zip(names, row, strict=True)
                }


class Life:
    """What became of a board. See updated_life.py for the rest of its attributes."""

    def __init__(self, gateway, report, console):
        vars(self).update(report)
        self.gateway, self.console = gateway, console
        self.update, self.version = gateway.firmware.update, gateway.firmware.version

    def undelivered(self, channel, before_seconds):
        return [
            value
            for value, (name, at_ms) in enumerate(self.read, 1)
            if name == channel and at_ms < 1000 * before_seconds
            if (name, value) not in self.gateway.readings
        ]


@contextmanager
def boards(micropython):
    """Gives a function that flashes a version, and runs it against a gateway for some seconds."""
    command = [micropython, "-X", "heapsize=8m", Path(__file__).with_name("updated_life.py")]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}

    def run(version, gateway, seconds, cut_at_write=None, blocks=64, **faults):
        scenario = {
            "folder": str(version.folder),
            "files": list(version.bundle),
            "length_ms": 1000 * seconds,
            "blocks": blocks,
            "cut_at_write": cut_at_write,
            # This sets only how finely the UART is polled.
            "settings": {"sleep": "deep"},
        }
        print(json.dumps(scenario | faults), file=board.stdin, flush=True)
        console = ""
        for line in board.stdout:
            kind, _, rest = line.partition(" ")
            if kind == "report":
                return Life(gateway, json.loads(rest), console)
            if kind == "line":
                now_ms, data = rest.split()
                answer = gateway.answer(int(now_ms) / 1000, bytes.fromhex(data))
                print(answer.hex(), file=board.stdin, flush=True)
            else:
                console += line
        raise AssertionError(console)

    with subprocess.Popen(command, env=on_a_board("nowhere"), text=True, **options) as board:
        try:
            yield run
        finally:
            board.kill()
