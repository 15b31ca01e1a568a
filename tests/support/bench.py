"""The engine, the store, the alarms and the outputs on a virtual clock, with no broker."""

import json
import tomllib
from collections import Counter
from contextlib import ExitStack, nullcontext

from bide.config import Config
from bide.config.validation import convert
from bide.events import Clock, Description, Reading, SetQuery
from bide.records import Result
from bide.service.alarms import Alarms
from bide.service.journal import JournalledEngine
from bide.service.outputs.base import OutputHost
from bide.service.outputs.registry import Outputs
from bide.service.store.writer import Store

START_MS = 1_767_600_000_000


class Broker:
    """Stands in for the gateway's connection, and keeps what a broker would retain."""

    def __init__(self):
        self.is_connected = True
        self.retained = {}
        self.published = []
        self.unretained = []
        self.queued = 0
        self.blocked = set()
        self.gathering = nullcontext

    def progress(self):
        return len(self.unretained), len(self.unretained) * self.is_connected

    def is_blocked(self, topic):
        return topic in self.blocked

    def publish(self, topic, payload, *, retain=False):
        if not retain:
            self.unretained.append((topic, payload))
        else:
            self.published.append((topic, payload))
            self.retained[topic] = payload
            if not payload:
                del self.retained[topic]
        return True

    def components(self):
        """By the names of the device and of the entity."""
        devices = (json.loads(p) for t, p in self.retained.items() if t.endswith("/config"))
        return {
            (device["device"]["name"], component.get("name")): component
            for device in devices
            for component in device["components"].values()
        }

    def state(self, device, name):
        payload = self.retained[self.components()[device, name]["state_topic"]]
        return json.loads(payload) if payload.startswith(b"{") else payload.decode()


class Bench:
    """The real engine, store and outputs, driven as the gateway does but on a clock of our own."""

    def __init__(self, folder):
        self.broker = Broker()
        self.now_ms = START_MS
        self.picture_of = lambda result: None
        self._path = folder / "bide.db"
        self._stack = ExitStack()
        self.store = None

    def start(self, toml, **queries):
        """Or start again, as after a clean stop."""
        self.stop()
        config = convert(tomllib.loads(f"store.path = '{self._path}'\n{toml}"), Config)
        store = self._stack.enter_context(Store(self._path))
        self.journalled = JournalledEngine(store, config.settings(live=True), self.now_ms)
        self.engine = self.journalled.engine
        host = OutputHost(
            self.engine, self.broker, store, self._path, self.picture_of, lambda: self.now_ms
        )
        self.outputs = Outputs(config.outputs, host)
        self.alarms = Alarms(config.alarms, host, self.outputs)
        self.outputs.append(self.alarms)
        self.store = store
        for output in self.outputs:
            self._stack.callback(output.close)
        self.set_queries(**dict.fromkeys(store.queries()) | queries)

    def stop(self):
        if self.store:
            self.outputs.drain()
            self.outputs.finish()
        self.kill()

    def kill(self):
        """Nothing is committed, as after kill -9."""
        self._stack.close()
        self.store = None

    def set_queries(self, **queries):
        self.step(*(SetQuery(name, text) for name, text in queries.items()))
        for output in self.outputs:
            output.on_queries_changed()

    def step(self, *events):
        for event in events:
            self.journalled.step(self.now_ms, event)
        effects = self.journalled.commit()
        if results := [each for each in effects if isinstance(each, Result)]:
            for output in self.outputs:
                output.send(results)
        self.outputs.turn()
        return effects

    def read(self, source, ago=0, **values):
        if source not in self.engine.sources:
            units = {name: {"temperature": "°C", "humidity": "%"}.get(name, "") for name in values}
            self.step(Description(source, 10_000, units=units))
        self.step(Reading(source, self.now_ms - 1000 * ago, values))

    def feed(self, *values, source="lab"):
        """Readings of `x`, a second apart."""
        for x in values:
            self.read(source, x=x)
            self.wait()

    def wait(self, seconds=1, stride=1):
        for _ in range(0, seconds, stride):
            self.now_ms += 1000 * stride
            for output in self.outputs:
                output.on_second(self.now_ms)
            self.step(Clock())

    def counters(self):
        """Takes a turn of the loop first, so that a test can wait for a count."""
        if self.store:
            self.step()
        counters = Counter()
        for output in self.outputs:
            counters.update(output.counters())
        return dict(counters)
