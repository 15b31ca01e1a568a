"""Publishes cameras' pictures for Home Assistant's MQTT camera."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from bide.service.mqtt import Connection
from bide.service.outputs import limits

if TYPE_CHECKING:
    from bide.vision.analysis import View


class _Sent(NamedTuple):
    at_ms: int
    jpeg: bytes


class CameraPictures:
    """Sends a picture when it has changed, and now and then for a reader who came late.

    Pictures are not retained, since a broker would write each one to its disk.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sent: dict[str, _Sent] = {}

    def send_again(self) -> None:
        self._sent.clear()

    def send(self, views: "Mapping[str, View]", now_ms: int) -> None:
        """`views` has each camera's newest picture, by its topic."""
        self._sent = {topic: sent for topic, sent in self._sent.items() if topic in views}
        for topic, view in views.items():
            if self._connection.is_connected and self._is_due(topic, view, now_ms):
                self._connection.publish(topic, view.jpeg)
                self._sent[topic] = _Sent(now_ms, view.jpeg)

    def _is_due(self, topic: str, view: "View", now_ms: int) -> bool:
        if not (sent := self._sent.get(topic)):
            return True
        age_ms = abs(now_ms - sent.at_ms)
        if age_ms < limits.HOME_ASSISTANT_PICTURE_GAP_MS:
            return False
        return age_ms >= limits.HOME_ASSISTANT_PICTURE_REPEAT_MS or view.jpeg != sent.jpeg
