"""Which kind of wake-up each tick is, on any machine, by the firmware's own rules."""

from array import array
from collections.abc import Sequence
from typing import Literal

from bide_node.agent import Agent
from bide_node.limits import RTC_BYTES
from bide_node.lookout import can_wait

# After a light sleep: a reading, and one whose frame is sent. After a deep sleep: a reading without
# the agent, one with the agent, and one whose frame is sent.
Kind = Literal["light", "light_send", "quick", "full", "send"]

AFTER_DEEP_SLEEP: tuple[Kind, ...] = ("quick", "full", "send")

_READING_BYTES = 4


class Wakes:
    """Steps an agent as a sleeping board would, and names the wake-up that each tick takes.

    It takes half of the RTC's memory to be free for readings, which holds for up to 8 channels
    between frames. After a kind that sends, deliver the agent's frames before the next step.
    """

    def __init__(self, agent: Agent, deep: bool, deep_from_ms: int = 0) -> None:
        """With `deep`, a sleep that is no longer than `deep_from_ms` is still light."""
        self._agent = agent
        self._may_be_deep = deep
        self._deep_from_ms = deep_from_ms
        self._slept_ms = 0
        self._lookout: array[int] | None = None

    def step(self, readings: Sequence[int]) -> Kind | None:
        """Take one tick. The answer is None if the board sleeps through it."""
        agent = self._agent
        self._slept_ms += agent.every_ms
        is_deep = self._may_be_deep and self._slept_ms > self._deep_from_ms
        is_resting = agent.rest_ticks() > 0
        is_quick = is_deep and not is_resting and self._can_wait(readings)
        agent.step(readings)
        if is_resting and not agent.must_send:
            return None
        self._slept_ms = 0
        if agent.must_send or not is_deep:
            self._lookout = None
        if agent.must_send:
            return "send" if is_deep else "light_send"
        return "quick" if is_quick else "full" if is_deep else "light"

    def _can_wait(self, readings: Sequence[int]) -> bool:
        agent = self._agent
        if self._lookout is None:
            room = RTC_BYTES // 2 // (_READING_BYTES * len(agent.channels))
            self._lookout, _ = agent.lookout(room)
        if not can_wait(self._lookout, agent.channels, readings):
            self._lookout = None
        return self._lookout is not None
