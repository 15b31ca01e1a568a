"""HTTP to a test's own gateway, and readings whose results are known."""

import json
import time
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlsplit

from bide_node.agent import Agent
from bide_node.channel import Channel
from bide_node.limits import HOLDS_FRAMES
from bide_node.wire import DOWN_TOPIC, UP_TOPIC
from support.processes import eventually

SENSORS = 'sources = [{ topic = "sensors/#", every = "1m", units.battery = "%" }]\n'
ROOMS = "SELECT AVG(temperature) FROM * [ENOUGH 3 READINGS EACH] GROUP BY source"
WITH_ROOMS = f'{SENSORS}queries.rooms = "{ROOMS}"\n'
PEAK = "SELECT MAX(temperature) FROM * [ENOUGH 2 READINGS EACH] GROUP BY source"
MISSPELT = "SELECT AVG(temperature)\nFROM * [ENOGH 3 READINGS]"
PHONE = {"viewport": {"width": 320, "height": 640}, "has_touch": True}
HOSTILE_NAME = '<img src=x onerror="window.ran=1">\\"}'


class Answer(NamedTuple):
    status: int
    headers: object
    text: str

    @property
    def json(self):
        return json.loads(self.text)


def ask(url, method, path, body=None, headers=None):
    """A body that is a dictionary goes as JSON."""
    if isinstance(body, dict):
        body, headers = json.dumps(body), {"Content-Type": "application/json"} | (headers or {})
    connection = HTTPConnection(urlsplit(url).netloc, timeout=30)
    try:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read().decode())
    finally:
        connection.close()


def get(gateway, path):
    answer = ask(gateway.url, "GET", path)
    assert answer.status == 200, answer.text
    return answer.json


def running_queries(gateway):
    return {query["name"]: query["text"] for query in get(gateway, "/api/queries")}


class Sensor:
    """Reports once a minute, on a clock that began a few minutes ago."""

    def __init__(self, client, name, minutes_ago=4):
        self._client = client
        self._topic = f"sensors/{name}"
        self.start_seconds = (int(time.time()) // 60 - minutes_ago) * 60

    def report(self, minute, **values):
        self._client.publish(self._topic, {"time": self.start_seconds + 60 * minute, **values})

    def fill_window(self, **others):
        """For ROOMS: a mean of 21 from three of four minutes. The third is left to come late."""
        for minute, temperature in ((0, 20), (1, 21), (3, 22)):
            self.report(minute, temperature=temperature, **others)


class SleepingNode:
    """A node that reads each minute, and has announced itself. It sends only when told to."""

    def __init__(self, client, name):
        self._client, self._name = client, name
        channels, traits = [Channel("temperature", "°C")], {HOLDS_FRAMES: 1}
        self._agent = Agent(channels, 60_000, 7, int(time.time() * 1000), traits)
        self._send()
        self._agent.configure(eventually(lambda: client.payloads(DOWN_TOPIC + name))[0])

    def check_in(self):
        self._agent.step([500])
        self._agent.flush()
        self._send()

    def _send(self):
        message = self._agent.next_message(int(time.time() * 1000))
        self._client.publish(UP_TOPIC + self._name, message)
