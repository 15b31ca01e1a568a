"""Measures the limits that a broker does not state, with clients and a topic of its own."""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, Self

from paho.mqtt.client import MQTTMessage
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from bide.config.broker import BrokerConfig
from bide.core.limits import QUEUED_MESSAGES
from bide.service.broker.access import PROBE_TOPIC
from bide.service.mqtt import make_client

PROBE_MESSAGES = 3000
PATIENCE_SECONDS = 10
# Should the doctor be killed, the broker forgets its session after this.
_SESSION_SECONDS = 60


class ProbeError(Exception):
    """The broker fell silent, hung up, or refused the probe's topic."""


class Limits(NamedTuple):
    """Each is at most PROBE_MESSAGES."""

    in_flight: int
    queued: int


class Visitor:
    """One connection, driven from the calling thread. `verdict` and `offer` are its CONNACK."""

    def __init__(self, broker: BrokerConfig, client_id: str = "", *, resume: bool = False) -> None:
        self.verdict: ReasonCode | None = None
        self.offer: Properties | None = None
        self._arrived: list[MQTTMessage] = []
        self._broker = broker
        self._resume = resume
        self._answers: list[ReasonCode] = []
        self._client = client = make_client(broker, client_id or _new_id(), manual_ack=True)
        client.connect_timeout = PATIENCE_SECONDS
        client.on_connect = self._connected
        client.on_message = lambda _, __, message: self._arrived.append(message)
        client.on_publish = lambda _, __, ___, reason, ____: self._answers.append(reason)
        client.on_subscribe = lambda _, __, ___, reasons, ____: self._answers.extend(reasons)

    def __enter__(self) -> Self:
        # As the gateway asks, so that the broker treats both alike.
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.ReceiveMaximum = QUEUED_MESSAGES
        properties.SessionExpiryInterval = _SESSION_SECONDS if self._resume else 0
        host, port = self._broker.address.from_here
        self._client.connect(host, port, clean_start=not self._resume, properties=properties)
        self._wait_until(lambda: self.verdict is not None)
        return self

    def __exit__(self, *_: object) -> None:
        self._client.disconnect()

    def subscribe(self, topic: str) -> None:
        self._client.subscribe(topic, qos=1)
        self._await_answers(1)

    def publish(self, topic: str, count: int) -> None:
        for _ in range(count):
            self._client.publish(topic, b"probe", qos=1)
        self._await_answers(count)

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

    def has_heard(self, topic: str, seconds: float) -> bool:
        """Wait this long at most for more. What the broker had retained does not count."""
        if self._client.loop(seconds):
            raise ProbeError("it hung up")
        return any(each.topic == topic and not each.retain for each in self._arrived)

    def _connected(
        self, _: object, __: object, ___: object, verdict: ReasonCode, offer: Properties | None
    ) -> None:
        self.verdict, self.offer = verdict, offer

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
    """Leave a session, send it messages, and see how many it gets back, and how many at once."""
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
        return Limits(in_flight, queued)
    finally:
        # A clean start ends the session.
        with suppress(OSError, ProbeError), Visitor(broker, client_id):
            pass


def _new_id() -> str:
    return f"bide-doctor-{secrets.token_hex(4)}"
