"""Connects a paho client to a broker, with MQTT 5 if the broker speaks it and 3.1.1 if not."""

import select
import socket
import ssl
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from bide.config.broker import BrokerConfig
from bide.core.limits import QUEUED_MESSAGES
from bide.service.tls import client_context

V5, V311 = MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311

# An MQTT 5 broker discards a larger message instead of sending it to Bide.
MAX_PACKET_BYTES = 2 << 20
WEAKER_OVER_V311 = (
    "the broker cannot report a publish that it refuses, "
    "an oversized message is read whole before it is dropped, "
    "a message that matches two overlapping topic filters may count twice, "
    "and the broker's limit on messages in flight caps the rate"
)
# Messages in flight to a broker that states no Receive Maximum. This is Mosquitto's default.
DEFAULT_IN_FLIGHT = 20
ANSWER_SECONDS = 10
_KEEPALIVE_SECONDS = 30
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 1.0, 10.0
_STOP_SECONDS = 3


class HungUpError(ConnectionError):
    """The other side closed the connection without answering as an MQTT broker."""


class Handshake(NamedTuple):
    """A client and the broker's answer to its CONNECT. It is connected unless `reason` failed."""

    client: Client
    reason: ReasonCode
    properties: Properties | None

    @property
    def is_v5(self) -> bool:
        return self.client.protocol == V5


def send_at_once(client: Client, _: object, opened: object) -> None:
    """Turn off Nagle's algorithm, which would delay each acknowledgement by tens of ms."""
    if isinstance(opened, socket.socket):
        opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def make_client(
    broker: BrokerConfig,
    client_id: str = "",
    protocol: MQTTProtocolVersion = V5,
    *,
    keep_session: bool = False,
) -> Client:
    """A client with the broker's credentials and TLS settings, not yet connected."""
    client = Client(
        CallbackAPIVersion.VERSION2,
        client_id,
        clean_session=None if protocol == V5 else not keep_session,
        protocol=protocol,
        reconnect_on_failure=False,
    )
    client.on_socket_open = send_at_once
    if credentials := broker.credentials:
        client.username_pw_set(*credentials)
    if broker.uses_tls:
        client.tls_set_context(client_context(broker.ca_file))
    return client


def connect(
    broker: BrokerConfig,
    prepare: Callable[[Client], None],
    client_id: str = "",
    *,
    session_seconds: int = 0,
    expect_v5: bool = False,
) -> Handshake:
    """Connect, and wait for the broker's answer. Raises OSError if there is none.

    `prepare` sets the callbacks of each client that is tried. A 3.1.1 broker should refuse MQTT 5
    with a return code, but some just hang up. With `expect_v5`, a hang-up is only an error.
    """

    def attempt(protocol: MQTTProtocolVersion) -> Handshake:
        client = make_client(broker, client_id, protocol, keep_session=session_seconds > 0)
        prepare(client)
        return _shake_hands(client, broker, session_seconds)

    try:
        first = attempt(V5)
    except HungUpError:
        if expect_v5:
            raise
        return attempt(V311)
    if first.reason != "Unsupported protocol version":
        return first
    try:
        return attempt(V311)
    except HungUpError:
        return first


def has_decrypted_bytes(opened: object) -> bool:
    """TLS may hold bytes that it has already read, and `select` does not see those."""
    return isinstance(opened, ssl.SSLSocket) and opened.pending() > 0


def _shake_hands(client: Client, broker: BrokerConfig, session_seconds: int) -> Handshake:
    answers: list[Handshake] = []
    client.on_connect = lambda client, _, __, reason, properties: answers.append(
        Handshake(client, reason, properties)
    )
    host, port = broker.address.from_here
    if client.protocol == V5:
        asked = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        asked.SessionExpiryInterval = session_seconds
        # Acknowledgements wait for a commit, so Mosquitto's default of 20 would cap the rate.
        asked.ReceiveMaximum = QUEUED_MESSAGES
        asked.MaximumPacketSize = MAX_PACKET_BYTES
        is_clean = not session_seconds
        client.connect(host, port, _KEEPALIVE_SECONDS, clean_start=is_clean, properties=asked)
    else:
        client.connect(host, port, _KEEPALIVE_SECONDS)
    deadline = time.monotonic() + ANSWER_SECONDS
    while not answers:
        if client.loop_write() or (opened := client.socket()) is None:
            raise HungUpError("it hung up")
        if time.monotonic() > deadline:
            opened.close()
            raise TimeoutError(f"it did not answer within {ANSWER_SECONDS} seconds")
        if has_decrypted_bytes(opened) or select.select([opened], [], [], 0.1)[0]:
            client.loop_read()
    return answers.pop()


class Reconnector:
    """A thread that keeps a connection to a broker, with a new client for each attempt.

    `serve` runs one connection until it ends. `complain` gets each problem as a phrase that the
    broker's address can follow.
    """

    def __init__(
        self,
        broker: BrokerConfig,
        prepare: Callable[[Client], None],
        serve: Callable[[Handshake], None],
        complain: Callable[[str], None],
        client_id: str = "",
        session_seconds: int = 0,
    ) -> None:
        if broker.uses_tls:
            # A bad ca_file is the user's mistake, so raise it here and not on the thread.
            client_context(broker.ca_file)
        self.stopping = threading.Event()
        self._broker = broker
        self._prepare, self._serve, self._complain = prepare, serve, complain
        self._client_id, self._session_seconds = client_id, session_seconds
        self._thread = threading.Thread(target=self._run, name="mqtt", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def join(self) -> None:
        if self._thread.is_alive():
            self._thread.join(_STOP_SECONDS)

    def _run(self) -> None:
        pause, expect_v5 = _FIRST_RETRY_SECONDS, False
        while not self.stopping.is_set():
            try:
                handshake = connect(
                    self._broker,
                    self._prepare,
                    self._client_id,
                    session_seconds=self._session_seconds,
                    expect_v5=expect_v5,
                )
                if handshake.reason.is_failure:
                    self._complain(f"refused ({handshake.reason}) by the broker")
                else:
                    pause, expect_v5 = _FIRST_RETRY_SECONDS, handshake.is_v5
                    self._serve(handshake)
            # Whatever ends one connection, this thread must live to make the next.
            except Exception as error:
                self._complain(_describe(error))
            self.stopping.wait(pause)
            pause = min(2 * pause, _LONGEST_RETRY_SECONDS)


def _describe(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"cannot trust the certificate ({error.verify_message}) of the broker"
    if isinstance(error, ssl.SSLError | ConnectionResetError):
        return "cannot agree on TLS with the broker"
    if isinstance(error, HungUpError):
        return "was cut off (does that port need mqtts://?) by the broker"
    if isinstance(error, OSError | UnicodeError):
        return "cannot reach the broker"
    return f"failed ({error!r}) while talking to the broker"
