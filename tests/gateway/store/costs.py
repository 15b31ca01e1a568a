"""Measures the figures of docs/reference/store.md, on Linux.

PYTHONPATH=tests python tests/gateway/store/costs.py
"""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import msgspec

from bide.config.addresses import Address
from bide.events import Reading
from bide.records import Sample, Source, SourceCounters
from bide.service.broker.mosquitto import Mosquitto
from bide.service.store.writer import Store
from support.engines import ORIGIN
from support.processes import Client, GatewayProcess

SECONDS, RATE, SENSORS = 120, 10, 100
CONFIG = """
sources = [{ topic = "sensors/+", every = "10s" }]
queries.q = "SELECT AVG(temperature) FROM * [RANGE 1 MINUTE] GROUP BY source"
"""


def written_bytes(running):
    lines = Path(f"/proc/{running.process.pid}/io").read_text().splitlines()
    return int(dict(line.split(": ") for line in lines)["write_bytes"])


def wear(folder):
    """Real gateways side by side, which get the same messages."""
    with ExitStack() as stack:
        broker = stack.enter_context(Mosquitto(Address("127.0.0.1", 0)))
        client, gateways = stack.enter_context(Client(broker.address)), {}
        for every in ("50ms", "1s", "10s", "1m"):
            (folder / every).mkdir()
            toml = f'{CONFIG}store.commit_every = "{every}"'
            running = stack.enter_context(GatewayProcess(folder / every, broker.address, toml))
            gateways[every] = running, written_bytes(running)
        began = time.monotonic()
        for number in range(SECONDS * RATE):
            client.publish(f"sensors/s{number % SENSORS}", {"temperature": 20 + number % 7 / 10})
            time.sleep(max(0, began + number / RATE - time.monotonic()))
        for every, (running, before) in gateways.items():
            each = (written_bytes(running) - before) / (SECONDS * RATE)
            print(
                f"{every}: {each:,.0f} bytes a reading, {each * RATE * 86_400 / 1e9:.1f} GB a day"
            )


def cpu(folder, count=500_000, a_commit=500):
    """The calls that the engine makes for a reading, from 1,000 sources."""
    values, encode = {"temperature": 21.53}, msgspec.msgpack.Encoder().encode
    sources = [
        Source(
            f"s{n}",
            10_000,
            units={"temperature": "°C"},
            counters=SourceCounters(latest=values, heard_ms=ORIGIN),
        )
        for n in range(1000)
    ]
    with Store(folder / "bide.db") as store:
        log, began = store.samples(), time.process_time()
        for number in range(count):
            source, now_ms = sources[number % len(sources)], ORIGIN + 10 * number
            store.save_source(source)
            log.save(Sample(source.name, now_ms, values), now_ms, number << 40)
            store.save_event(now_ms, encode(Reading(source.name, now_ms, values, str(number))))
            if number % a_commit == a_commit - 1:
                store.commit()
        spent = time.process_time() - began
        print(f"{spent / count * 1e6:.1f} µs and {store.used_bytes() / count:.0f} bytes a reading")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        cpu(Path(scratch))
        wear(Path(scratch))
