"""As much MQTT 3.1.1 as a node needs, on a socket that never blocks.

Everything goes at QoS 0: the gateway acknowledges frames itself, once they are on its disk.
"""

import errno
import select
import socket

from bide_node.codec import put
from bide_node.limits import CONNECT_MS, KEEPALIVE_MS, MAX_CONFIG_BYTES, const
from bide_node.wire import DOWN_TOPIC

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_CONNECT = const(0x10)
_CONNACK = const(0x20)
_PUBLISH = const(0x30)
_SUBSCRIBE = const(0x82)
_SUBACK = const(0x90)
_PINGREQ = const(0xC0)
_DISCONNECT = const(0xE0)
_CLEAN_SESSION = const(0x02)
_WITH_CREDENTIALS = const(0xC0)
# For ports whose socket module lacks these. The values differ: a Pico W's TCP_NODELAY is 64.
_IPPROTO_TCP = const(6)
_TCP_NODELAY = const(1)
_TRY_AGAIN = (errno.EAGAIN, errno.EINPROGRESS)
_MAX_PACKET_BYTES = MAX_CONFIG_BYTES + 256
_READ_BYTES = const(120)


class Broker:
    """An MQTT broker's address and login, from which a node makes its connections.

    The host is looked up here, once, because no port can put a deadline on a DNS query.
    """

    def __init__(self, host: str, port: int = 1883, username: str = "", password: str = "") -> None:
        found: Any = socket.getaddrinfo(host, port, socket.AF_INET, socket.SOCK_STREAM)
        self.address = found[0][-1]
        self.username = username
        self.password = password
        # Wraps a socket in TLS.
        self.secure: Callable[[Any], Any] | None = None

    def connect(self, name: str, now_ms: int) -> "Connection":
        return Connection(self, "bide-" + name, DOWN_TOPIC + name, now_ms)


class Connection:
    """One connection with one subscription. After any OSError it is of no more use."""

    def __init__(self, broker: Broker, client_id: str, topic: str, now_ms: int) -> None:
        self.ready = False
        self._outgoing = b""
        self._incoming = b""
        self._to_discard = 0
        self._answer_due_ms: int | None = now_ms + CONNECT_MS
        self._ping_due_ms = now_ms + KEEPALIVE_MS // 2
        flags, identity = _CLEAN_SESSION, _text(client_id)
        if broker.username:
            flags |= _WITH_CREDENTIALS
            identity += _text(broker.username) + _text(broker.password)
        keepalive = (KEEPALIVE_MS // 1000).to_bytes(2, "big")
        self._queue(_CONNECT, _text("MQTT") + bytes((4, flags)) + keepalive + identity)
        self._queue(_SUBSCRIBE, b"\0\1" + _text(topic) + b"\0")
        self._socket: Any = socket.socket(socket.AF_INET, socket.SOCK_STREAM)
        self._socket.setblocking(False)
        self._poller = select.poll()
        try:
            # Nagle's algorithm would keep the radio on, waiting between two frames.
            self._socket.setsockopt(_IPPROTO_TCP, getattr(socket, "TCP_NODELAY", _TCP_NODELAY), 1)
            self._socket.connect(broker.address)
        except OSError as error:
            if error.args[0] not in _TRY_AGAIN:
                self._socket.close()
                raise
        self._is_secure = bool(broker.secure)
        if broker.secure:
            self._socket = broker.secure(self._socket)

    def can_publish(self) -> bool:
        """One packet at a time keeps the buffer bounded when the broker stops reading."""
        return self.ready and not self._outgoing

    def publish(self, topic: str, payload: bytes) -> None:
        self._queue(_PUBLISH, _text(topic) + payload)

    def poll(self, now_ms: int, timeout_ms: int) -> "list[bytes]":
        """Move some bytes, waiting no longer than the timeout; give the payloads that came."""
        if self._answer_due_ms is not None:
            if now_ms >= self._answer_due_ms:
                raise OSError("the broker does not answer")
        elif now_ms >= self._ping_due_ms:
            self._queue(_PINGREQ, b"")
            self._answer_due_ms = now_ms + CONNECT_MS
            self._ping_due_ms = now_ms + KEEPALIVE_MS // 2
        self._poller.register(
            self._socket, select.POLLIN | (select.POLLOUT if self._outgoing else 0)
        )
        events = self._poller.poll(min(timeout_ms, CONNECT_MS))
        try:
            if events and events[0][1] & ~select.POLLOUT:
                return self._receive()
            if events:
                self._outgoing = self._outgoing[self._send(self._outgoing) :]
        except ValueError as error:
            raise OSError("TLS: " + str(error).strip())
        except OSError as error:
            if error.args[0] not in _TRY_AGAIN:
                raise
        return []

    def close(self) -> None:
        try:
            if self.can_publish():
                self._send(bytes((_DISCONNECT, 0)))
        except OSError:
            pass
        self._socket.close()

    def _queue(self, kind: int, body: bytes) -> None:
        head = bytearray((kind,))
        put(head, len(body))
        self._outgoing += bytes(head) + body

    def _send(self, data: bytes) -> int:
        """MicroPython's TLS sockets have only `write`, and CPython's sockets only `send`."""
        return (self._socket.write if self._is_secure else self._socket.send)(data) or 0

    def _receive(self) -> "list[bytes]":
        data = (self._socket.read if self._is_secure else self._socket.recv)(_READ_BYTES)
        if data == b"":
            raise OSError("the broker closed the connection")
        self._incoming += data or b""
        payloads = []
        while packet := self._next_packet():
            kind, body = packet
            if kind == _PUBLISH:
                payloads.append(body[2 + int.from_bytes(body[:2], "big") :])
            elif kind == _CONNACK:
                if body[1:] != b"\0":
                    raise OSError("the broker refused the connection; check the password")
            elif kind == _SUBACK and body[2:] != b"\0":
                raise OSError("the broker refused the subscription")
            else:
                self.ready = self.ready or kind == _SUBACK
                self._answer_due_ms = None
        return payloads

    def _next_packet(self) -> "tuple[int, bytes] | None":
        """Cut a whole packet from the buffer. One that is too long for a node is skipped."""
        while True:
            data = self._incoming[self._to_discard :]
            self._to_discard -= len(self._incoming) - len(data)
            self._incoming = data
            length = 0
            for at in range(1, 5):
                if at >= len(data):
                    return None
                length |= (data[at] & 0x7F) << 7 * (at - 1)
                if data[at] < 0x80:
                    break
            else:
                raise OSError("the broker does not speak MQTT")
            end = at + 1 + length
            if length > _MAX_PACKET_BYTES:
                self._to_discard = end
            elif end > len(data):
                return None
            else:
                self._incoming = data[end:]
                return data[0] & 0xF0, data[at + 1 : end]


def _text(text: str) -> bytes:
    encoded = text.encode()
    return len(encoded).to_bytes(2, "big") + encoded
