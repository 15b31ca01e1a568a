"""The messages that the gateway has published and the broker has not yet accepted."""

import heapq
import threading
from collections import deque
from typing import NamedTuple

from bide.core.limits import QUEUED_MESSAGES


class Outgoing(NamedTuple):
    """A message for the broker. Messages are numbered from 1 in the order of publishing."""

    number: int
    topic: str
    payload: bytes
    retain: bool


class SendQueue:
    """Keeps each message until the broker accepts it, in bounded memory. Any thread may use it.

    A message is waiting, in flight or held. When the broker refuses one, its topic is blocked:
    that message and all later ones on the topic are held, and only the oldest is tried again.
    Once the broker accepts it, the rest follow in order. Other topics are not delayed.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[Outgoing] = deque()
        self._in_flight: dict[int, Outgoing] = {}
        # A heap for each blocked topic, and the numbers of the messages being tried again.
        self._held: dict[str, list[Outgoing]] = {}
        self._retried: set[int] = set()
        self.held_count = 0
        self._last_number = 0
        # The numbers of the undelivered messages that `progress` covers, in order.
        self._undelivered: dict[int, None] = {}

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    @property
    def is_idle(self) -> bool:
        return not (self._waiting or self._in_flight)

    @property
    def queued(self) -> int:
        return len(self._waiting) + len(self._in_flight)

    def is_blocked(self, topic: str) -> bool:
        return topic in self._held

    def put(self, topic: str, payload: bytes, retain: bool) -> bool:
        """Returns False if there is no room."""
        with self._lock:
            if self.queued >= QUEUED_MESSAGES:
                return False
            if topic in self._held and not retain and self.held_count >= QUEUED_MESSAGES:
                return False
            self._last_number += 1
            self._waiting.append(Outgoing(self._last_number, topic, payload, retain))
            if not retain:
                self._undelivered[self._last_number] = None
            return True

    def progress(self) -> tuple[int, int]:
        """The number of the last message, and the number up to which all are delivered.

        Retained messages are left out, because each start publishes them anew.
        """
        with self._lock:
            return self._last_number, next(iter(self._undelivered), self._last_number + 1) - 1

    def take(self, most_in_flight: int) -> Outgoing | None:
        """The next message to send, if there is room for it. Pass it to `sent` or `give_up`."""
        with self._lock:
            while self._waiting and len(self._in_flight) < most_in_flight:
                message = self._waiting.popleft()
                if message.topic not in self._held or message.number in self._retried:
                    return message
                self._hold(message)
            return None

    def sent(self, packet_id: int, message: Outgoing) -> None:
        with self._lock:
            self._in_flight[packet_id] = message

    def give_up(self, message: Outgoing) -> None:
        with self._lock:
            self._retried.discard(message.number)
            self._undelivered.pop(message.number, None)

    def accepted(self, packet_id: int) -> None:
        with self._lock:
            message = self._in_flight.pop(packet_id)
            self._retried.discard(message.number)
            self._undelivered.pop(message.number, None)
            if held := self._held.pop(message.topic, None):
                self.held_count -= len(held)
                # An older retained message must not overwrite the one just accepted.
                current = [each for each in held if not (each.retain and each < message)]
                self._waiting.extendleft(sorted(current, reverse=True))

    def refused(self, packet_id: int) -> Outgoing:
        with self._lock:
            message = self._in_flight.pop(packet_id)
            self._retried.discard(message.number)
            self._hold(message)
            return message

    def retry_held(self) -> None:
        """Queue the oldest message of each blocked topic, unless the last round is unanswered."""
        with self._lock:
            if self._retried:
                return
            for held in filter(None, self._held.values()):
                self.held_count -= 1
                self._retried.add(held[0].number)
                self._waiting.append(heapq.heappop(held))

    def requeue_in_flight(self) -> list[Outgoing]:
        """The connection has ended, so the unanswered messages go first on the next one."""
        with self._lock:
            unanswered = list(self._in_flight.values())
            self._in_flight.clear()
            self._waiting.extendleft(reversed(unanswered))
            return unanswered

    def _hold(self, message: Outgoing) -> None:
        held = self._held.setdefault(message.topic, [])
        if message.retain and held and held[0].retain:
            # Only the newest retained message of a topic matters.
            held[0] = max(held[0], message)
            heapq.heapify(held)
        else:
            heapq.heappush(held, message)
            self.held_count += 1
