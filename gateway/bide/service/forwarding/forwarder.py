"""A site's connection to the broker of the upstream gateway."""

import logging

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from bide.config.forward import ForwardConfig
from bide.core.times import MINUTE_MS
from bide.errors import UsageError
from bide.forwarding.messages import DOWN_TOPIC, UP_TOPIC
from bide.service.broker.client import Handshake, Reconnector
from bide.service.forwarding.sender import Sender
from bide.service.inlet import Host, Inlet
from bide.service.quiet_log import QuietLog
from bide.service.store.writer import Store

log = logging.getLogger(__name__)


class Forwarder(Inlet):
    """Carries the Sender's messages to the upstream gateway, and brings back its answers.

    It uses QoS 0 and no session, because a message counts as delivered only once it is answered.
    """

    def __init__(self, host: Host, config: ForwardConfig, store: Store) -> None:
        try:
            self._reconnector = Reconnector(
                config.broker, self._prepare, self._serve, self._complain
            )
        except UsageError as error:
            raise UsageError(str(error).replace("broker.ca_file", "forward.ca_file")) from None
        self._sender = Sender(config, store, host.engine, host.step)
        self._host = host
        self._config = config
        self._quiet = QuietLog(log)
        # The client, while it is connected and subscribed to the answers.
        self._client: Client | None = None
        self._unanswered_since_ms: int | None = None
        self._sent_bytes = 0

    def start(self) -> None:
        self._sender.start(self._host.clock.time_ms())
        self._reconnector.start()

    def on_second(self, now_ms: int) -> None:
        # This waits its turn in the inbox, so a batch never covers a time with unread messages.
        self._host.submit(self._send)

    def on_clock_step(self, step_ms: int, last_sample_id: int) -> None:
        self._sender.backlog.note_move(last_sample_id, step_ms)

    def counters(self) -> dict[str, int]:
        return {"forward_backlog": self._sender.backlog.size, "forward_bytes": self._sent_bytes}

    def close(self) -> None:
        self._reconnector.stopping.set()
        if client := self._client:
            client.disconnect()
        self._reconnector.join()

    def _send(self, now_ms: int) -> None:
        if not (client := self._client) or not (message := self._sender.next_message(now_ms)):
            return
        self._sent_bytes += len(message)
        self._host.after_commit(lambda: client.publish(UP_TOPIC + self._config.site, message))
        self._unanswered_since_ms = self._unanswered_since_ms or now_ms
        if now_ms - self._unanswered_since_ms > MINUTE_MS:
            self._complain("no gateway answers this site (is the login this site's?)")

    def _take(self, payload: bytes, now_ms: int) -> None:
        self._unanswered_since_ms = None
        self._sender.receive(payload, now_ms)
        self._send(now_ms)

    def _prepare(self, client: Client) -> None:
        client.on_subscribe = self._on_subscribe
        client.on_message = self._on_message
        # With this callback set, paho leaves writing to the thread that runs `loop`.
        client.on_socket_register_write = lambda *_: None

    def _serve(self, handshake: Handshake) -> None:
        client, stopping = handshake.client, self._reconnector.stopping
        client.subscribe(DOWN_TOPIC + self._config.site)
        try:
            while not (client.loop() or stopping.is_set()):
                pass
        finally:
            self._client = None
        if not stopping.is_set():
            self._complain("lost the broker")

    def _on_subscribe(
        self, client: Client, _: object, __: int, reasons: list[ReasonCode], ___: object
    ) -> None:
        if reasons[0].is_failure:
            topic = DOWN_TOPIC + self._config.site
            self._complain(f"the subscription to {topic!r} is refused ({reasons[0]}) by the broker")
            client.disconnect()
            return
        log.info("forwarding to %s as the site %s", self._config.broker.address, self._config.site)
        self._client = client
        self._host.submit(lambda _: self._sender.hurry())

    def _on_message(self, client: Client, _: object, message: MQTTMessage) -> None:
        self._host.submit(lambda now_ms: self._take(bytes(message.payload), now_ms))

    def _complain(self, problem: str) -> None:
        self._quiet.warn(
            problem, f"forwarding: {problem} at {self._config.broker.address}; trying again"
        )
