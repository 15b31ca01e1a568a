"""Real Mosquitto with other settings, and a relay that makes it behave like other brokers.

Packet layouts and return codes are from the OASIS specifications of MQTT 3.1.1 and 5.0.
"""

import signal
import socket
import threading
from contextlib import suppress

from bide.config.addresses import Address
from bide.service.broker.mosquitto import Mosquitto

CONNECT, PUBLISH, PUBACK, SUBSCRIBE, SUBACK = 1, 3, 4, 8, 9
# MQTT-3.1.2-2: for an unsupported protocol level, answer with return code 1 and disconnect.
UNACCEPTABLE_VERSION = b"\x20\x02\x00\x01"


class MosquittoWith(Mosquitto):
    """Mosquitto with its default queue length, and these settings."""

    def __init__(self, *settings):
        super().__init__(Address("127.0.0.1", 0))
        self._settings = settings

    def reload(self):
        self._child.send_signal(signal.SIGHUP)

    def _configure(self):
        super()._configure()
        file = self._folder / "mosquitto.conf"
        lines = [line for line in file.read_text().splitlines() if "max_queued" not in line]
        file.write_text("\n".join([*lines, *self._settings, ""]))


def encode(first_byte, body):
    head, length = bytearray([first_byte]), len(body)
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length]) + body


def encode_publish(topic, payload, packet_id):
    """For MQTT 5, at QoS 1."""
    name = topic.encode()
    return encode(0x32, len(name).to_bytes(2) + name + packet_id.to_bytes(2) + b"\0" + payload)


def packets(link):
    with link.makefile("rb") as stream:
        while first := stream.read(1):
            length = shift = 0
            while (byte := stream.read(1)[0]) & 0x80:
                length, shift = length | (byte & 0x7F) << shift, shift + 7
            yield first[0], stream.read(length | byte << shift)


class Relay:
    """Passes packets to a broker and back, and counts a client's publishes in flight.

    `v5` is what it does with an MQTT 5 CONNECT: "pass", "refuse" or "hang up". It answers a
    subscription to `refused_filter` with a failure, and hangs up at a publish on `fatal_topic`.
    """

    def __init__(self, broker, v5="pass", refused_filter=None, fatal_topic=None):
        self._broker, self._v5 = broker.address, v5
        self._refused_filter, self._fatal_topic = refused_filter, fatal_topic
        self._server = socket.create_server(("127.0.0.1", 0))
        self.address = Address(*self._server.getsockname())
        self.most_in_flight = 0
        self._links = []

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._links.append(self._server)
        self.cut()
        for link in self._links:
            link.close()

    def cut(self):
        _shut(*self._links)

    def _accept(self):
        with suppress(OSError):
            while True:
                links = self._server.accept()[0], socket.create_connection(self._broker)
                self._links += links
                for link in links:
                    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                state = *links, [], set()
                for way in (self._up, self._down):
                    threading.Thread(target=self._pump, args=(way, state), daemon=True).start()

    def _pump(self, way, state):
        with suppress(OSError, IndexError, ValueError):
            way(*state)
        _shut(*state[:2])

    def _up(self, client, broker, in_flight, refused_ids):
        for first, body in packets(client):
            if first >> 4 == CONNECT and body[6] == 5 and self._v5 != "pass":
                client.sendall(UNACCEPTABLE_VERSION * (self._v5 == "refuse"))
                return
            if first >> 4 == PUBLISH:
                if body[2 : 2 + int.from_bytes(body[:2])] == self._fatal_topic:
                    return
                in_flight.append(body)
                self.most_in_flight = max(self.most_in_flight, len(in_flight))
            if first >> 4 == SUBSCRIBE and self._refused_filter and self._refused_filter in body:
                refused_ids.add(body[:2])
            broker.sendall(encode(first, body))

    def _down(self, client, broker, in_flight, refused_ids):
        for first, body in packets(broker):
            if first >> 4 == PUBACK:
                in_flight.pop()
            is_refused = first >> 4 == SUBACK and body[:2] in refused_ids
            client.sendall(encode(first, body[:-1] + b"\x80" if is_refused else body))


def _shut(*links):
    for link in links:
        with suppress(OSError):
            link.shutdown(socket.SHUT_RDWR)
