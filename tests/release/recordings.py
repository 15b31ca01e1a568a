"""Reads the fixtures that release 3a4ba2c made, and plays its recorded events to today's engine."""

import gzip
import json
from pathlib import Path

import msgspec
import pytest

from bide import events
from bide.config import Config
from bide.engine import Configure
from bide.records import Result
from bide.service.journal import JournalledEngine

FIXTURES = Path(__file__).with_name("fixtures")
_EVENT = (
    events.Clock
    | events.Description
    | events.NodeFrame
    | events.Reading
    | events.SetQuery
    | events.SiteParcel
)


def load(name):
    return json.loads((FIXTURES / name).read_text(encoding="utf-8"))


def copy_store(fixture, folder):
    path = folder / "bide.db"
    path.write_bytes(gzip.decompress((FIXTURES / fixture / "bide.db.gz").read_bytes()))
    return path


def as_json(records):
    return json.loads(msgspec.json.encode(list(records)))


def assert_match(found, released):
    """A record may have gained fields, and a sum may differ in its last digits."""
    assert released
    assert len(found) == len(released)
    for now, then in zip(found, released, strict=True):
        close = {key: pytest.approx(it, rel=1e-9) for key, it in then.items() if type(it) is float}
        assert {key: now[key] for key in then} == then | close
        assert isinstance(now.get("value"), bool) == isinstance(then.get("value"), bool)


def latest(results):
    """The last revision of each result, in an order that does not depend on when it was given."""
    keys = "query", "source", "name", "start", "end"
    by_window = {tuple(each[key] or "" for key in keys): each for each in results}
    return [by_window[window] for window in sorted(by_window)]


class Playback:
    """A live engine on a store, which collects its results and its answers to nodes."""

    def __init__(self, store, now_ms):
        self.results = []
        self.answers = []
        self._engine = JournalledEngine(store, Config().settings(live=True), now_ms)
        for name, text in store.queries().items():
            self.step(now_ms, events.SetQuery(name, text))

    def step(self, now_ms, event):
        self._engine.step(now_ms, event)
        effects = self._engine.commit()
        self.results += as_json(each for each in effects if isinstance(each, Result))
        self.answers += [
            (each.source, each.payload) for each in effects if isinstance(each, Configure)
        ]

    def play(self, recorded):
        for now_ms, event in recorded:
            self.step(now_ms, msgspec.convert(event, _EVENT))
        return self
