"""Announces devices, and withdraws what an earlier layout or an earlier run announced."""

import json

import msgspec

from bide.service.mqtt import Connection
from bide.service.outputs import limits
from bide.service.outputs.homeassistant.layout import Layout
from bide.service.store.writer import Store

_NOTE = "homeassistant_topics"


class RetainedTopics:
    """Keeps the broker's retained messages up to date.

    Only the last payload of each topic waits, so nothing piles up while the broker is away.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._payloads: dict[str, bytes] = {}
        # An empty payload clears its topic.
        self._unsent: dict[str, bytes] = {}

    @property
    def waiting(self) -> int:
        return len(self._unsent)

    def put(self, topic: str, payload: bytes) -> None:
        if self._payloads.get(topic) != payload:
            self._payloads[topic] = self._unsent[topic] = payload

    def clear(self, topic: str) -> None:
        self._payloads.pop(topic, None)
        self._unsent[topic] = b""

    def put_all_again(self) -> None:
        self._unsent |= self._payloads

    def send(self, topic: str) -> None:
        can_send = topic in self._unsent and self._connection.is_connected
        if can_send and self._connection.publish(topic, self._unsent[topic], retain=True):
            del self._unsent[topic]

    def send_some(self) -> None:
        for topic in list(self._unsent)[: limits.HOME_ASSISTANT_MESSAGES_AT_ONCE]:
            self.send(topic)


class _Topics(msgspec.Struct):
    # For each device's discovery topic, the platform of each of its components.
    devices: dict[str, dict[str, str]] = {}
    states: set[str] = set()


class Announcements:
    """Sends discovery messages, and notes their topics in the store until they are withdrawn."""

    def __init__(self, store: Store, topics: RetainedTopics) -> None:
        self._store = store
        self._topics = topics
        self._held = self._wanted = msgspec.json.decode(store.note(_NOTE) or "{}", type=_Topics)

    def announce(self, layout: Layout) -> None:
        held, wanted = self._held, _Topics(states=layout.state_topics)
        for topic, device in layout.devices().items():
            platforms = {key: str(each["platform"]) for key, each in device.components.items()}
            wanted.devices[topic] = platforms
            # Home Assistant removes a component only if it is listed with just its platform.
            known = {key: {"platform": each} for key, each in held.devices.get(topic, {}).items()}
            device.components = known | device.components
            self._topics.put(topic, msgspec.json.encode(device))
        for topic in held.devices.keys() - wanted.devices.keys():
            self._topics.clear(topic)
        both = {topic: held.devices.get(topic, {}) | each for topic, each in wanted.devices.items()}
        self._save(_Topics(held.devices | both, held.states | wanted.states))
        self._wanted = self._held if wanted == self._held else wanted

    def finish_withdrawing(self) -> bool:
        """Return True if a withdrawal has just ended, so the devices should be announced again."""
        if self._held is self._wanted or self._topics.waiting:
            return False
        # States are cleared last: Home Assistant logs an error if a live entity gets an empty one.
        for topic in self._held.states - self._wanted.states:
            self._topics.clear(topic)
        self._save(self._wanted)
        return True

    def _save(self, held: _Topics) -> None:
        if held != self._held:
            self._store.save_note(_NOTE, msgspec.json.encode(held).decode())
        self._held = held


def has_announced(store: Store) -> bool:
    return bool(json.loads(store.note(_NOTE) or "{}").get("devices"))
