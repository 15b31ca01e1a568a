"""The engine and its store, with a clock that can be set and a power cord that can be pulled."""

from msgspec.structs import replace

from bide.config import Config
from bide.core.presets import Preset
from bide.core.traits import Traits
from bide.engine import Configure, Engine
from bide.events import Clock, ClockStep, Description, Disconnected, Reading, Reconnected, SetQuery
from bide.records import Result
from bide.service.journal import JournalledEngine
from bide.service.store.writer import Store
from bide.settings import ControlConfig
from support.faults.state import assert_same_state
from support.faults.world import EVERY_MS

_GATHER_MS = 50
_THERMOMETER = Preset(min=0, max=40, max_change_per_minute=9, stuck_readings=3, stuck_change=0.5)
_BY_SOURCE = {
    "tags": {"room/a": {"floor": "1"}, "node*": {"floor": "1"}, "room/b": {"floor": "2"}},
    "presets": {"room/*": {"t": _THERMOMETER}},
    "traits": {"room/a": Traits(x=18, y=0, range=3), "room/b": Traits(x=22, y=0, range=3)},
}


class Gateway:
    def __init__(self, world, queries, dormant_after_ms):
        self.store = Store(None)
        self.queries = queries
        self.nodes = {}
        self.published = []
        self.effects = []
        # What was committed: each event with its time, and None for a start.
        self.record = []
        self.is_up = False
        self._uncommitted = []
        self._restarts = []
        self._world = world
        self._offset_ms = 0
        self._life = 0
        control = ControlConfig(silence="1m", check_in="2m")
        settings = Config(control=control).settings(live=True)
        self._settings = replace(settings, dormant_after_ms=dormant_after_ms, **_BY_SOURCE)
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
        assert self.engine.is_resumed or not self.record, self.engine.rebuild_cause
        self._uncommitted = [(self.now_ms, None)]
        for name, text in (dict.fromkeys(self.store.queries()) | self.queries).items():
            self._step(SetQuery(name, text))
        self._step(Disconnected())
        self._step(Reconnected())
        self._on_commit.append(lambda: self._publish(self.engine.configurations()))

    def crash(self):
        self.is_up = False
        self._life += 1
        self.store.roll_back()

    def restart(self, is_clean):
        """Stop and start in no time, after the next commit. That must change nothing at all."""
        self._restarts.append(is_clean)

    def run_without_restarts(self):
        """The effects of the same events on an engine that stops only where this one was down."""
        effects = []
        with Store(None) as store:
            for now_ms, event in self.record:
                if event is None:
                    store.commit()
                    engine = Engine(self._settings, store, now_ms)
                else:
                    effects += engine.step(now_ms, event)
        return effects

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
        self._uncommitted.append((self.now_ms, event))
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
        self.record += self._uncommitted
        self._uncommitted = []
        self.effects += effects
        self.published += [each for each in effects if isinstance(each, Result)]
        self._publish([each for each in effects if isinstance(each, Configure)])
        for work in works:
            work()
        if self._restarts:
            self._restart_at_once(self._restarts.pop())

    def _restart_at_once(self, is_clean):
        running, now_ms = self.engine, self.engine.now_ms
        self.store.commit(checkpoint=is_clean)
        self._journalled = JournalledEngine(self.store, self._settings, now_ms)
        self.engine = self._journalled.engine
        assert self.engine.is_resumed, self.engine.rebuild_cause
        for name, plan in running.plans.items():
            self._journalled.step(now_ms, SetQuery(name, plan.text))
        self.effects += self._journalled.commit()
        assert_same_state(running, self.engine)

    def _publish(self, configurations):
        for each in configurations:
            self.nodes[each.source].note_commit(each.payload)
        for name, payload in {each.source: each.payload for each in configurations}.items():
            self._world.carry(name, self.nodes[name].configure, payload)
