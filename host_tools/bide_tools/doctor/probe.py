"""Measures the limits that a broker does not state, with clients and a topic of its own."""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, Self

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from bide.config.broker import BrokerConfig
from bide.service.broker.access import PROBE_TOPIC
from bide.service.broker.client import DEFAULT_IN_FLIGHT, connect

PROBE_MESSAGES = 3000
PATIENCE_SECONDS = 10
WRITE_TOPIC = "bide/doctor"
# If the doctor is killed, an MQTT 5 broker forgets its session after this long.
_SESSION_SECONDS = 60


class ProbeError(Exception):
    """The broker fell silent, hung up, or refused the probe's topic."""


class Limits(NamedTuple):
    """A broker's measured limits. Neither can exceed PROBE_MESSAGES."""

    in_flight: int
    queued: int


class Visitor:
    """A short-lived connection, driven from the calling thread.

    `verdict` and `offer` are the reason code and the properties of the broker's CONNACK.
    """

    def __init__(self, broker: BrokerConfig, client_id: str = "", *, resume: bool = False) -> None:
        self._broker = broker
        self._client_id = client_id or _new_id()
        self._session_seconds = _SESSION_SECONDS if resume else 0
        self._arrived: list[MQTTMessage] = []
        self._answers: list[ReasonCode] = []

    def __enter__(self) -> Self:
        handshake = connect(
            self._broker, self._prepare, self._client_id, session_seconds=self._session_seconds
        )
        self._client, self.verdict, self.offer = handshake
        self.is_v5 = handshake.is_v5
        return self

    def __exit__(self, *_: object) -> None:
        self._client.disconnect()

    def subscribe(self, topic: str) -> None:
        self._client.subscribe(topic, qos=1)
        self._await_answers(1)

    def publish(self, topic: str, count: int, payload: bytes = b"probe") -> None:
        most_in_flight = getattr(self.offer, "ReceiveMaximum", DEFAULT_IN_FLIGHT)
        for first in range(0, count, most_in_flight):
            batch = min(most_in_flight, count - first)
            for _ in range(batch):
                self._client.publish(topic, payload, qos=1)
            self._await_answers(batch)

    def receive(self, topic: str) -> int:
        """Count what the broker sends before any of it is acknowledged, and acknowledge it."""
        # After a round trip that brings nothing, the broker has sent all that it will.
        count = None
        while count != len(self._arrived):
            count = len(self._arrived)
            self.subscribe(topic)
        for message in self._arrived:
            self._client.ack(message.mid, message.qos)
        self._arrived.clear()
        return count

    def heard(self, topic: str, seconds: float) -> list[bytes]:
        """Listen for up to `seconds`. Give the topic's payloads so far, but no retained one."""
        if self._client.loop(seconds):
            raise ProbeError("it hung up")
        return [
            bytes(each.payload) for each in self._arrived if each.topic == topic and not each.retain
        ]

    def _prepare(self, client: Client) -> None:
        client.manual_ack_set(True)
        # `publish` keeps within the broker's Receive Maximum instead.
        client.max_inflight_messages = 0
        client.on_message = lambda _, __, message: self._arrived.append(message)
        client.on_publish = lambda _, __, ___, reason, ____: self._answers.append(reason)
        client.on_subscribe = lambda _, __, ___, reasons, ____: self._answers.extend(reasons)

    def _await_answers(self, count: int) -> None:
        self._wait_until(lambda: len(self._answers) >= count)
        answers, self._answers = self._answers, []
        if refusal := next((each for each in answers if each.is_failure), None):
            raise ProbeError(f"it refused the topic ({refusal})")

    def _wait_until(self, is_done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not is_done():
            if self._client.loop(0.1) and not is_done():
                raise ProbeError("it hung up")
            if time.monotonic() > deadline:
                raise ProbeError(f"it did not answer within {PATIENCE_SECONDS} seconds")


def measure_limits(broker: BrokerConfig) -> Limits:
    """Send messages to an absent subscriber. Count how many it then gets, and how many at once."""
    client_id = _new_id()
    topic = PROBE_TOPIC + client_id
    try:
        with Visitor(broker, client_id, resume=True) as subscriber:
            subscriber.subscribe(topic)
        with Visitor(broker) as publisher:
            publisher.publish(topic, PROBE_MESSAGES)
        with Visitor(broker, client_id, resume=True) as subscriber:
            in_flight = queued = subscriber.receive(topic)
            while more := subscriber.receive(topic):
                queued += more
        if not queued:
            # A 3.1.1 broker acknowledges even a message that it refuses.
            raise ProbeError("no message on the probe's topic came back")
        return Limits(in_flight, queued)
    finally:
        # A clean start ends the session.
        with suppress(OSError, ProbeError), Visitor(broker, client_id):
            pass


def check_write_access(broker: BrokerConfig) -> None:
    """Raises ProbeError unless an empty message on WRITE_TOPIC gets through."""
    with Visitor(broker) as visitor:
        visitor.publish(WRITE_TOPIC, 1, b"")
        if not visitor.is_v5:
            # A 3.1.1 broker cannot refuse a message, so see whether one comes back.
            visitor.subscribe(WRITE_TOPIC)
            visitor.publish(WRITE_TOPIC, 1, b"")
            if not visitor.receive(WRITE_TOPIC):
                raise ProbeError("the message did not come back")


def _new_id() -> str:
    return f"bide-doctor-{secrets.token_hex(4)}"
