"""Real agents and plain devices around a Live gateway, each taking a reading a tick."""

from collections import Counter

from bide.core.traits import Traits
from bide.events import Description, NodeFrame
from bide.settings import ControlConfig
from support.engines import ORIGIN, Live


class Fleet(Live):
    """A signal is a function of the time in seconds, and gives a value, a row or None."""

    def __init__(self, *queries, control=None, **config):
        control = ControlConfig(**{"silence": "30s", "check_in": "2m"} | (control or {}))
        self.signals = {}
        self.unreachable = set()
        # Those that hear the gateway only when they send, as in deep sleep.
        self.sleepers = set()
        self.taken = Counter()
        self.frames = Counter()
        self._fields = {}
        super().__init__(*queries, control=control, **config)

    @property
    def seconds(self):
        return (self.now_ms - ORIGIN) / 1000

    def node(self, name, signal=1, fields="x", boot=1, **traits):
        self._add(name, signal, fields)
        self.add_node(name, fields, boot, traits=traits)

    def device(self, name, signal=1, fields="x", tags=None, units=None, **traits):
        self._add(name, signal, fields)
        units = dict.fromkeys(fields, "") | (units or {})
        self.step(Description(name, self._every_ms, None, units, tags or {}, Traits(**traits)))

    def kill(self, name):
        del self.signals[name]
        self.nodes.pop(name, None)

    def run_until(self, end):
        """Ticks from now on, up to but not including this time."""
        every = self._every_ms // 1000
        for seconds in range(-int(-self.seconds // every) * every, end, every):
            self.wait_until(seconds)
            for name, signal in self.signals.items():
                value = signal(seconds)
                row = value if isinstance(value, tuple) else (value,) * len(self._fields[name])
                if name in self.nodes:
                    self.taken[name] += not self.nodes[name].rest_ticks()
                    self.tick(seconds, name, *row, connected=name not in self.unreachable)
                elif value is not None:
                    self.send(seconds, name, dict(zip(self._fields[name], row, strict=True)))
        self.wait_until(end)

    def step(self, event):
        nodes, deaf = self.nodes, self.unreachable | self.sleepers
        self.nodes = {name: agent for name, agent in nodes.items() if name not in deaf}
        effects = super().step(event)
        self.nodes = nodes
        if isinstance(event, NodeFrame):
            self.frames[event.source] += 1
            if event.source in self.sleepers:
                nodes[event.source].configure(effects[-1].payload)
        return effects

    def serving(self, query="q1", role="serving"):
        groups = self.view(query).groups
        return [each.source for group in groups for each in group.candidates if each.role == role]

    def view(self, query="q1"):
        return next(each for each in self.engine.control() if each.query == query)

    def decisions(self, *kinds):
        found = self.store.decisions(1000)
        return [each for each in found if each.kind in kinds]

    def answers(self, query="q1"):
        return [each for each in self.stored() if each.query == query]

    def _add(self, name, signal, fields):
        self.signals[name] = signal if callable(signal) else lambda _: signal
        self._fields[name] = fields
