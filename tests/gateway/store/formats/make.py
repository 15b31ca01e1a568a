"""Writes the fixtures of today's formats, and what they hold.

PYTHONPATH=tests python tests/gateway/store/formats/make.py

Those of a format that has been released are never made again: raise its number instead.
"""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec

from bide.events import ClockStep, Description, Pin, Presence, Proposal, Refusal
from bide.service.store.outbox import RESULTS
from bide.service.store.schema import VERSION
from bide_node import codec
from bide_node.gateway_side import Announcement, decode
from support.engines import Live

HERE = Path(__file__).parent
QUERIES = (
    "SELECT AVG(x) FROM 'summary' [ENOUGH 4 READINGS EACH] GROUP BY source",
    "SELECT MEDIAN(x) FROM 'batch', 'device' [RANGE 1 MINUTE] GROUP BY source",
    "SELECT AVG(level) FROM ANY 1 OF 'pond/*' [RANGE 1 MINUTE]",
    "SELECT SUM(x) FROM 'device' [RANGE 1 HOUR]",
)
TICKS = 20


def contents(store):
    found = {
        "queries": store.queries(),
        "sources": store.sources(),
        "samples": list(store.all_samples()),
        "windows": list(store.all_windows()),
        "results": list(store.all_results()),
        "decisions": store.decisions(100),
        "cursors": {name: store.cursors(name) for name in store.queries()},
        "engagement": store.control_state("q3"),
        "outbox": [json.loads(text) for text in store.outbox.texts(RESULTS)],
    }
    return json.loads(msgspec.json.encode(found))


def meaning(frame):
    found = decode(frame)
    if isinstance(found, Announcement):
        return vars(found) | {"channels": [vars(each) for each in found.channels]}
    return {
        "boot": found.boot,
        "seq": found.seq,
        "first_tick": found.frame.first_tick,
        "ticks": found.frame.ticks,
        "rows": [[tick, list(row)] for tick, row in found.frame.rows()] if found.rows else [],
        "summaries": [vars(each) for each in found.summaries],
    }


def run():
    live, frames = Live(*QUERIES), []
    live.store.outbox.open_cursor("broker", {RESULTS: 10_000})
    for number, name in enumerate(("summary", "batch", "pond/1", "pond/2"), 1):
        fields = ["level"] if "pond" in name else ["x"]
        agent = live.add_node(name, fields, boot=number, traits={"energy": number})
        agent.known_to_gateway = False
        agent.rewind()
        frames += live.exchange(name)
    for tick in range(1, TICKS + 1):
        for name in live.nodes:
            frames += live.tick(tick * 10, name, None if tick % 7 == 0 else 20 + tick / 4)
        live.send(tick * 10, "device", {"x": tick, "y": None}, identity=str(tick))
    live.send(5, "device", 100, arrives=TICKS * 10)
    for event in (
        Description("device", units={"x": "°C"}, tags={"room": "lab"}),
        Presence("device", online=False),
        Refusal("device", "no numbers"),
        Pin("pond/2", pinned=True),
        Proposal({}),
        ClockStep(3000),
    ):
        live.step(event)
    live.wait_until(TICKS * 10 + 10)
    return live.store, frames


def write_lines(path, records):
    path.write_text("".join(json.dumps(each) + "\n" for each in records))


if __name__ == "__main__":
    store, frames = run()
    with closing(sqlite3.connect(":memory:")) as copy:
        store.connection.backup(copy)
        (HERE / f"store-{VERSION}.sqlite.gz").write_bytes(gzip.compress(copy.serialize(), mtime=0))
    held = json.dumps(contents(store)).encode()
    (HERE / f"store-{VERSION}.json.gz").write_bytes(gzip.compress(held, mtime=0))
    described = ({"hex": each.hex(), "means": meaning(each)} for each in frames)
    write_lines(HERE / f"frames-{codec.VERSION}.jsonl", described)
