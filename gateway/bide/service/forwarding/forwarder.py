"""A site's connection to the broker of the gateway above."""

import logging
import ssl
import sys
from collections.abc import Callable

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from bide.config.forward import ForwardConfig
from bide.core.times import MINUTE_MS
from bide.errors import UsageError
from bide.forwarding.messages import DOWN_TOPIC, UP_TOPIC
from bide.service.forwarding.sender import Sender
from bide.service.inlet import Host, Inlet
from bide.service.mqtt import make_client
from bide.service.quiet_log import QuietLog
from bide.service.store.writer import Store

log = logging.getLogger(__name__)

_KEEPALIVE_SECONDS = 30


class Forwarder(Inlet):
    """At QoS 0 and with no session: only an answer counts, so no broker need hold anything."""

    def __init__(
        self,
        host: Host,
        config: ForwardConfig,
        store: Store,
        after_commit: Callable[[Callable[[], object]], None],
    ) -> None:
        try:
            self._client = client = make_client(config.broker)
        except UsageError as error:
            raise UsageError(str(error).replace("broker.ca_file", "forward.ca_file")) from None
        self.sender = Sender(config, store, host.engine, host.step)
        self._host = host
        self._config = config
        self._after_commit = after_commit
        self._quiet = QuietLog(log)
        self._is_subscribed = False
        self._unanswered_since_ms: int | None = None
        self._sent_bytes = 0
        client.reconnect_delay_set(1, 10)
        client.on_connect = self._connected
        client.on_connect_fail = self._connect_failed
        client.on_subscribe = self._subscribed
        client.on_disconnect = self._disconnected
        client.on_message = self._received

    def start(self) -> None:
        self.sender.start(self._host.clock.time_ms())
        self._client.connect_async(*self._config.broker.address.from_here, _KEEPALIVE_SECONDS)
        self._client.loop_start()

    def on_second(self, now_ms: int) -> None:
        # Through the queue, so that a parcel never speaks for a time whose messages still wait.
        self._host.submit(self._send)

    def counters(self) -> dict[str, int]:
        return {"forward_backlog": self.sender.backlog.size, "forward_bytes": self._sent_bytes}

    def close(self) -> None:
        self._client.on_disconnect = None
        self._client.disconnect()
        self._client.loop_stop()

    def _send(self, now_ms: int) -> None:
        if not self._is_subscribed or not (message := self.sender.next_message(now_ms)):
            return
        self._sent_bytes += len(message)
        self._after_commit(lambda: self._client.publish(UP_TOPIC + self._config.site, message))
        self._unanswered_since_ms = self._unanswered_since_ms or now_ms
        if now_ms - self._unanswered_since_ms > MINUTE_MS:
            self._complain("no gateway answers this site (is the login this site's?) at")

    def _take(self, payload: bytes, now_ms: int) -> None:
        self._unanswered_since_ms = None
        self.sender.receive(payload, now_ms)
        self._send(now_ms)

    def _connected(
        self, client: Client, _: object, __: object, reason: ReasonCode, ___: object
    ) -> None:
        if reason.is_failure:
            self._complain(f"refused ({reason}) by the broker at")
        else:
            client.subscribe(DOWN_TOPIC + self._config.site)

    def _connect_failed(self, client: Client, _: object) -> None:
        # Paho does not pass the error on, but calls this while it handles it.
        if isinstance(error := sys.exception(), ssl.SSLCertVerificationError):
            self._complain(f"cannot trust the certificate ({error.verify_message}) at")
        else:
            self._complain("cannot reach the broker at")

    def _subscribed(self, *_: object) -> None:
        log.info("forwarding to %s as the site %s", self._config.broker.address, self._config.site)
        self._is_subscribed = True
        self._host.submit(lambda _: self.sender.hurry())

    def _disconnected(self, *_: object) -> None:
        was_subscribed, self._is_subscribed = self._is_subscribed, False
        self._complain("lost the broker at" if was_subscribed else "cut off by the broker at")

    def _received(self, client: Client, _: object, message: MQTTMessage) -> None:
        self._host.submit(lambda now_ms: self._take(bytes(message.payload), now_ms))

    def _complain(self, problem: str) -> None:
        self._quiet.warn(
            problem, f"forwarding: {problem} {self._config.broker.address}; trying again"
        )
