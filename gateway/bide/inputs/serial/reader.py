"""A serial line's bytes in; packets, readings and replies out. No clock and no I/O."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import NamedTuple

from bide.events import NodeFrame
from bide.inputs.problems import UnreadableError, quote
from bide.inputs.serial import contiki, tinyos
from bide.inputs.serial.config import MessageConfig, SerialConfig
from bide.inputs.serial.limits import MAX_PACKET_BYTES
from bide_node.limits import MAX_FRAME_BYTES
from bide_node.port.serial import UP, Splitter, read_address

COLLECT_VIEW = MessageConfig(
    line=contiki.COLLECT_VIEW,
    convert={
        "temperature": "sht11_temperature",
        "humidity": "sht11_humidity",
        "light": "par_light",
        "solar": "solar_light",
        "voltage": "supply_voltage",
    },
)


class Report(NamedTuple):
    """The numbers in one message from a mote that does not run Bide."""

    node: str
    kind: MessageConfig
    members: Mapping[str, tuple[float, ...]]


class Reply(NamedTuple):
    data: bytes


class Unread(NamedTuple):
    """An intact message or line of no configured kind. It is logged only if no reading comes."""

    what: str


class Misfit(NamedTuple):
    """A whole message that does not fit its layout."""

    node: str
    reason: str
    detail: str


Heard = NodeFrame | Report | Reply | Unread | Misfit


class LineReader:
    """Decodes one connection's bytes. It never raises, and holds at most a packet and a line."""

    def __init__(self, config: SerialConfig, counts: Counter[str]) -> None:
        self._config = config
        self._counts = counts
        self._packets = Splitter(MAX_PACKET_BYTES)
        self._lines = contiki.LineSplitter() if config.format == "contiki" else None
        self._layouts = {each.type: each for each in config.messages}
        self._last_numbered = b""

    def pause(self) -> None:
        if self._lines:
            self._lines.pause()

    def feed(self, data: bytes) -> list[Heard]:
        heard = [each for packet in self._packets.feed(data) for each in self._read_packet(packet)]
        if self._lines:
            heard += [each for line in self._lines.feed(data) for each in self._read_line(line)]
        for each in heard:
            if not isinstance(each, Reply):
                self._counts["unread" if isinstance(each, Unread | Misfit) else "messages"] += 1
        return heard

    def _read_packet(self, packet: bytes) -> Iterator[Heard]:
        if addressed := read_address(packet):
            direction, name, message = addressed
            # A packet going down is the gateway's own, echoed by the node's console.
            if direction == UP:
                # Keep one byte past the limit, so that the engine sees that the frame is too long.
                yield NodeFrame(name.decode(errors="replace"), message[: MAX_FRAME_BYTES + 1])
        elif self._config.format == "tinyos" and (found := tinyos.read_packet(packet)):
            if found.reply:
                yield Reply(found.reply)
                # The mote missed our reply, and has sent it again.
                if packet == self._last_numbered:
                    return
                self._last_numbered = packet
            if found.message:
                yield self._read_message(found.message)
        elif packet[:1] == bytes((UP,)) or self._config.format == "tinyos":
            self._counts["damaged"] += 1

    def _read_message(self, message: tinyos.ActiveMessage) -> Heard:
        kind = self._layouts.get(message.type)
        if kind is None or not isinstance(kind.shape, tinyos.Layout):
            return Unread(f"a message of type {message.type}, with {len(message.payload)} bytes")
        try:
            members = kind.shape.read(message.payload)
        except UnreadableError as error:
            return Misfit(str(message.source), error.reason, f"type {message.type}: {error.detail}")
        node = members[kind.node_member][0] if kind.node_member else message.source
        return Report(str(node), kind, members)

    def _read_line(self, line: bytes | None) -> Iterator[Heard]:
        if line is None:
            self._counts["damaged"] += 1
            return
        text = line.decode(errors="replace")
        for kind in self._config.messages or (COLLECT_VIEW,):
            if isinstance(kind.shape, contiki.Template) and (found := kind.shape.read(text)):
                node = found.pop(kind.node_member or "", PurePath(self._config.port).name)
                members = {name: (float(value),) for name, value in found.items()}
                yield Report(_rime_address(node) if kind is COLLECT_VIEW else node, kind, members)
                return
        yield Unread(f"the line {quote(text)}")


def _rime_address(node: str) -> str:
    """The node's id as Collect View shows it, such as 2.0."""
    return f"{int(node) & 0xFF}.{int(node) >> 8}" if node.isdigit() else node
