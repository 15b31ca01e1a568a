"""Announces devices, and withdraws what an earlier layout or an earlier run announced."""

import json

import msgspec

from bide.service.outputs.home_assistant.layout import Layout
from bide.service.outputs.home_assistant.retained import RetainedTopics
from bide.service.store.writer import Store

_NOTE = "homeassistant_topics"


class _Topics(msgspec.Struct):
    # For each device's discovery topic, the platform of each of its components.
    devices: dict[str, dict[str, str]] = {}
    states: set[str] = set()


class Announcements:
    """The store has a note of all that the broker may hold, until it has been withdrawn."""

    def __init__(self, store: Store, topics: RetainedTopics) -> None:
        self._store = store
        self._topics = topics
        self._held = self._wanted = msgspec.json.decode(store.note(_NOTE) or "{}", type=_Topics)

    def announce(self, layout: Layout) -> None:
        held, wanted = self._held, _Topics(states=layout.state_topics)
        for topic, device in layout.devices().items():
            platforms = {key: str(each["platform"]) for key, each in device.components.items()}
            wanted.devices[topic] = platforms
            # To leave a component out does not remove it. To give only its platform does.
            known = {key: {"platform": each} for key, each in held.devices.get(topic, {}).items()}
            device.components = known | device.components
            self._topics.put(topic, msgspec.json.encode(device))
        for topic in held.devices.keys() - wanted.devices.keys():
            self._topics.clear(topic)
        both = {topic: held.devices.get(topic, {}) | each for topic, each in wanted.devices.items()}
        self._keep(_Topics(held.devices | both, held.states | wanted.states))
        self._wanted = self._held if wanted == self._held else wanted

    def finish_withdrawing(self) -> bool:
        """Say whether that is done now, in which case the devices should be announced again."""
        if self._held is self._wanted or self._topics.waiting:
            return False
        # Only now, since Home Assistant logs an error when a live entity gets an empty state.
        for topic in self._held.states - self._wanted.states:
            self._topics.clear(topic)
        self._keep(self._wanted)
        return True

    def _keep(self, held: _Topics) -> None:
        if held != self._held:
            self._store.save_note(_NOTE, msgspec.json.encode(held).decode())
        self._held = held


def has_announced(store: Store) -> bool:
    return bool(json.loads(store.note(_NOTE) or "{}").get("devices"))
