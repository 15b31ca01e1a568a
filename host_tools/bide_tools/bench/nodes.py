"""Real agents that send summaries to a gateway, against Node-RED getting every reading as JSON."""

import json
import math
import queue
import time
from collections import defaultdict

from paho.mqtt.client import MQTTMessage

from bide.errors import BideError
from bide_node.agent import Agent
from bide_node.channel import MISSING, Channel
from bide_node.wire import DOWN_TOPIC, UP_TOPIC
from bide_tools.bench import node_red
from bide_tools.bench.figures import compared
from bide_tools.bench.site import Site, costs_of, in_turn, open_site
from bide_tools.bench.weather import FIELDS, Weather
from bide_tools.report.tables import Table

MISSING_SHARE = 0.05
_RESULTS_TOPIC = "bide/results/averages"


def query(h: int) -> str:
    averages = ", ".join(f"AVG({field}) AS {field}" for field in FIELDS)
    return f"SELECT {averages} FROM * [ENOUGH {h} READINGS EACH] GROUP BY source"


def scaled(values: dict[str, float | None]) -> list[int]:
    return [MISSING if value is None else round(value * 100) for value in values.values()]


def measure(nodes: int = 1000, h: int = 30, ticks: int = 60) -> Table:
    program = node_red.find_node_red()
    with (
        open_site({"averages": query(h)}) as site,
        node_red.start_averaging(program, site.folder, site.broker, h) as red,
    ):
        red.wait_to_say("Connected to broker")
        # Nodes join over the length of a window, so that their frames come evenly.
        # Both sides have then closed a window for each before the measurement begins.
        fleet, warm = _Fleet(site, h), 2 * h + 8
        in_turn(nodes, range(warm), fleet.start, fleet.tick)
        bide, baseline = costs_of(
            lambda: in_turn(nodes, range(warm, warm + ticks), fleet.start, fleet.tick),
            (site.gateway, red),
        )
        site.check_received(fleet.frames)
        compared_averages = fleet.check_averages()
    title = (
        f"CPU a reading: {nodes:,} nodes, 4 channels, h = {h}, a tick a second. The baseline is"
        f" Node-RED {node_red.VERSION}, warm; {compared_averages:,} averages of the two agree."
        " Targets: a ratio of at most 0.5, on the way to 0.33, and 80 MiB."
    )
    return Table("nodes", title, [compared("a tick of 4 values", bide, baseline, nodes * ticks)])


class _Fleet:
    """Each tick's values go to a node's agent and, as JSON, to Node-RED."""

    def __init__(self, site: Site, joining_ticks: int) -> None:
        self.start = math.ceil(time.time()) + 1
        self.frames = 0
        self._site = site
        self._joining_ticks = joining_ticks
        self._weather = Weather(len(FIELDS), MISSING_SHARE)
        self._agents: dict[str, Agent] = {}
        self._heard: queue.SimpleQueue[MQTTMessage] = queue.SimpleQueue()
        self._bides: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
        self._reds: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
        site.client.on_message = lambda _, __, message: self._heard.put(message)
        for topic in (DOWN_TOPIC + "#", _RESULTS_TOPIC, node_red.AVERAGES_TOPIC + "#"):
            site.client.subscribe(topic)

    def tick(self, tick: int, node: int) -> None:
        self._listen()
        name = f"n{node}"
        if agent := self._agents.get(name):
            if not agent.known_to_gateway:
                self._site.gateway.wait_until(lambda: self._is_answered(name), "answer a node")
            values = self._weather.take()
            agent.step(scaled(values))
            self._site.client.publish(node_red.READINGS_TOPIC + name, json.dumps(values))
        elif tick == node % self._joining_ticks:
            channels = [Channel(field) for field in FIELDS]
            agent = Agent(channels, 1000, node + 1, 1000 * (self.start + tick + 1))
            self._agents[name] = agent
        while agent and (message := agent.next_message(round(1000 * time.time()))):
            self._site.client.publish(UP_TOPIC + name, message)
            self.frames += 1

    def check_averages(self) -> int:
        """Check that both sides gave the same averages, and return their number."""
        self._listen()
        for key in self._bides.keys() | self._reds.keys():
            ours, theirs = self._bides[key], self._reds[key]
            if len(ours) != len(theirs) or not all(map(math.isclose, ours, theirs)):
                raise BideError(f"the averages of {key} differ: {ours}, and Node-RED's {theirs}")
        if not self._bides:
            raise BideError("no window closed")
        return sum(map(len, self._bides.values()))

    def _is_answered(self, name: str) -> bool:
        self._listen()
        return self._agents[name].known_to_gateway

    def _listen(self) -> None:
        while not self._heard.empty():
            message = self._heard.get()
            name = message.topic.rpartition("/")[2]
            if message.topic.startswith(DOWN_TOPIC):
                self._agents[name].configure(bytes(message.payload))
            elif message.topic == _RESULTS_TOPIC:
                result = json.loads(message.payload)
                self._bides[result["source"], result["name"]].append(result["value"])
            else:
                for field, value in json.loads(message.payload).items():
                    self._reds[name, field].append(value)
