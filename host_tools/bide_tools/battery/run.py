"""Runs the real agent against the real engine in virtual time, and counts what the board does."""

from bide.engine import Configure, Engine
from bide.events import Clock, End, Event, NodeFrame, SetQuery
from bide.records import Result
from bide.replay import check_against
from bide_node.agent import Agent
from bide_node.limits import HOLDS_FRAMES, MAX_TRAITS
from bide_tools.battery.model import Activity
from bide_tools.battery.readings import Ticks
from bide_tools.battery.setup import Setup
from bide_tools.emulator.wakes import AFTER_DEEP_SLEEP, Wakes
from bide_tools.flash.profiles import Sleep

_BOOT = 1


class Run:
    """One node's life over some ticks. No message is lost, and it is its gateway's only source.

    As on a board, a sleeping node hears of a new plan only when it has sent a frame.
    """

    def __init__(self, setup: Setup, ticks: Ticks) -> None:
        self.activity = Activity()
        self.results: list[Result] = []
        self._setup = setup
        self._now_ms = ticks.start_ms
        self._engine = Engine(setup.gateway, None, self._now_ms)
        # The configuration that the broker retains, until the node has taken it.
        self._waiting: bytes | None = None
        traits = dict(setup.traits)
        if setup.sleep != "none" and len(traits) < MAX_TRAITS:
            traits[HOLDS_FRAMES] = 1
        self._agent = Agent(setup.channels, ticks.every_ms, _BOOT, ticks.start_ms, traits)
        self._introduce()
        self._live(ticks)
        node = self._engine.sources[setup.name].node
        # Whether the controller has left it unused, as it does if it does not cover a point.
        self.is_on_standby = node is not None and node.duty == "standby"
        self._step(End())

    def _introduce(self) -> None:
        """This happens once in a battery's life, so it is not counted."""
        engine = self._engine
        for name, text in self._setup.queries.items():
            engine.check(name, text)
            self._step(SetQuery(name, text))
        self._deliver()
        for name, plan in engine.plans.items():
            check_against(name, plan, list(engine.sources.values()))

    def _live(self, ticks: Ticks) -> None:
        activity, agent, settings = self.activity, self._agent, self._setup.sleep_settings
        stays_awake = settings["sleep"] == "none"
        wakes = Wakes(agent, settings["sleep"] == "deep", settings.get("deep_from_ms", 0))
        slept_ticks = 0
        for tick, readings in enumerate(ticks.rows.tolist()):
            activity.readings += not agent.rest_ticks()
            slept_ticks += 1
            if not (kind := wakes.step(readings)):
                continue
            sleep: Sleep = "deep" if kind in AFTER_DEEP_SLEEP else "light"
            activity.seconds["none" if stays_awake else sleep] += (
                slept_ticks * ticks.every_ms / 1000
            )
            activity.wakes[kind] += 1
            slept_ticks = 0
            if agent.must_send:
                self._wait_until(ticks.time_ms(tick))
                bursts = self._deliver()
                activity.joins += not stays_awake
                activity.messages += sum(bursts)
                activity.acknowledgements += len(bursts)

    def _wait_until(self, time_ms: int) -> None:
        while self._engine.due_ms < time_ms:
            self._now_ms = max(self._now_ms, self._engine.due_ms)
            self._step(Clock())
        self._now_ms = time_ms

    def _deliver(self) -> list[int]:
        """Send all that waits, and give the number of messages before each wait for an answer.

        As a board's link does, it sends as many as may be in flight before it waits.
        """
        bursts: list[int] = []
        while True:
            if self._waiting:
                self._agent.configure(self._waiting)
                self._waiting = None
            messages = list(iter(lambda: self._agent.next_message(self._now_ms), None))
            if not messages:
                return bursts
            for message in messages:
                self._step(NodeFrame(self._setup.name, message))
            bursts.append(len(messages))

    def _step(self, event: Event) -> None:
        for effect in self._engine.step(self._now_ms, event):
            if isinstance(effect, Result):
                self.results.append(effect)
            elif isinstance(effect, Configure):
                self._waiting = effect.payload
