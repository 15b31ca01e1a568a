"""The gateway's connection, against real Mosquitto."""

import itertools

import pytest
from paho.mqtt.client import topic_matches_sub
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from bide.config.broker import BrokerConfig
from bide.core.limits import QUEUED_MESSAGES
from bide.inputs.topics import FilterTable, covers, overlap
from bide.service import mqtt
from bide.service.broker.client import MAX_PACKET_BYTES, make_client
from bide.service.broker.send_queue import SendQueue
from bide.service.inbox import Inbox
from bide.service.mqtt import Connection
from support.processes import Client, eventually
from support.relay import MosquittoWith, Relay


def paths(levels, longest):
    counts = range(1, longest + 1)
    return ["/".join(each) for n in counts for each in itertools.product(levels, repeat=n)]


def test_covering_and_overlap_agree_with_the_topics_that_filters_match():
    topics = paths("abc", 4)
    filters = [each for each in paths("ab+#", 3) if "#" not in each[:-1]]
    matched = {f: {topic for topic in topics if topic_matches_sub(f, topic)} for f in filters}
    for one, other in itertools.product(filters, repeat=2):
        assert overlap(one, other) == bool(matched[one] & matched[other]), (one, other)
        # Both match everything, but only one of the two may be left out for the other.
        if (one, other) != ("+/#", "#"):
            assert covers(one, other) == (matched[one] >= matched[other]), (one, other)


def test_a_filter_table_keeps_the_order_given():
    table = FilterTable([("a", 0), ("#", 1), ("b/+", 2), ("#", 3)])
    assert [table.matching(each) for each in ("b/c", "a", "$s")] == [(1, 2, 3), (0, 1, 3), ()]
    assert (table.first("b/c"), table.first("$s")) == (1, None)


class Listener:
    def __init__(self, address, filters=("in/#",), former=()):
        self.inbox, self.arrivals, self._filters = Inbox(int), [], (filters, former)
        self.connection = Connection(BrokerConfig(f"mqtt://{address}"), "g", self.inbox, lambda: 0)

    def __enter__(self):
        self.connection.start(*self._filters)
        eventually(self.connection.is_ready.is_set)
        return self

    def __exit__(self, *_):
        self.connection.stop()

    def messages(self, count):
        while sum(len(each.messages) for each in self.arrivals) < count:
            self.arrivals.append(eventually(self.inbox.take))
        return [message for each in self.arrivals for message in each.messages]

    def payloads_until(self, last):
        count = 1
        while (messages := self.messages(count))[-1].payload != last:
            count = len(messages) + 1
        return [each.payload for each in filter(self.connection.is_first_copy, messages)]


def test_a_message_with_every_property_is_read(broker):
    properties = Properties(PacketTypes.PUBLISH)
    properties.PayloadFormatIndicator, properties.MessageExpiryInterval = 1, 600
    properties.ContentType, properties.ResponseTopic = "text/plain", "back"
    properties.CorrelationData, properties.UserProperty = b"\x0b\x0b", [("a", "b" * 300), ("c", "")]
    sender = make_client(BrokerConfig(f"mqtt://{broker.address}"))
    with Listener(broker.address, ["in/#", "other/+", "+/b"]) as listener:
        sender.connect(*broker.address)
        sender.loop_start()
        sender.publish("in/a", "21.5", 0, properties=properties)
        (message,) = listener.messages(1)
        sender.disconnect()
        sender.loop_stop()
    assert (message.topic, message.payload, message.packet_id) == ("in/a", b"21.5", 0)
    assert len(message.subscription_ids) == 1
    assert listener.connection.is_first_copy(message)


@pytest.mark.parametrize(
    ("v5", "filters"), [("pass", ["in/+", "+/a", "in/#"]), ("refuse", ["in/+", "in/#"])]
)
def test_overlapping_and_former_filters_bring_one_copy(v5, filters):
    with (
        MosquittoWith("allow_duplicate_messages true") as broker,
        Relay(broker, v5) as relay,
        Client(broker.address) as client,
    ):
        with Listener(relay.address, ["in/a"]):
            pass
        with Listener(relay.address, filters, former=["in/a"]) as listener:
            client.publish("in/a", "1")
            client.publish("in/x/y", "end")
            assert listener.payloads_until(b"end") == [b"1", b"end"]


@pytest.mark.full
@pytest.mark.parametrize("v5", ["pass", "refuse"])
def test_what_is_not_acknowledged_comes_again_and_what_is_unsent_goes_later(broker, client, v5):
    with Relay(broker, v5) as relay, Listener(relay.address) as listener:
        client.publish("in/a", "1")
        listener.messages(1)
        first = listener.arrivals[0]
        relay.cut()
        listener.connection.publish("out", "while cut off")
        again = listener.messages(2)[1]
        assert (again.payload, again.duplicate) == (b"1", True)
        assert eventually(lambda: client.payloads("out")) == [b"while cut off"]
        assert listener.arrivals[1].link != first.link
        listener.connection.acknowledge([again.packet_id], listener.arrivals[1].link)
        listener.connection.publish("out", "after the acknowledgement")
        eventually(lambda: client.payloads("out")[1:])
        relay.cut()
        client.publish("in/a", "2")
        assert listener.messages(3)[2].payload == b"2"


def test_a_huge_payload_never_arrives(broker, client):
    with Listener(broker.address) as listener:
        client.publish("in/a", bytes(MAX_PACKET_BYTES))
        client.publish("in/a", "end")
        assert listener.payloads_until(b"end") == [b"end"]


def test_a_message_too_large_for_the_broker_is_reported_and_stops_no_other(caplog):
    with (
        MosquittoWith("max_packet_size 1000") as broker,
        Client(broker.address) as client,
        Listener(broker.address) as listener,
    ):
        listener.connection.publish("out", bytes(1000))
        listener.connection.publish("out", "small")
        assert eventually(lambda: client.payloads("out")) == [b"small"]
    assert "refuses a publish on 'out': it takes 1,000 bytes at most" in caplog.text
    assert listener.connection.counters()["mqtt_refused"] == 1


def test_refused_messages_follow_in_order_once_they_are_allowed(tmp_path, monkeypatch):
    monkeypatch.setattr(mqtt, "_RETRY_REFUSED_SECONDS", 0.1)
    acl = tmp_path / "acl"
    acl.write_text("topic read #\ntopic write open\n")
    with (
        MosquittoWith(f"acl_file {acl}") as broker,
        Client(broker.address) as client,
        Listener(broker.address) as listener,
    ):
        connection, payloads = listener.connection, [b"%d" % n for n in range(50)]
        for payload in payloads:
            connection.publish("out", payload)
            connection.publish("state", payload, retain=True)
        connection.publish("open", "not delayed")
        eventually(lambda: client.payloads("open"))
        # Only the first message, the retained `online`, is not waited for.
        assert connection.progress() == (102, 1)
        acl.write_text("topic #\n")
        broker.reload()
        eventually(lambda: connection.progress() == (102, 102))
        eventually(lambda: client.payloads("out") == payloads)
        assert eventually(lambda: client.payloads("state")) == [b"49"]


def test_a_blocked_topic_takes_bounded_memory_and_leaves_room_for_others():
    queue, taken = SendQueue(), 0
    for _ in range(2 * QUEUED_MESSAGES):
        taken += queue.put("blocked", b"", False)
        if message := queue.take(1):
            queue.sent(1, message)
            queue.refused(1)
    assert taken == queue.held_count == QUEUED_MESSAGES
    assert queue.put("open", b"", False)
