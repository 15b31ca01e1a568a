"""A paho client that takes PUBLISH and PUBACK out of paho's hands, which do the rest.

Paho spends several system calls and an object for its MQTT 5 properties on each packet, and holds
a payload of any size. This is the only file that goes beneath its public interface, by
`_sock_recv`, `_packet_queue` and `_mid_generate`.
"""

import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion

from bide.core.limits import QUEUED_MESSAGES
from bide.inputs.limits import MAX_PAYLOAD_BYTES
from bide.service import mqtt_packets as packets
from bide.service.mqtt_packets import Message, Splitter

_CHUNK_BYTES = 64 * 1024
# Waking for each message costs more than reading it, so a busy socket is read this often.
_REST_SECONDS = 0.01


class Receiver(Protocol):
    """Called on paho's thread."""

    def has_room(self) -> bool:
        """While it has none nothing is read, and so the broker holds the rest."""

    def receive(self, messages: list[Message], link: int) -> None:
        """`link` says which connection they came by, and is needed to acknowledge them."""


class BulkClient(Client):
    """Sends at QoS 1, and again on each connection until the broker has acknowledged it."""

    def __init__(self, client_id: str, receiver: Receiver) -> None:
        super().__init__(
            CallbackAPIVersion.VERSION2, client_id, protocol=MQTTProtocolVersion.MQTTv5
        )
        self.on_socket_close = self._forget_link
        self._receiver = receiver
        self._state_lock = threading.RLock()
        self._emptied = threading.Condition(self._state_lock)
        self._unacknowledged: dict[int, bytes] = {}
        self._unwritten: list[bytes] = []
        self._is_gathering = False
        self._link = self._sent = 0
        self._read_at = 0.0
        self._should_rest = False
        self._for_paho = bytearray()
        self._forget_link()

    def resume(self) -> None:
        """The broker has accepted the connection."""
        with self._state_lock:
            self._is_accepted = True
            self._write(b"".join(self._unacknowledged.values()))

    def send(self, topic: str, payload: bytes, retain: bool) -> bool:
        """False if too many are unacknowledged."""
        if not topic or "+" in topic or "#" in topic:
            raise ValueError(f"cannot publish on {topic!r}")
        with self._state_lock:
            packet_id = self._mid_generate()
            if len(self._unacknowledged) >= QUEUED_MESSAGES or packet_id in self._unacknowledged:
                return False
            packet = packets.encode_publish(topic, payload, packet_id, retain)
            self._unacknowledged[packet_id] = packet
            self._sent += 1
            if self._is_accepted:
                self._write(packet)
        return True

    def progress(self) -> tuple[int, int]:
        with self._state_lock:
            return self._sent, self._sent - len(self._unacknowledged)

    def acknowledge(self, packet_ids: list[int], link: int) -> None:
        """Those of an earlier connection come again, or else their ids now mean other messages."""
        with self._state_lock:
            if link == self._link:
                self._write(packets.encode_acknowledgements(packet_ids))

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """What is sent meanwhile goes in one write."""
        self._is_gathering = True
        try:
            yield
        finally:
            with self._state_lock:
                self._is_gathering = False
                self._write(b"")

    def wait_until_delivered(self, seconds: float) -> None:
        with self._state_lock:
            self._emptied.wait_for(
                lambda: not (self._unacknowledged and self._is_accepted), seconds
            )

    def loop_read(self, max_packets: int = 1) -> MQTTErrorCode:
        # Paho takes a packet at a time, and the socket will not tell it of those read already.
        while not (outcome := super().loop_read()) and self._for_paho:
            pass
        if self._should_rest:
            self._should_rest = False
            time.sleep(_REST_SECONDS)
        return outcome

    def _sock_recv(self, bufsize: int) -> bytes:
        if not self._for_paho:
            self._should_rest = not self._receiver.has_room()
            if not self._should_rest and not self._read():
                return b""
        if not self._for_paho:
            raise BlockingIOError
        taken = bytes(self._for_paho[:bufsize])
        del self._for_paho[:bufsize]
        return taken

    def _read(self) -> bool:
        """False at the end of the stream."""
        data = bytearray(super()._sock_recv(_CHUNK_BYTES))
        is_drained = len(data) < _CHUNK_BYTES and not isinstance(self.socket(), ssl.SSLSocket)
        # TLS gives a record at a time. An error or the end will be met again by the next read.
        while data and len(data) < _CHUNK_BYTES and not is_drained:
            try:
                data += (more := super()._sock_recv(_CHUNK_BYTES))
                is_drained = not more
            except OSError:
                is_drained = True
        try:
            found = self._splitter.feed(bytes(data))
        except ValueError as error:
            raise ConnectionError(error) from None
        self._for_paho += found.others
        if found.acknowledged_ids:
            with self._state_lock:
                for packet_id in found.acknowledged_ids:
                    self._unacknowledged.pop(packet_id, None)
                self._emptied.notify_all()
        if found.messages:
            self._receiver.receive(found.messages, self._link)
            before, self._read_at = self._read_at, time.monotonic()
            self._should_rest = is_drained and self._read_at - before < 1.5 * _REST_SECONDS
        return bool(data)

    def _write(self, data: bytes) -> None:
        if data:
            self._unwritten.append(data)
        if self._unwritten and not self._is_gathering:
            joined, self._unwritten = b"".join(self._unwritten), []
            self._packet_queue(packets.PUBACK, joined, 0, 1)

    def _forget_link(self, *_: object) -> None:
        with self._state_lock:
            self._link += 1
            self._is_accepted = self._should_rest = False
            self._splitter = Splitter(MAX_PAYLOAD_BYTES + 1)
            self._for_paho = bytearray()
            self._unwritten = []
            self._unacknowledged = {
                packet_id: packets.as_duplicate(packet)
                for packet_id, packet in self._unacknowledged.items()
            }
            self._emptied.notify_all()
