"""Drives the real engine under a virtual clock. Times are seconds after ORIGIN."""

from datetime import datetime

from bide.config import Config
from bide.core.times import to_ms
from bide.engine import Configure
from bide.events import Clock, ClockStep, Description, NodeFrame, Reading, SetQuery
from bide.records import Result
from bide.replay import Replay
from bide.service.journal import JournalledEngine, replay_journal
from bide.service.store.writer import Store
from bide_node.agent import Agent
from bide_node.channel import MISSING, Channel
from support.faults.state import assert_same_state

ORIGIN = to_ms(datetime.fromisoformat("2026-01-05T00:00:00+00:00"))


def at(seconds):
    return ORIGIN + round(seconds * 1000)


def bounds(result):
    ends = (datetime.fromisoformat(each) for each in (result.start, result.end))
    return tuple((to_ms(each) - ORIGIN) / 1000 for each in ends)


def reading(seconds, source, value, **options):
    values = value if isinstance(value, dict) else {"x": value}
    values = {name: None if each is None else float(each) for name, each in values.items()}
    return Reading(source, at(seconds), values, **options)


def series(values, source="a", every=10):
    return [(tick * every, source, value) for tick, value in enumerate(values)]


def values(results):
    return [result.value for result in results]


def replay(query, rows, every=10, **config):
    """Rows are (seconds, source, value), where the value is of the field x, or a dict."""
    readings = sorted((reading(*row) for row in rows), key=lambda each: each.time_ms)
    units = {}
    for each in readings:
        units.setdefault(each.source, {}).update(dict.fromkeys(each.values, ""))
    descriptions = [Description(name, every * 1000, units=units[name]) for name in units]
    events = ((each.time_ms, each) for each in readings)
    return list(Replay(descriptions, events, {"q": query}, Config(**config).settings(live=False)))


class Live:
    """A gateway without its sockets. `results` has every revision, in the order of sending."""

    def __init__(self, *queries, every=10, **config):
        self.store = Store(None)
        self.engine = None
        self.results = []
        self.nodes = {}
        self.now_ms = ORIGIN
        self._every_ms = every and every * 1000
        self.settings = Config(**config).settings(live=True)
        self.queries = {f"q{number}": text for number, text in enumerate(queries, 1)}
        self.restart()

    def restart(self, seconds=None):
        self.now_ms = self.now_ms if seconds is None else at(seconds)
        self._journalled = JournalledEngine(self.store, self.settings, self.now_ms)
        stopped, self.engine = self.engine, self._journalled.engine
        before = stopped and (stopped.now_ms, stopped.settings, self._last_store)
        if self.engine.is_resumed and before == (self.now_ms, self.settings, self.store):
            assert_same_state(stopped, self.engine)
        self._last_store = self.store
        for name, text in self.queries.items():
            self.step(SetQuery(name, text))

    def restore(self, backup):
        """Start again from an older copy of the store, which is meant to lose the newer state."""
        backup.backup(self.store.connection)
        self.store.roll_back()
        self.engine = None
        self.restart()

    def step(self, event):
        self._journalled.step(self.now_ms, event)
        effects = self._journalled.commit()
        self.results += [each for each in effects if isinstance(each, Result)]
        for each in effects:
            if isinstance(each, Configure) and each.source in self.nodes:
                self.nodes[each.source].configure(each.payload)
        return effects

    def wait_until(self, seconds):
        while self.engine.due_ms <= at(seconds):
            self.now_ms = max(self.now_ms, self.engine.due_ms)
            self.step(Clock())
        self.now_ms = at(seconds)

    def step_clock(self, seconds):
        self.now_ms += seconds * 1000
        self.step(ClockStep(seconds * 1000))
        for agent in self.nodes.values():
            agent.clock_error_ms -= seconds * 1000

    def set_query(self, name, text):
        self.queries[name] = text
        self.step(SetQuery(name, text))

    def send(self, seconds, source, value, arrives=None, **options):
        self.wait_until(seconds if arrives is None else arrives)
        if not self.engine.source_of(source):
            self.step(Description(source, self._every_ms))
        self.step(reading(seconds, source, value, **options))

    def add_node(self, name, fields="x", boot=1, clock_ms=None, traits=None):
        """`clock_ms` is what the node's own clock reads now."""
        start_ms = self.now_ms if clock_ms is None else clock_ms
        channels = [Channel(field) for field in fields]
        agent = Agent(channels, self._every_ms, boot, start_ms, traits)
        agent.clock_error_ms = start_ms - self.now_ms
        self.nodes[name] = agent
        self.exchange(name)
        return agent

    def tick(self, seconds, name, *row, connected=True):
        self.wait_until(seconds)
        self.nodes[name].step([MISSING if each is None else round(each * 100) for each in row])
        return self.exchange(name) if connected else []

    def exchange(self, name):
        agent, messages = self.nodes[name], []
        while message := agent.next_message(self.now_ms + agent.clock_error_ms):
            messages.append(message)
            self.step(NodeFrame(name, message))
        return messages

    def stored(self):
        assert list(replay_journal(self.store)) == self.results
        return list(self.store.all_results())
