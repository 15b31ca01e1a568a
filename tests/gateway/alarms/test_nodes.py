"""Health alarms about a real agent, which sends only what its rule needs."""

import pytest

from bide.engine import Configure
from bide.events import NodeFrame
from bide_node.agent import Agent
from bide_node.channel import FAILED, Channel
from bide_node.limits import HOLDS_FRAMES

ON = "alarms = { health = true, remind = 'never' }"
FROST = "IF temperature < 1 THEN 'frost'"
HOURLY = "SELECT AVG(temperature) FROM * [RANGE 1 HOUR] GROUP BY source"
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


@pytest.mark.parametrize("query", [FROST, HOURLY])
def test_a_failing_probe_a_flat_battery_and_a_lost_node_are_told_and_logged(bench, caplog, query):
    bench.begin(ON, q=query)
    node = Node(bench)
    node.run(1)
    node.run(2, FAILED)
    node.run(1)
    node.run(2, 5, 3300)
    bench.wait(3 * 3600, stride=1200)
    titles = bench.titles()
    assert titles == [
        "Bad readings: bench",
        "Readings good again: bench",
        "Low battery: bench",
        "Lost: bench",
    ]
    for line in ("temperature keeps being rejected (failed)", "at 3.3 V", "last heard at"):
        assert line in caplog.text


def test_two_boards_with_one_name_raise_one_alarm_until_one_is_left(bench):
    bench.begin(ON, q="SELECT AVG(temperature) FROM * [ENOUGH 1 READINGS]")
    first, second = Node(bench), Node(bench, boot=2)
    for _ in range(6):
        first.read()
        second.read()
        bench.wait(EVERY_SECONDS, stride=EVERY_SECONDS)
        bench.crash()
    assert bench.titles() == ["Two boards with one name: bench"]
    first.run(3)
    assert bench.titles() == ["One board again: bench"]
