"""The gateway's own handling of PUBLISH and PUBACK, against paho's and a real broker's."""

import itertools
import random
import socket
import tracemalloc

import pytest
from paho.mqtt.client import topic_matches_sub
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from bide.config.addresses import Address
from bide.config.broker import BrokerConfig
from bide.inputs.limits import MAX_PAYLOAD_BYTES
from bide.inputs.topics import Filters
from bide.service.broker.mosquitto import Mosquitto
from bide.service.inbox import Inbox
from bide.service.mqtt import Connection, make_client
from bide.service.mqtt_packets import Message, Splitter, encode_acknowledgements, encode_publish
from support.processes import Client, eventually

PING_ANSWER = b"\xd0\x00"


def fed(stream, size, kept=100):
    splitter = Splitter(kept)
    found = [splitter.feed(stream[at : at + size]) for at in range(0, len(stream), size)]
    return (
        [message for each in found for message in each.messages],
        [packet_id for each in found for packet_id in each.acknowledged_ids],
        b"".join(each.others for each in found),
    )


@pytest.mark.parametrize("size", [1, 2, 7, 1000, 65_536, 10**6])
def test_packets_come_out_the_same_however_the_stream_is_cut(size):
    long = b"y" * (200 if size < 7 else 300_000)
    stream = encode_publish("a/é", b"x", 258, True) + PING_ANSWER
    stream += encode_publish("b", long, 2, False) + encode_acknowledgements([1, 65_535])
    stream += encode_publish("c", b"", 3, False)
    assert fed(stream, size) == (
        [Message("a/é", b"x", 258, True), Message("b", b"y" * 100, 2), Message("c", b"", 3)],
        [1, 65_535],
        PING_ANSWER,
    )


def test_a_damaged_stream_is_split_or_refused():
    draw, refused = random.Random(1), 0
    stream = encode_publish("topic", b"payload", 1, False) + PING_ANSWER + b"\x40\x02\0\1"
    for _ in range(5000):
        damaged = bytearray(stream * 2)
        for _ in range(draw.randint(1, 6)):
            damaged[draw.randrange(len(damaged))] = draw.choice((0, 255, draw.randrange(256)))
        try:
            fed(bytes(damaged), draw.randint(1, 50))
        except ValueError:
            refused += 1
    assert 500 < refused < 4500


def test_filters_match_as_pahos_do():
    def paths(levels):
        return ["/".join(each) for n in (1, 2, 3) for each in itertools.product(levels, repeat=n)]

    filters = [
        each for each in paths(["a", ".", "$s", "", "+", "#"]) if each and "#" not in each[:-1]
    ]
    for topic_filter, topic in itertools.product(filters, paths(["a", "b", "$s", "", "."])[:90]):
        matches = Filters([topic_filter]).first(topic) == 0
        assert matches == topic_matches_sub(topic_filter, topic), (topic_filter, topic)
    assert [Filters(["a", "b/+", "#"]).first(each) for each in ("b/c", "c", "$s")] == [1, 2, None]
    assert Filters([]).first("") is None


class Listener:
    def __init__(self, address):
        self.inbox, self.arrivals = Inbox(int), []
        self.connection = Connection(BrokerConfig(f"mqtt://{address}"), "g", self.inbox, lambda: 0)
        self.connection._client.reconnect_delay_set(0.05, 0.05)

    def __enter__(self):
        self.connection.start(["in/#"])
        eventually(self.connection.is_ready.is_set)
        return self

    def __exit__(self, *_):
        self.connection.stop()

    def messages(self, count):
        while sum(len(each.messages) for each in self.arrivals) < count:
            self.arrivals.append(eventually(self.inbox.take))
        return [message for each in self.arrivals for message in each.messages]

    def cut(self):
        self.connection._client.socket().shutdown(socket.SHUT_RDWR)


@pytest.fixture(scope="module")
def own_broker():
    with Mosquitto(Address("127.0.0.1", 0)) as running:
        yield running.address


def test_every_property_is_passed_over_and_the_subscription_is_found(own_broker):
    properties = Properties(PacketTypes.PUBLISH)
    properties.PayloadFormatIndicator, properties.MessageExpiryInterval = 1, 600
    properties.ContentType, properties.ResponseTopic = "text/plain", "back"
    properties.CorrelationData, properties.UserProperty = b"\x0b\x0b", [("a", "b" * 300), ("c", "")]
    sender = make_client(BrokerConfig(f"mqtt://{own_broker}"))
    with Listener(own_broker) as listener:
        sender.connect(*own_broker)
        sender.loop_start()
        sender.publish("in/a", "21.5", 0, properties=properties)
        (message,) = listener.messages(1)
        sender.disconnect()
        sender.loop_stop()
    assert (message.topic, message.payload, message.packet_id) == ("in/a", b"21.5", 0)
    assert len(message.subscription_ids) == 1
    assert listener.connection.is_first_copy(message)


def test_what_is_not_acknowledged_comes_again_and_what_is_unsent_goes_later(own_broker):
    with Listener(own_broker) as listener, Client(own_broker) as client:
        client.publish("in/a", "1")
        listener.messages(1)
        first = listener.arrivals[0]
        with listener.connection.gathering():
            listener.connection.publish("out", "while cut off")
            listener.cut()
            again = listener.messages(2)[1]
        assert (again.payload, again.duplicate) == (b"1", True)
        assert eventually(lambda: client.payloads("out")) == [b"while cut off"]
        assert listener.arrivals[1].link != first.link
        listener.connection.acknowledge([again.packet_id], listener.arrivals[1].link)
        listener.connection.publish("out", "after the acknowledgement")
        eventually(lambda: client.payloads("out")[1:])
        listener.cut()
        client.publish("in/a", "2")
        last = listener.messages(3)[2]
        assert last.payload == b"2"
        listener.connection.acknowledge([last.packet_id], listener.arrivals[2].link)


def test_a_huge_payload_is_never_held():
    packet = encode_publish("big", bytes(30 << 20), 1, False) + encode_publish("b", b"2", 2, False)
    splitter, messages = Splitter(MAX_PAYLOAD_BYTES + 1), []
    tracemalloc.start()
    for at in range(0, len(packet), 65_536):
        messages += splitter.feed(packet[at : at + 65_536]).messages
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [len(each.payload) for each in messages] == [MAX_PAYLOAD_BYTES + 1, 1]
    assert peak < 1 << 20
