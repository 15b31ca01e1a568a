"""Whether memory stays flat: a month of the nodes' load, on the engine and its store."""

import os
import sys
import tempfile
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import msgspec

from bide.config import Config
from bide.config.loader import NodesConfig
from bide.core.times import DAY_MS
from bide.engine import Configure
from bide.errors import BideError
from bide.events import Clock, NodeFrame, SetQuery
from bide.records import Result
from bide.service.journal import JournalledEngine
from bide.service.store.writer import Store
from bide_node import wire
from bide_node.agent import Agent
from bide_node.channel import Channel
from bide_tools.bench import START_MS
from bide_tools.bench.nodes import MISSING_SHARE, query, scaled
from bide_tools.bench.processes import memory_mib, run
from bide_tools.bench.weather import FIELDS, Weather
from bide_tools.report.tables import Row, Table

_EVERY_MS = 300_000
_H = 30
_RECORDED_FRAMES = 997
_REPORTED_DAYS = (1, 2, 7, 14, 21)


def measure(nodes: int = 1000, days: int = 30) -> Table:
    with tempfile.TemporaryDirectory(prefix="bide-bench-") as folder:
        log = Path(folder, "log")
        run("the engine", [sys.executable, "-m", __name__, str(nodes), str(days), folder], log)
        rows = msgspec.json.decode(log.read_bytes(), type=list[Row])
    title = (
        f"The engine and its store under a virtual clock: {nodes:,} nodes, 4 channels, h = {_H},"
        " a tick every 5 minutes. Target: flat memory."
    )
    return Table("month", title, rows)


def simulate(nodes: int, days: int, folder: Path) -> Iterator[Row]:
    """A real agent's frames are recorded once, and each node sends them as its own."""
    # Nodes can share frames only if each is a whole window, so no check-in may split one.
    config = Config(nodes=NodesConfig(check_in="2d"))
    with Store(folder / "bide.db") as store:
        gateway = JournalledEngine(store, config.settings(live=True), START_MS)
        gateway.step(START_MS, SetQuery("averages", query(_H)))
        for node in range(nodes):
            agent = Agent([Channel(field) for field in FIELDS], _EVERY_MS, node + 1, START_MS)
            gateway.step(START_MS, NodeFrame(f"n{node}", agent.next_message(START_MS) or b""))
        agent.configure(
            [each for each in gateway.commit() if isinstance(each, Configure)][-1].payload
        )
        recorded = cycle(_record(agent))
        first_tick, day_ticks = START_MS // _EVERY_MS, DAY_MS // _EVERY_MS
        open_frames = [(1, first_tick, next(recorded)) for _ in range(nodes)]
        frames = results = 0
        for tick in range(first_tick, first_tick + days * day_ticks):
            gateway.step(tick * _EVERY_MS, Clock())
            for node, (seq, start, frame) in enumerate(open_frames):
                if start + frame.ticks - 1 == tick:
                    frame.first_tick = start
                    message = wire.encode_delivery(node + 1, seq, 0, frame.pack())
                    gateway.step(tick * _EVERY_MS, NodeFrame(f"n{node}", message))
                    open_frames[node] = (seq + 1, tick + 1, next(recorded))
                    frames += 1
            results += sum(isinstance(each, Result) for each in gateway.commit())
            day, rest = divmod(tick + 1 - first_tick, day_ticks)
            if not rest and day in (*_REPORTED_DAYS, days):
                if results != len(FIELDS) * frames:
                    raise BideError(f"{frames:,} frames gave {results:,} results")
                yield {
                    "day": day,
                    "frames": frames,
                    "resident_MiB": round(memory_mib(os.getpid(), "VmRSS"), 1),
                    "store_MiB": round(sum(f.stat().st_size for f in folder.iterdir()) / 2**20),
                }


def _record(agent: Agent) -> list[wire.Frame]:
    weather = Weather(len(FIELDS), MISSING_SHARE)
    frames: list[wire.Frame] = []
    while len(frames) < _RECORDED_FRAMES:
        if agent.step(scaled(weather.take())) and (numbered := agent.outbox.next_to_send()):
            frames.append(wire.unpack(numbered[1]))
            agent.outbox.acknowledge(numbered[0])
    return frames


if __name__ == "__main__":
    _rows = simulate(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
    print(msgspec.json.encode(list(_rows)).decode())
