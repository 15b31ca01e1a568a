"""The gateway's subscriptions: what it asks of a broker, and what the broker answers."""

import logging
import time
from binascii import crc32
from collections.abc import Sequence

from paho.mqtt.client import Client
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from bide.config.broker import BrokerConfig
from bide.inputs.topics import FilterTable, covers, overlap
from bide.service.broker.client import ANSWER_SECONDS, Handshake, connect
from bide.service.quiet_log import QuietLog

log = logging.getLogger(__name__)

SESSION_SECONDS = 7 * 24 * 3600
# The one topic on which the gateway hears its own messages.
MARKER_TOPIC = "bide/marker"


class Subscriptions:
    """Subscribes a session to `filters`, and removes any other `former_filters` from it."""

    def __init__(self, filters: Sequence[str], former_filters: Sequence[str] = ()) -> None:
        self.refused: set[str] = set()
        self._filters, self._former_filters = list(dict.fromkeys(filters)), former_filters
        self._ids = FilterTable((each, _subscription_id(each)) for each in filters)
        self._unanswered: dict[int | None, str] = {}
        self._quiet = QuietLog(log)

    @property
    def is_answered(self) -> bool:
        return not self._unanswered

    def first_id(self, topic: str) -> int | None:
        """The subscription identifier of the first filter that matches this topic."""
        return self._ids.first(topic)

    def request(self, handshake: Handshake) -> None:
        client, filters, is_v5 = handshake.client, self._filters, handshake.is_v5
        offers_ids = getattr(handshake.properties, "SubscriptionIdentifierAvailable", 1)
        has_ids = is_v5 and offers_ids
        if not has_ids:
            # Copies cannot be told apart, so leave out each filter that another one covers.
            filters = [a for a in filters if not any(covers(b, a) for b in filters if b != a)]
        if unwanted := sorted({*self._former_filters}.difference(filters)):
            client.unsubscribe(unwanted)
        self._unanswered.clear()
        self.refused.clear()
        for each in filters:
            if is_v5:
                properties = Properties(PacketTypes.SUBSCRIBE)  # type: ignore[no-untyped-call]
                # Paho is slow to read an identifier, so ask for one only where copies can occur.
                if has_ids and any(overlap(each, other) for other in filters if other != each):
                    properties.SubscriptionIdentifier = _subscription_id(each)
                options = SubscribeOptions(qos=1, noLocal=each != MARKER_TOPIC)
                _, packet_id = client.subscribe(each, options=options, properties=properties)
            else:
                _, packet_id = client.subscribe(each, qos=1)
            self._unanswered[packet_id] = each

    def note_answer(self, packet_id: int, reason: ReasonCode) -> None:
        topic_filter = self._unanswered.pop(packet_id)
        if reason.is_failure:
            self.refused.add(topic_filter)
            log.error("the broker refuses the subscription to %r: %s", topic_filter, reason)
        elif reason.value == 0:
            text = f"the broker grants only QoS 0 for {topic_filter!r}, so messages can be lost"
            self._quiet.warn("QoS 0", text)


def open_session(broker: BrokerConfig, client_id: str, filters: Sequence[str]) -> None:
    """Subscribe and leave, so that the broker queues messages until the gateway connects.

    Raises OSError if the broker does not answer.
    """
    subscriptions = Subscriptions(filters)

    def prepare(client: Client) -> None:
        # What the session already holds stays unacknowledged, and so is sent again.
        client.manual_ack_set(True)
        client.on_subscribe = lambda _, __, packet_id, reasons, ___: subscriptions.note_answer(
            packet_id, reasons[0]
        )

    handshake = connect(broker, prepare, client_id, session_seconds=SESSION_SECONDS)
    subscriptions.request(handshake)
    deadline = time.monotonic() + ANSWER_SECONDS
    while not subscriptions.is_answered:
        if handshake.client.loop(0.1) or time.monotonic() > deadline:
            raise ConnectionError("it did not answer the gateway's subscriptions")
    handshake.client.disconnect()


def _subscription_id(topic_filter: str) -> int:
    """The same in every run, because the session's queued messages still carry it."""
    return crc32(topic_filter.encode()) % 0xFFFFFFF + 1
