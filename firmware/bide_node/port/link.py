"""The one owner of the connection: it connects, sends, resends and backs off."""

import sys

from bide_node.agent import Agent
from bide_node.limits import RETRY_FIRST_MS, RETRY_LAST_MS, const
from bide_node.port.clock import Clock
from bide_node.update import UPDATE_START, load_updater
from bide_node.wire import UP_TOPIC

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    from bide_node.port import mqtt, serial
    from bide_node.update import Updatable
    from bide_node.update.updater import Updater

    Connection = mqtt.Connection | serial.Connection

    class Route(Protocol):
        """A Broker, Wifi or a serial Line. `connect` gives None while it is still coming up."""

        def connect(self, name: str, now_ms: int) -> Connection | None: ...


_COMING_UP_MS = const(20)


class Link:
    """Carries the agent's messages to the gateway, and the gateway's answers back."""

    def __init__(self, name: str, agent: Agent, route: "Route", clock: Clock) -> None:
        self.messages = 0
        self.failures = 0
        self.last_error = ""
        # Whether to pass over a retained configuration, which would stand in for an announcement.
        self.must_announce = False
        # The node, if it takes updates.
        self.updatable: Updatable | None = None
        self._updater: Updater | None = None
        self._name = name
        self._agent = agent
        self._route = route
        self._clock = clock
        self._connection: Connection | None = None
        self._retry_ms = RETRY_FIRST_MS
        self._retry_at_ms = 0

    def settled(self) -> bool:
        """Say whether there is nothing left to send or to wait for."""
        return self._agent.settled() and not (self._updater and self._updater.is_busy)

    def serve(self, until_ms: int, or_settled: bool = False) -> None:
        """Work until the deadline, or until all is acknowledged. A past deadline gets one turn."""
        while not (or_settled and self.settled()):
            try:
                self._turn(self._clock.now_ms(), until_ms)
            except OSError as error:
                self._fail(error)
            if self._clock.now_ms() >= until_ms:
                return

    def deliver(self, budget_ms: int) -> bool:
        """Try to empty the outbox within a budget, then disconnect. Say whether it is empty."""
        self.reset_backoff()
        self.serve(self._clock.now_ms() + budget_ms, or_settled=True)
        self.close()
        return self._agent.settled()

    def reset_backoff(self) -> None:
        self._retry_ms = RETRY_FIRST_MS
        self._retry_at_ms = 0

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _turn(self, now_ms: int, until_ms: int) -> None:
        agent, connection = self._agent, self._connection
        if agent.settled() and connection and connection.ready:
            self.reset_backoff()
        elif connection and not self._retry_at_ms:
            self._wait_before_retry(now_ms)
        elif now_ms >= self._retry_at_ms:
            self._retry_at_ms = 0
            connection = self._connection = connection or self._route.connect(self._name, now_ms)
            if connection:
                self._wait_before_retry(now_ms)
                agent.rewind()
            else:
                until_ms = min(until_ms, now_ms + _COMING_UP_MS)
        wait_ms = max(0, min(until_ms, self._retry_at_ms or until_ms) - now_ms)
        if not connection:
            self._clock.sleep(wait_ms)
            return
        if connection.can_publish() and (message := self._next_message(now_ms)):
            connection.publish(UP_TOPIC + self._name, message)
            self.messages += 1
        for payload in connection.poll(now_ms, wait_ms):
            if self.messages or not self.must_announce:
                self._receive(payload, now_ms)

    def _next_message(self, now_ms: int) -> "bytes | None":
        message = self._agent.next_message(now_ms)
        if self._updater and not message:
            # Before the new version starts, the updater has the agent close its open frame.
            message = self._updater.next_message(now_ms) or self._agent.next_message(now_ms)
        return message

    def _receive(self, payload: bytes, now_ms: int) -> None:
        agent = self._agent
        if payload.startswith(UPDATE_START) and self.updatable:
            self._updater = self._updater or load_updater(self.updatable, agent.boot)
            if self._updater:
                self._updater.receive(payload)
            return
        progress = (agent.known_to_gateway, agent.outbox.acknowledged)
        agent.configure(payload)
        if progress != (agent.known_to_gateway, agent.outbox.acknowledged):
            self._retry_ms = RETRY_FIRST_MS
            self._wait_before_retry(now_ms)

    def _wait_before_retry(self, now_ms: int) -> None:
        # The boot id is random, so a fleet that lost its broker does not reconnect all at once.
        self._retry_at_ms = now_ms + self._retry_ms + self._agent.boot % self._retry_ms // 2
        self._retry_ms = min(2 * self._retry_ms, RETRY_LAST_MS)

    def _fail(self, error: OSError) -> None:
        self.failures += 1
        if str(error) != self.last_error:
            self.last_error = str(error)
            print("bide:", self._name, "has no link:", error, file=sys.stderr)
        self.close()
        if not self._retry_at_ms:
            self._wait_before_retry(self._clock.now_ms())
