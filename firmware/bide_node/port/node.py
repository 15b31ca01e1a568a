"""A whole node: sample on the tick, and serve the link in between."""

import os

from bide_node.agent import Agent
from bide_node.channel import MISSING
from bide_node.limits import MAX_TEXT_BYTES, const
from bide_node.port.clock import Clock
from bide_node.port.link import Link
from bide_node.port.sensor import read_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from bide_node.port.link import Route
    from bide_node.port.sensor import Sensor

_INTRODUCTION_MS = const(3000)


class Node:
    """Joins sensors, an agent and a link. `run` is all that a program needs to call."""

    def __init__(
        self,
        name: str,
        sensors: "list[Sensor]",
        every_ms: int,
        route: "Route",
        traits: "dict[str, str | float] | None" = None,
    ) -> None:
        if not 0 < len(name.encode()) <= MAX_TEXT_BYTES or "+" in name or "#" in name:
            raise ValueError(f"node '{name}': a name takes 1 to 64 bytes, with no + or #")
        self._sensors = sensors
        self._clock = Clock()
        self._tick_ms = self._clock.now_ms() // every_ms * every_ms
        boot = int.from_bytes(os.urandom(4), "big") or 1
        channels = [sensor.channel for sensor in sensors]
        self.agent = Agent(channels, every_ms, boot, self._tick_ms, traits or {})
        self.link = Link(name, self.agent, route, self._clock)
        self._readings = [MISSING] * len(sensors)
        self._no_readings = [MISSING] * len(sensors)

    def introduce(self, budget_ms: int = _INTRODUCTION_MS) -> None:
        """Wait a little for the gateway's plan, so that the first window already follows it."""
        self._serve(self._clock.now_ms() + budget_ms, True)
        every_ms = self.agent.every_ms
        self._tick_ms = (self._clock.now_ms() // every_ms + 1) * every_ms
        self.agent.start_at(self._tick_ms)

    def tick(self, catch_up: bool = False) -> bool:
        """Serve the link until the next tick, and sample. Say whether a frame was made.

        A tick that has already passed is missing, unless `catch_up` says that the sensors play a
        recording and can still answer for it.
        """
        self._await_tick()
        in_time = catch_up or self._clock.now_ms() < self._tick_ms + self.agent.every_ms
        if not in_time or self.agent.rest_ticks():
            return self._step(self._no_readings)
        read_all(self._sensors, self._readings, self._wait)
        return self._step(self._readings)

    def stop(self, budget_ms: int) -> bool:
        """Send what is left; say whether all was acknowledged."""
        self.agent.flush()
        return self.link.deliver(budget_ms)

    def run(self) -> None:
        self.introduce()
        while True:
            self.tick()

    def _await_tick(self) -> None:
        self._serve(self._tick_ms, False)

    def _serve(self, until_ms: int, or_settled: bool) -> None:
        self.link.serve(until_ms, or_settled)

    def _wait(self, length_ms: int) -> None:
        """Pass the time that the sensors need."""
        if length_ms:
            self._serve(self._clock.now_ms() + length_ms, False)

    def _step(self, readings: "Sequence[int]") -> bool:
        self._tick_ms += self.agent.every_ms
        return self.agent.step(readings)
