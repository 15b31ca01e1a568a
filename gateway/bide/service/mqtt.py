"""The gateway's session with its broker.

One thread makes every call to paho, through paho's interface for external event loops. It puts
what it reads in the inbox, and sends the messages and acknowledgements that other threads queue.
"""

import logging
import select
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from paho.mqtt.client import Client, DisconnectFlags, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from bide.config.broker import BrokerConfig
from bide.service.broker.client import (
    DEFAULT_IN_FLIGHT,
    WEAKER_OVER_V311,
    Handshake,
    Reconnector,
    has_decrypted_bytes,
)
from bide.service.broker.send_queue import SendQueue
from bide.service.broker.subscriptions import SESSION_SECONDS, Subscriptions
from bide.service.inbox import BATCH_LOAD, Inbox, Message, load_of
from bide.service.quiet_log import QuietLog

log = logging.getLogger(__name__)

STATUS_TOPIC = "bide/status"

_FAREWELL_SECONDS = 2
_RETRY_REFUSED_SECONDS = 10
# Waking for each message costs more than reading it, so a busy socket is read this often.
_REST_SECONDS = 0.01
# The most that a PUBLISH of Bide's takes beside its topic and payload.
_PUBLISH_HEADER_BYTES = 10


class Connection:
    """Keeps a persistent session, so the broker holds each message until it is acknowledged.

    Each network connection is a *link*, and has a number. A packet id is valid on one link only.
    """

    def __init__(
        self, broker: BrokerConfig, client_id: str, inbox: Inbox, on_ready: Callable[[], None]
    ) -> None:
        # Set while the broker is connected and has answered every subscription.
        self.is_ready = threading.Event()
        self.is_connected = False
        self.is_v5 = True
        self._address = broker.address
        self._inbox = inbox
        self._on_ready = on_ready
        self._reconnector = Reconnector(
            broker, self._prepare, self._serve, self._complain, client_id, SESSION_SECONDS
        )
        self._quiet = QuietLog(log)
        self._complaint = self._disconnect_reason = ""
        self._link = 0
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._is_gathering = False

        self._subscriptions = Subscriptions(())

        self._received: list[Message] = []
        self._received_load = 0
        self._acknowledgements: deque[tuple[list[int], int]] = deque()
        self._outgoing = SendQueue()
        self._answers = self._refusals = 0

    def start(self, filters: Sequence[str], former_filters: Sequence[str] = ()) -> None:
        """Subscribe to `filters`, and remove any other `former_filters` from the session."""
        self._subscriptions = Subscriptions(filters, former_filters)
        self._wake_writer.setblocking(False)
        self._reconnector.start()

    def stop(self) -> None:
        self.publish(STATUS_TOPIC, "offline", retain=True)
        self._reconnector.stopping.set()
        self._wake()
        self._reconnector.join()
        self._wake_reader.close()
        self._wake_writer.close()

    def publish(self, topic: str, payload: bytes | str, *, retain: bool = False) -> bool:
        """Queue a message at QoS 1, from any thread. Returns False if the queue is full."""
        if not topic or "+" in topic or "#" in topic:
            raise ValueError(f"cannot publish on {topic!r}")
        encoded = payload.encode() if isinstance(payload, str) else payload
        is_queued = self._outgoing.put(topic, encoded, retain)
        self._wake()
        return is_queued

    def acknowledge(self, packet_ids: list[int], link: int) -> None:
        if packet_ids and link == self._link:
            self._acknowledgements.append((packet_ids, link))
            self._wake()

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Wake the network thread only once for all that is published and acknowledged inside."""
        self._is_gathering = True
        try:
            yield
        finally:
            self._is_gathering = False
            if self._acknowledgements or self._outgoing.has_waiting:
                self._wake()

    def progress(self) -> tuple[int, int]:
        """How many messages have been queued, and up to which the broker has accepted all."""
        return self._outgoing.progress()

    @property
    def queued(self) -> int:
        """How many messages are waiting or in flight."""
        return self._outgoing.queued

    def is_blocked(self, topic: str) -> bool:
        """Whether the broker has refused a message on this topic, and not yet taken it."""
        return self._outgoing.is_blocked(topic)

    def counters(self) -> dict[str, int]:
        return {
            "mqtt_refused": self._refusals,
            "mqtt_held": self._outgoing.held_count,
            "mqtt_refused_subscriptions": len(self._subscriptions.refused),
        }

    def is_first_copy(self, message: Message) -> bool:
        """A broker may send one copy for each matching filter. Only the first filter's counts."""
        ids = message.subscription_ids
        return not ids or self._subscriptions.first_id(message.topic) in ids

    def _wake(self) -> None:
        if self.is_connected and not self._is_gathering:
            # If the pipe is full, the thread is going to wake anyway.
            with suppress(OSError):
                self._wake_writer.send(b"\0")

    # Everything below runs on the network thread.

    def _prepare(self, client: Client) -> None:
        client.manual_ack_set(True)
        # SendQueue applies the limit, since paho's cannot be changed after the CONNACK.
        client.max_inflight_messages = 0
        client.will_set(STATUS_TOPIC, "offline", qos=1, retain=True)
        client.on_message = self._on_message
        client.on_publish = self._on_publish
        client.on_subscribe = self._on_subscribe
        client.on_disconnect = self._on_disconnect
        # With this callback set, paho leaves writing to `loop_write`.
        client.on_socket_register_write = lambda *_: None

    def _serve(self, handshake: Handshake) -> None:
        self.is_connected, self.is_v5 = True, handshake.is_v5
        self._answers, self._disconnect_reason = 0, ""
        try:
            self._subscriptions.request(handshake)
            self._exchange(handshake)
        finally:
            self.is_connected = False
            self.is_ready.clear()
            self._link += 1
            unanswered = self._outgoing.requeue_in_flight()
            if opened := handshake.client.socket():
                opened.close()
        if self._reconnector.stopping.is_set():
            return
        cause = self._disconnect_reason
        if unanswered and not (self.is_v5 or self._answers):
            cause = f"it hung up at a publish on {unanswered[0].topic!r}; may Bide write there?"
        self._complain(f"lost the broker ({cause})" if cause else "lost the broker")

    def _exchange(self, handshake: Handshake) -> None:
        """Send and read until the link breaks or the gateway stops."""
        client = handshake.client
        retry_at, read_at, leave_at = 0.0, 0.0, None
        while not client.loop_misc():
            now = time.monotonic()
            if now >= retry_at:
                retry_at = now + _RETRY_REFUSED_SECONDS
                self._outgoing.retry_held()
            self._send(handshake)
            if self._reconnector.stopping.is_set():
                leave_at = leave_at or now + _FAREWELL_SECONDS
                if now >= leave_at or (self._outgoing.is_idle and not self._acknowledgements):
                    client.disconnect()
                    client.loop_write()
                    return
            if self._wait_for_data(client) and self._read(client):
                before, read_at = read_at, time.monotonic()
                if read_at - before < 2 * _REST_SECONDS and not self._outgoing.has_waiting:
                    time.sleep(_REST_SECONDS)

    def _send(self, handshake: Handshake) -> None:
        client, stated = handshake.client, handshake.properties
        while self._acknowledgements:
            packet_ids, link = self._acknowledgements.popleft()
            if link == self._link:
                for packet_id in packet_ids:
                    client.ack(packet_id, 1)
        most_in_flight = getattr(stated, "ReceiveMaximum", DEFAULT_IN_FLIGHT)
        largest = getattr(stated, "MaximumPacketSize", None)
        while message := self._outgoing.take(most_in_flight):
            size = _PUBLISH_HEADER_BYTES + len(message.topic.encode()) + len(message.payload)
            if largest and size > largest:
                # The broker would hang up on it, at every attempt.
                self._outgoing.give_up(message)
                self._note_refusal(message.topic, f"it takes {largest:,} bytes at most; dropped")
            else:
                sent = client.publish(message.topic, message.payload, 1, message.retain)
                self._outgoing.sent(sent.mid, message)
        if client.want_write():
            with _corked(client.socket()):
                client.loop_write()

    def _wait_for_data(self, client: Client) -> bool:
        """While the inbox is full nothing is read, and so the broker holds the rest."""
        if (opened := client.socket()) is None:
            return False
        has_room = self._inbox.has_room()
        if has_room and has_decrypted_bytes(opened):
            return True
        readers = [self._wake_reader, opened] if has_room else [self._wake_reader]
        writers = [opened] if client.want_write() else []
        readable, _, _ = select.select(readers, writers, [], 1 if has_room else _REST_SECONDS)
        if self._wake_reader in readable:
            self._wake_reader.recv(4096)
        return opened in readable

    def _read(self, client: Client) -> bool:
        """Pass one batch to the inbox. Returns True if it had messages and emptied the socket."""
        self._received, self._received_load = [], 0
        packets = None
        while packets != (packets := len(self._received) + self._answers):
            if self._received_load >= BATCH_LOAD or client.loop_read():
                break
        if self._received:
            self._inbox.receive(self._received, self._link)
        return 0 < self._received_load < BATCH_LOAD

    def _on_message(self, client: Client, _: object, received: MQTTMessage) -> None:
        try:
            topic = received.topic
        except UnicodeDecodeError:
            # A broker should never pass this on. It is acknowledged, and matches no filter.
            topic = "$"
        ids = getattr(received.properties, "SubscriptionIdentifier", ())
        message = Message(
            topic, bytes(received.payload), received.mid, received.retain, received.dup, ids
        )
        self._received.append(message)
        self._received_load += load_of(message)

    def _on_publish(
        self, client: Client, _: object, packet_id: int, reason: ReasonCode, __: object
    ) -> None:
        self._answers += 1
        if reason.is_failure:
            topic = self._outgoing.refused(packet_id).topic
            self._note_refusal(topic, f"{reason}; Bide keeps the message and tries again")
        else:
            self._outgoing.accepted(packet_id)

    def _note_refusal(self, topic: str, detail: str) -> None:
        self._refusals += 1
        # The log names one topic of each kind, such as bide/results, and not one for each node.
        kind = "/".join(topic.split("/")[:2])
        self._quiet.warn(kind, f"the broker refuses a publish on {topic!r}: {detail}")

    def _on_subscribe(
        self, client: Client, _: object, packet_id: int, reasons: list[ReasonCode], __: object
    ) -> None:
        self._subscriptions.note_answer(packet_id, reasons[0])
        if not self._subscriptions.is_answered:
            return
        log.info("connected to the broker at %s", self._address)
        if not self.is_v5:
            self._quiet.warn("3.1.1", f"the broker speaks only MQTT 3.1.1, so {WEAKER_OVER_V311}")
        self._complaint = ""
        self._outgoing.put(STATUS_TOPIC, b"online", retain=True)
        self._on_ready()
        self.is_ready.set()

    def _on_disconnect(
        self, client: Client, _: object, flags: DisconnectFlags, reason: ReasonCode, __: object
    ) -> None:
        if flags.is_disconnect_packet_from_server and reason.is_failure:
            self._disconnect_reason = str(reason)

    def _complain(self, problem: str) -> None:
        if problem != self._complaint:
            self._complaint = problem
            log.warning("%s at %s; trying again", problem, self._address)


@contextmanager
def _corked(opened: object) -> Iterator[None]:
    """Paho writes each packet by itself. Linux can join them, which saves both sides work."""
    if not (isinstance(opened, socket.socket) and hasattr(socket, "TCP_CORK")):
        yield
        return
    opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
    yield
    # Paho closes the socket if a write fails.
    with suppress(OSError):
        opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
