"""The real engine and real agents under a virtual clock, with a count of all that nodes do.

Nodes stay connected, so each obeys a command at its next tick. No message is delayed or lost, and
HiGHS improves a plan before the next tick.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bide.control.assignment.exact import improve
from bide.core.control_records import ControlState, Decision
from bide.core.history import History
from bide.engine import Configure, Engine, Improve
from bide.engine.effects import StageChanged
from bide.events import Clock, End, Event, NodeFrame, Proposal, SetQuery
from bide.records import Result
from bide.settings import ControlConfig, Settings
from bide_node.agent import Agent
from bide_node.channel import MISSING, Channel

START_MS = 1_800_000_000_000

_BOOT = 1
# Ample for plans this small, so that a run does not depend on the machine.
_SOLVER_SECONDS = 60


@dataclass
class Activity:
    """Counts of what one node did, from which its energy is modelled."""

    attempts: int = 0
    frames: int = 0
    # Acknowledgements and commands.
    receptions: int = 0
    # Attempts that follow a rest.
    wakings: int = 0


class _Node:
    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.activity = Activity()
        self._was_resting = False

    def step(self, values: Sequence[float] | None) -> bool:
        """Say whether it has made a frame."""
        agent = self.agent
        is_resting = agent.rest_ticks() > 0
        if not is_resting:
            self.activity.attempts += 1
            self.activity.wakings += self._was_resting
        self._was_resting = is_resting
        if is_resting or values is None:
            return agent.step([MISSING] * len(agent.channels))
        pairs = zip(values, agent.channels, strict=True)
        return agent.step([round(value * channel.scale) for value, channel in pairs])


class _Log(History):
    def __init__(self) -> None:
        self.decisions: list[Decision] = []
        self.states: dict[str, ControlState | None] = {}

    def save_decision(self, decision: Decision) -> None:
        self.decisions.append(decision)

    def save_control_state(self, query: str, state: ControlState | None) -> None:
        self.states[query] = state


class Testbed:
    """An engine and its nodes, which advance together one tick at a time."""

    __test__ = False

    def __init__(self, control: ControlConfig, every_ms: int, start_ms: int = START_MS) -> None:
        self._log = _Log()
        self.engine = Engine(Settings(live=True, control=control), self._log, start_ms)
        self.decisions = self._log.decisions
        self.results: list[Result] = []
        self.now_ms = self._next_tick_ms = start_ms
        self._every_ms = every_ms
        self._nodes: dict[str, _Node] = {}
        self._running: dict[str, _Node] = {}
        self._with_mail: dict[str, None] = {}
        self._to_improve: Improve | None = None

    def add_node(self, name: str, fields: Sequence[str], traits: Mapping[str, str | float]) -> None:
        channels = [Channel(field) for field in fields]
        agent = Agent(channels, self._every_ms, _BOOT, self._next_tick_ms, dict(traits))
        self._nodes[name] = self._running[name] = _Node(agent)
        self._with_mail[name] = None
        self._exchange()

    def set_query(self, name: str, text: str | None) -> None:
        self._step(SetQuery(name, text))
        self._exchange()

    def tick(self, values: Mapping[str, Sequence[float] | None]) -> None:
        """Advance one tick. `values` holds what each node would read if it took a reading."""
        self._wait_until(self._next_tick_ms)
        self._next_tick_ms += self._every_ms
        for name, node in self._running.items():
            if node.step(values.get(name)):
                self._with_mail[name] = None
        self._exchange()

    def switch_off(self, name: str) -> None:
        self._running.pop(name).agent.flush()
        self._with_mail[name] = None
        self._exchange()

    def finish(self) -> None:
        for name in list(self._running):
            self.switch_off(name)
        self._step(End())

    def activity(self, name: str) -> Activity:
        return self._nodes[name].activity

    def serving(self, query: str) -> str | None:
        """Give the source whose last reading counted, for a query with one slot."""
        state, tick_ms = self._log.states[query], self._next_tick_ms - self._every_ms
        for assignment in state.assignments.values() if state else ():
            for held in reversed(assignment.slots):
                if held.includes(tick_ms):
                    return held.source
        return None

    def _wait_until(self, time_ms: int) -> None:
        if plan := self._to_improve:
            self._to_improve = None
            self._step(Proposal(improve(plan.problem, plan.assignment, _SOLVER_SECONDS)))
            self._exchange()
        while self.engine.due_ms < time_ms:
            self.now_ms = max(self.now_ms, self.engine.due_ms)
            self._step(Clock())
            self._exchange()
        self.now_ms = time_ms

    def _exchange(self) -> None:
        while self._with_mail:
            name = next(iter(self._with_mail))
            node = self._nodes[name]
            while message := node.agent.next_message(self.now_ms):
                node.activity.frames += 1
                self._step(NodeFrame(name, message))
            del self._with_mail[name]

    def _step(self, event: Event) -> None:
        for effect in self.engine.step(self.now_ms, event):
            if isinstance(effect, Result):
                self.results.append(effect)
            elif isinstance(effect, Configure):
                node = self._nodes[effect.source]
                node.activity.receptions += 1
                node.agent.configure(effect.payload)
                self._with_mail[effect.source] = None
            elif isinstance(effect, Improve):
                self._to_improve = effect
            elif not isinstance(effect, StageChanged):
                raise RuntimeError(f"the engine refused a simulated node's message: {effect}")
