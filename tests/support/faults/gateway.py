"""The engine and its store, with a clock that can be set and a power cord that can be pulled."""

from bide.config import Config
from bide.engine import Configure
from bide.events import Clock, ClockStep, Description, Reading, SetQuery
from bide.records import Result
from bide.service.journal import JournalledEngine
from bide.service.store.writer import Store
from bide.settings import ControlConfig
from support.faults.world import EVERY_MS

_GATHER_MS = 50


class Gateway:
    def __init__(self, world, queries):
        self.store = Store(None)
        self.queries = queries
        self.nodes = {}
        self.published = []
        self.is_up = False
        self._world = world
        self._offset_ms = 0
        self._life = 0
        control = ControlConfig(silence="1m", check_in="2m")
        self._settings = Config(control=control).settings(live=True)
        self.start()

    @property
    def now_ms(self):
        return self._world.now_ms + self._offset_ms

    def start(self):
        if self.is_up:
            return
        self.is_up, self._alarm_ms, self._on_commit = True, None, None
        self._journalled = JournalledEngine(self.store, self._settings, self.now_ms)
        self.engine = self._journalled.engine
        self._step(Clock())
        for name, text in (dict.fromkeys(self.store.queries()) | self.queries).items():
            self._step(SetQuery(name, text))
        self._on_commit.append(lambda: self._publish(self.engine.configurations()))

    def crash(self):
        self.is_up = False
        self._life += 1
        self.store.roll_back()

    def set_clock(self, by_ms):
        self._offset_ms += by_ms
        if self.is_up:
            self._alarm_ms = None
            self._step(ClockStep(by_ms))

    def set_query(self, name, text):
        self.queries[name] = text
        if self.is_up:
            self._step(SetQuery(name, text))

    def receive(self, event, on_commit=None):
        if not self.is_up:
            return
        if isinstance(event, Reading) and event.source not in self.engine.sources:
            self._step(Description(event.source, EVERY_MS, units={"x": ""}))
        self._step(event)
        self._on_commit += [on_commit] if on_commit else []

    def _step(self, event):
        self._journalled.step(self.now_ms, event)
        if self._on_commit is None:
            self._on_commit = []
            self._world.after(_GATHER_MS, self._commit, self._life)
        due_ms = max(self.engine.due_ms, self.now_ms + 1)
        if self._alarm_ms is None or due_ms < self._alarm_ms:
            self._alarm_ms = due_ms
            self._world.after(due_ms - self.now_ms, self._wake, self._life, due_ms)

    def _wake(self, life, due_ms):
        if life == self._life and due_ms == self._alarm_ms:
            self._alarm_ms = None
            self._step(Clock())

    def _commit(self, life):
        if life != self._life:
            return
        effects, works, self._on_commit = self._journalled.commit(), self._on_commit, None
        self.published += [each for each in effects if isinstance(each, Result)]
        self._publish([each for each in effects if isinstance(each, Configure)])
        for work in works:
            work()

    def _publish(self, configurations):
        for each in configurations:
            self.nodes[each.source].note_commit(each.payload)
        for name, payload in {each.source: each.payload for each in configurations}.items():
            self._world.carry(name, self.nodes[name].configure, payload)
