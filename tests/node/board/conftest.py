import json
import subprocess
from pathlib import Path

import pytest

from bide.engine import Configure
from bide.events import NodeFrame
from bide_node.gateway_side import Delivery, append_command, decode, encode_config
from bide_node.limits import MAX_FRAME_BYTES, SPILL_PAGES
from bide_node.plan import decode_config
from bide_node.port import serial
from support.engines import ORIGIN, Live
from support.firmware import on_a_board

EVERY_SECONDS = 30
YEAR_2000_MS = 946_684_800_000


class Life:
    """What became of a node, which spoke over its UART to the real engine."""

    def __init__(self, query, outage, command, later):
        self.gateway = Live(*query.split("; "), every=EVERY_SECONDS)
        self.frames = {}
        self.configs, self.heard_ticks = [], []
        self.heard_at_seconds = []
        self.unheard_at_seconds = []
        self._outage = outage
        self._command = command
        self._later = dict(later)

    def answer(self, seconds, data):
        if seconds // EVERY_SECONDS in self._outage:
            self.unheard_at_seconds.append(seconds)
            return b""
        (packet,) = serial.Splitter(MAX_FRAME_BYTES).feed(data)
        _, name, message = serial.read_address(packet)
        if isinstance(delivery := decode(message), Delivery):
            self.heard_at_seconds.append(seconds)
            packed = delivery.frame.pack()
            assert self.frames.setdefault((delivery.boot, delivery.seq), packed) == packed
        for tick in [each for each in self._later if each * EVERY_SECONDS <= seconds]:
            self.gateway.wait_until(tick * EVERY_SECONDS)
            self.gateway.set_query("later", self._later.pop(tick))
        self.gateway.wait_until(seconds)
        effects = self.gateway.step(NodeFrame(name.decode(), message))
        config = [each.payload for each in effects if isinstance(each, Configure)][-1]
        boot, acknowledged, plan = decode_config(config)
        if command := self._command(acknowledged):
            config = encode_config(boot, acknowledged, append_command(plan, command)[1])
        self.configs.append(config)
        self.heard_ticks.append(int(seconds // EVERY_SECONDS))
        return serial.frame(serial.address(serial.DOWN, name, config))

    @property
    def results(self):
        return list(self.gateway.store.all_results())


@pytest.fixture(scope="module")
def live(micropython):
    """Call it to run life.py once. Times are in ticks, and `settings` are the node's.

    Semicolons separate queries. `later` gives one more, by the tick at which it is added.
    """
    command = [micropython, "-X", "heapsize=16m", Path(__file__).with_name("life.py")]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}

    def run(query, tape, outage=(), command=lambda _: None, channels="x", settings=(), **changes):
        node = {
            "name": "n",
            "every_ms": EVERY_SECONDS * 1000,
            "sleep": "deep",
            "spill": "/flash/outbox",
            "watchdog_ms": 8000,
            "serial": {"id": 1, "baudrate": 9600, "tx": 17, "rx": 16},
            "sensors": [{"module": "tape", "options": {"channels": channels}}],
        }
        scenario = {
            "settings": node | dict(settings),
            "tape": tape,
            "length_ms": len(tape) * EVERY_SECONDS * 1000,
            "blocks": 128,
            "pages": SPILL_PAGES,
            "cut_at_write": None,
            "cut_at_ms": None,
            "dark_ms": 0,
            "boot_ms": 400,
            # What the board's clock says at first, and after a power cut.
            "clocks": ["unset", "unset"],
            "start_ms": ORIGIN - YEAR_2000_MS,
            "then": {},
            # When the contact on each pin is closed, and what each DS18B20 measures.
            "closings": {},
            "probes": {},
            "damage_at_boot": None,
        }
        life, console = Life(query, outage, command, changes.pop("later", ())), []
        print(json.dumps(scenario | changes), file=board.stdin, flush=True)
        for line in board.stdout:
            kind, _, rest = line.partition(" ")
            if kind == "report":
                vars(life).update(json.loads(rest), console="".join(console))
                return life
            if kind == "line":
                now_ms, data = rest.split()
                answer = life.answer(int(now_ms) / 1000, bytes.fromhex(data))
                print(answer.hex(), file=board.stdin, flush=True)
            else:
                console.append(line)
        raise AssertionError("".join(console))

    with subprocess.Popen(command, env=on_a_board(), text=True, **options) as board:
        yield run
        board.kill()
