"""A real agent that sleeps, and talks to a Bench."""

from bide.engine import Configure
from bide.events import NodeFrame
from bide_node.agent import Agent
from bide_node.channel import Channel
from bide_node.limits import HOLDS_FRAMES

EVERY_SECONDS = 300
CHANNELS = [Channel("temperature", "°C", 0), Channel("battery", "V", 3)]


class Node:
    def __init__(self, bench, boot=1):
        self._bench = bench
        self._agent = Agent(CHANNELS, EVERY_SECONDS * 1000, boot, bench.now_ms, {HOLDS_FRAMES: 1})
        self._exchange()

    def read(self, temperature=5, millivolts=3900):
        self._agent.step([temperature, millivolts])
        # The link tries again with whatever is not acknowledged.
        for _ in range(2):
            self._agent.rewind()
            self._exchange()

    def run(self, hours, *readings):
        for _ in range(hours * 3600 // EVERY_SECONDS):
            self.read(*readings)
            self._bench.wait(EVERY_SECONDS, stride=EVERY_SECONDS)

    def _exchange(self):
        while message := self._agent.next_message(self._bench.now_ms):
            for effect in self._bench.step(NodeFrame("bench", message)):
                if isinstance(effect, Configure):
                    self._agent.configure(effect.payload)
