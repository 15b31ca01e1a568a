"""Messages on a serial line, for the node and the gateway alike. See docs/reference/serial.md."""

import errno
import select
from binascii import crc32

from bide_node.limits import MAX_CONFIG_BYTES, const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A packet's first byte. TinyOS has no use for these, so both can share a line.
UP, DOWN = 0xB1, 0xB2

FLAG = b"\x7e"
_ESCAPE = b"\x7d"
# The escape byte must be replaced first. A console would act on the last five, or rewrite them.
ESCAPED = b"\x7d\x7e\x03\x0a\x0d\x11\x13"
_READ_BYTES = const(120)
_LONGEST_POLL_MS = const(10_000)


def frame(packet: bytes, escaped: bytes = ESCAPED) -> bytes:
    for byte in escaped:
        packet = packet.replace(bytes((byte,)), _ESCAPE + bytes((byte ^ 0x20,)))
    return FLAG + packet + FLAG


def address(direction: int, name: bytes, message: bytes) -> bytes:
    packet = bytes((direction, len(name))) + name + message
    checksum: bytes = crc32(packet).to_bytes(4, "big")
    return packet + checksum


def read_address(packet: bytes) -> "tuple[int, bytes, bytes] | None":
    """The direction, the node's name and the message; None for what is not a whole packet."""
    if len(packet) < 6 + sum(packet[1:2]) or crc32(packet[:-4]).to_bytes(4, "big") != packet[-4:]:
        return None
    end = 2 + packet[1]
    return packet[0], packet[2:end], packet[end:-4]


class Splitter:
    """Splits a stream into packets at its flags, so that noise damages only one packet."""

    def __init__(self, most_bytes: int) -> None:
        self._most_escaped_bytes = 2 * most_bytes
        self._open = b""

    def feed(self, data: bytes) -> "list[bytes]":
        pieces = (self._open + data).split(FLAG)
        if len(pieces[-1]) > self._most_escaped_bytes:
            pieces.append(b"")
        self._open = pieces.pop()
        return [_unescape(piece) for piece in pieces if piece]


def _unescape(piece: bytes) -> bytes:
    parts = piece.split(_ESCAPE)
    return parts[0] + b"".join(bytes((part[0] ^ 0x20,)) + part[1:] for part in parts[1:] if part)


class Line:
    """A serial line in place of a broker. `stream` must poll and never block, as a UART does."""

    def __init__(self, stream: "Any") -> None:
        self._stream = stream

    def connect(self, name: str, now_ms: int) -> "Connection":
        return Connection(self._stream, name)


class Connection:
    """A node's use of a line. Closing it leaves the stream open for the next connection."""

    def __init__(self, stream: "Any", name: str) -> None:
        self.ready = True
        self._stream = stream
        self._name = name.encode()
        self._outgoing = b""
        self._splitter = Splitter(MAX_CONFIG_BYTES + len(self._name) + 6)
        self._poller = select.poll()

    def can_publish(self) -> bool:
        return not self._outgoing

    def publish(self, topic: str, payload: bytes) -> None:
        """A line has no topics: the packet names the node."""
        self._outgoing += frame(address(UP, self._name, payload))

    def poll(self, now_ms: int, timeout_ms: int) -> "list[bytes]":
        """Move some bytes, waiting no longer than the timeout; give the payloads that came."""
        self._poller.register(
            self._stream, select.POLLIN | (select.POLLOUT if self._outgoing else 0)
        )
        events = self._poller.poll(min(timeout_ms, _LONGEST_POLL_MS))
        ready = events[0][1] if events else 0
        try:
            if ready & select.POLLOUT:
                self._outgoing = self._outgoing[self._stream.write(self._outgoing) or 0 :]
            if ready & ~select.POLLOUT:
                return self._receive()
        except OSError as error:
            if error.args[0] != errno.EAGAIN:
                raise
        return []

    def close(self) -> None:
        self._outgoing = b""

    def _receive(self) -> "list[bytes]":
        data = self._stream.read(_READ_BYTES)
        if data == b"":
            raise OSError("the serial line has closed")
        found = map(read_address, self._splitter.feed(data or b""))
        return [each[2] for each in found if each and each[:2] == (DOWN, self._name)]
