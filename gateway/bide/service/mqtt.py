"""The gateway's connection to its broker. Paho's thread reads; it only ever queues."""

import logging
import socket
import ssl
import sys
import threading
from binascii import crc32
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from paho.mqtt.client import Client, ConnectFlags, DisconnectFlags
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from bide.config.broker import BrokerConfig
from bide.core.limits import QUEUED_MESSAGES
from bide.inputs.topics import Filters
from bide.service.mqtt_bulk import BulkClient, Receiver
from bide.service.mqtt_packets import Message
from bide.service.tls import client_context

log = logging.getLogger(__name__)

STATUS_TOPIC = "bide/status"

_KEEPALIVE_SECONDS = 30
_SESSION_SECONDS = 7 * 24 * 3600
_FAREWELL_SECONDS = 2


def send_at_once(client: Client, _: object, opened: object) -> None:
    """Nagle's algorithm would hold each acknowledgement back for tens of milliseconds."""
    if isinstance(opened, socket.socket):
        opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def make_client(broker: BrokerConfig, client_id: str = "", manual_ack: bool = False) -> Client:
    """An MQTT 5 client with the broker's credentials and TLS, not yet connected."""
    client = Client(
        CallbackAPIVersion.VERSION2,
        client_id,
        protocol=MQTTProtocolVersion.MQTTv5,
        manual_ack=manual_ack,
    )
    _prepare(client, broker)
    return client


def _prepare(client: Client, broker: BrokerConfig) -> None:
    client.on_socket_open = send_at_once
    if credentials := broker.credentials:
        client.username_pw_set(*credentials)
    if broker.uses_tls:
        client.tls_set_context(client_context(broker.ca_file))


class Connection:
    """Keeps a session, so that the broker holds whatever has not been acknowledged."""

    def __init__(
        self,
        broker: BrokerConfig,
        client_id: str,
        receiver: Receiver,
        on_ready: Callable[[], None],
    ) -> None:
        self.is_ready = threading.Event()
        self._broker = broker
        self._filter_ids: dict[str, int] = {}
        self._first_filter = Filters(()).first
        self._ids: list[int] = []
        self._on_ready = on_ready
        self._unconfirmed: dict[int | None, str] = {}
        self._complaint = ""
        self._client = client = BulkClient(client_id, receiver)
        _prepare(client, broker)
        client.will_set(STATUS_TOPIC, "offline", qos=1, retain=True)
        client.reconnect_delay_set(1, 10)
        client.on_connect = self._connected
        client.on_connect_fail = self._connect_failed
        client.on_disconnect = self._disconnected
        client.on_subscribe = self._subscribed

    @property
    def is_connected(self) -> bool:
        return self._client.is_connected()

    def start(self, filters: Sequence[str]) -> None:
        self._filter_ids = {each: crc32(each.encode()) % 0xFFFFFFF + 1 for each in filters}
        self._first_filter = Filters(self._filter_ids).first
        self._ids = list(self._filter_ids.values())
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.SessionExpiryInterval = _SESSION_SECONDS
        # Acknowledgements wait for a commit, and the default of 20 in flight would throttle that.
        properties.ReceiveMaximum = QUEUED_MESSAGES
        host, port = self._broker.address.from_here
        self._client.connect_async(
            host, port, _KEEPALIVE_SECONDS, clean_start=False, properties=properties
        )
        self._client.loop_start()

    def stop(self) -> None:
        self._client.on_disconnect = None
        self.publish(STATUS_TOPIC, "offline", retain=True)
        self._client.wait_until_delivered(_FAREWELL_SECONDS)
        self._client.disconnect()
        self._client.loop_stop()

    def publish(self, topic: str, payload: bytes | str, *, retain: bool = False) -> bool:
        """At QoS 1, and safe from any thread. False if the queue is full."""
        encoded = payload.encode() if isinstance(payload, str) else payload
        return self._client.send(topic, encoded, retain)

    def progress(self) -> tuple[int, int]:
        """How many messages `publish` has accepted, and how many the broker has acknowledged."""
        return self._client.progress()

    def acknowledge(self, packet_ids: list[int], link: int) -> None:
        self._client.acknowledge(packet_ids, link)

    def gathering(self) -> AbstractContextManager[None]:
        """What is published and acknowledged meanwhile goes to the broker in one write."""
        return self._client.gathering()

    def is_first_copy(self, message: Message) -> bool:
        """A broker may send a copy for each filter that matches, old ones of the session too."""
        if not message.subscription_ids:
            return True
        first = self._first_filter(message.topic)
        return first is not None and self._ids[first] in message.subscription_ids

    def _connected(
        self,
        client: Client,
        _: object,
        flags: ConnectFlags,
        reason: ReasonCode,
        offered: Properties | None,
    ) -> None:
        if reason.is_failure:
            self._complain(f"refused ({reason}) by the broker")
            return
        self._unconfirmed.clear()
        self._client.resume()
        for topic_filter, filter_id in self._filter_ids.items():
            properties = Properties(PacketTypes.SUBSCRIBE)  # type: ignore[no-untyped-call]
            if getattr(offered, "SubscriptionIdentifierAvailable", True):
                properties.SubscriptionIdentifier = filter_id
            options = SubscribeOptions(qos=1, noLocal=True)
            _, mid = client.subscribe(topic_filter, options=options, properties=properties)
            self._unconfirmed[mid] = topic_filter

    def _connect_failed(self, client: Client, _: object) -> None:
        # Paho does not pass the error on, but calls this while it handles it.
        if isinstance(error := sys.exception(), ssl.SSLCertVerificationError):
            self._complain(f"cannot trust the certificate ({error.verify_message}) of the broker")
        elif isinstance(error, ssl.SSLError | ConnectionResetError):
            self._complain("cannot agree on TLS with the broker")
        else:
            self._complain("cannot reach the broker")

    def _subscribed(
        self, client: Client, _: object, mid: int, reasons: list[ReasonCode], __: Properties | None
    ) -> None:
        topic_filter = self._unconfirmed.pop(mid, "")
        if reasons[0].is_failure:
            log.error("the broker refuses the subscription to %r: %s", topic_filter, reasons[0])
        if not self._unconfirmed:
            log.info("connected to the broker at %s", self._broker.address)
            self._complaint = ""
            self.publish(STATUS_TOPIC, "online", retain=True)
            self._on_ready()
            self.is_ready.set()

    def _disconnected(
        self,
        client: Client,
        _: object,
        flags: DisconnectFlags,
        reason: ReasonCode,
        __: Properties | None,
    ) -> None:
        if self.is_ready.is_set():
            self.is_ready.clear()
            self._complain("lost the broker")
        elif not self._complaint:
            self._complain("was cut off (does that port need mqtts://?) by the broker")

    def _complain(self, problem: str) -> None:
        if problem != self._complaint:
            self._complaint = problem
            log.warning("%s at %s; trying again", problem, self._broker.address)
