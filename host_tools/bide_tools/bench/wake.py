"""The instructions that each kind of wake-up takes, on an emulated RP2040."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from serial import Serial

from bide.engine import Configure, Engine
from bide.events import NodeFrame, SetQuery
from bide.settings import Settings
from bide_node.limits import MAX_FRAME_BYTES
from bide_node.port import serial
from bide_tools.emulator.board import WIRING, EmulatedBoard, Sleep, write_profile
from bide_tools.emulator.wakes import Kind
from bide_tools.flash.bundle import Bundle, build
from bide_tools.flash.extra import require
from bide_tools.flash.keys import with_key
from bide_tools.flash.node import load_node
from bide_tools.flash.profiles import load_profile
from bide_tools.report.tables import Row, Table

# Half of the watchdog's time, so that one light sleep lasts from each reading to the next.
EVERY_MS = 4000
READINGS = 10
QUERY = (
    "SELECT AVG(temperature), AVG(humidity), AVG(pressure), MIN(battery) "
    f"FROM * [ENOUGH {READINGS} READINGS EACH] GROUP BY source"
)
# A pacer has to see each reading, so every wake-up loads the agent.
_PACED = "SELECT TIME_AVG(temperature) FROM * [RANGE 80 SECONDS] GROUP BY source QUALITY error <= 1"
_WAKES: dict[Kind, str] = {
    "light": "after light sleep: read",
    "light_send": "after light sleep: read, close a window, send",
    "quick": "after deep sleep: read, append",
    "full": "after deep sleep: read, load the agent",
    "send": "after deep sleep: read, load the agent, close a window, send",
}


def measure() -> Table:
    require("mpremote")
    flashed, frozen = count_instructions(frozen=False), count_instructions(frozen=True)
    rows: list[Row] = [
        {"kind": kind, "wake-up": words, "flashed": flashed[kind], "frozen": frozen[kind]}
        for kind, words in _WAKES.items()
    ]
    title = (
        "Instructions from the start of main.py, or the end of a light sleep, to the next sleep. "
        f"A BME280 and a battery, {READINGS} readings a window, over a UART."
    )
    return Table("wake", title, rows)


def count_instructions(frozen: bool) -> dict[Kind, int]:
    with EmulatedBoard(frozen, skips_sleep=True) as board:
        with _answering(board.uart, QUERY):
            _flash(board.usb, _bundle("light", frozen))
            light = _median_counts(board.sleeps(starts=2), READINGS + 1)
            _flash(board.usb, _bundle("deep", frozen))
            deep = _median_counts(board.sleeps(starts=3), READINGS + 1)
        with _answering(board.uart, _PACED):
            board.cut_power()
            paced = _median_counts(board.sleeps(starts=4), 4)
    return {
        "light": light[False],
        "light_send": light[True],
        "quick": deep[False],
        "full": paced[False],
        "send": deep[True],
    }


def _median_counts(sleeps: Iterator[Sleep], wakes: int) -> dict[bool, int]:
    """The instructions of the wake-ups that send, and of those that do not."""
    counts = defaultdict(list)
    # A sensor's wait is a sleep too, so a wake-up is all the sleeps that begin in one tick.
    ticks = (list(each) for _, each in groupby(sleeps, lambda sleep: sleep.clock_ms // EVERY_MS))
    # The first is the start.
    for tick in islice(ticks, 1, 1 + wakes):
        has_sent = any(each.sent_bytes for each in tick)
        counts[has_sent].append(sum(each.instructions for each in tick))
    return {has_sent: round(median(each)) for has_sent, each in counts.items()}


def _bundle(sleep: str, frozen: bool) -> Bundle:
    with TemporaryDirectory() as folder:
        file = Path(folder, "node.toml")
        keys = f"name = 'bench'\nevery = '{EVERY_MS}ms'\nsleep = '{sleep}'\n"
        file.write_text(keys + ("frozen = true" if frozen else "") + WIRING)
        node = load_node(file, load_profile(str(write_profile(Path(folder)))))
        return build(with_key(node, file))


def _flash(port: str, bundle: Bundle) -> None:
    """As `bide flash` does it, because the cost of finding a file depends on how it was written."""
    from bide_tools.flash.copying import copy_changes
    from bide_tools.flash.device import Device

    with Device(port, has_reset_line=False) as device:
        copy_changes(device, bundle)


@contextmanager
def _answering(port: str, query: str) -> Iterator[None]:
    """Run the gateway's engine at the other end of the UART."""
    now_ms = time.time_ns() // 1_000_000
    engine, splitter = Engine(Settings(live=True), now_ms=now_ms), serial.Splitter(MAX_FRAME_BYTES)
    engine.step(now_ms, SetQuery("bench", query))
    is_over = threading.Event()

    def answer(line: Serial) -> None:
        while not is_over.is_set():
            packets = splitter.feed(line.read(line.in_waiting or 1))
            for _, name, message in filter(None, map(serial.read_address, packets)):
                for effect in engine.step(now_ms, NodeFrame(name.decode(), message)):
                    if isinstance(effect, Configure):
                        line.write(serial.frame(serial.address(serial.DOWN, name, effect.payload)))

    with Serial(port, timeout=0.1) as line:
        thread = threading.Thread(target=answer, args=(line,))
        thread.start()
        try:
            yield
        finally:
            is_over.set()
            thread.join()
