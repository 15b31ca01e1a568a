"""Finds the end of the backlog that the broker kept while the gateway was away."""

import logging
import secrets

from bide.service.broker.subscriptions import MARKER_TOPIC
from bide.service.mqtt import Connection
from bide.service.outputs import limits

log = logging.getLogger(__name__)


class BacklogMarker:
    """Publishes a marker to the gateway itself. A session's queue is in order, so it comes last."""

    def __init__(self, connection: Connection) -> None:
        self.is_caught_up = False
        self._connection = connection
        # None until the broker has been connected. A marker of an earlier connection is backlog.
        self._token: bytes | None = None
        self._is_back = False
        self._connected_ms = self._sent_ms = 0

    def on_connect(self, now_ms: int) -> None:
        self.is_caught_up = self._is_back = False
        self._token, self._connected_ms = secrets.token_hex(8).encode(), now_ms
        self._send(self._token, now_ms)

    def on_message(self, payload: bytes) -> None:
        self._is_back |= payload == self._token

    def on_turn(self, now_ms: int) -> None:
        """By now, the results of all that came before the marker have been handed out."""
        if not self._connection.is_connected:
            self.is_caught_up, self._token = False, None
        if self.is_caught_up or self._token is None:
            return
        is_refused = self._connection.is_blocked(MARKER_TOPIC)
        patience_ms = limits.REFUSED_MARKER_MS if is_refused else limits.LOST_MARKER_MS
        if self._is_back:
            self.is_caught_up = True
            self._send(b"", now_ms)
        elif abs(now_ms - self._connected_ms) >= patience_ms:
            self.is_caught_up = True
            log.warning(
                "switches cannot tell when the broker's backlog ends; let Bide read and write %r",
                MARKER_TOPIC,
            )
        elif abs(now_ms - self._sent_ms) >= limits.RESEND_MARKER_MS:
            # A broker drops what it cannot add to a full queue.
            self._send(self._token, now_ms)

    def _send(self, payload: bytes, now_ms: int) -> None:
        # Results never wait behind a retained message that the broker refuses.
        self._connection.publish(MARKER_TOPIC, payload, retain=True)
        self._sent_ms = now_ms
