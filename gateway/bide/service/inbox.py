"""The queue in front of the loop. It is bounded, and sheds a flood while the loop is behind."""

import queue
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cachetools import LRUCache
from msgspec import Struct

from bide.core import limits
from bide_node.camera.wire import UP_TOPIC as CAMERA_TOPIC

Work = Callable[[], None]

# The loop gathers messages until none has come for PAUSE_MS, or for _LONGEST_GATHER_MS at most.
PAUSE_MS = 50
_LONGEST_GATHER_MS = 250
# Load is counted in messages. A long message counts once more for each KiB.
_UNIT_BYTES = 1024
# The loop is behind when more than one commit's worth of load waits.
_BEHIND = limits.EVENTS_PER_COMMIT
# The connection reads this much at most at a time, so a full batch shows that the loop is behind.
BATCH_LOAD = 2 * _BEHIND
_MOST_WAITING = 3 * limits.QUEUED_MESSAGES
# While the loop is behind, each topic may send TOPIC_RATE messages a second, and a backlog on top.
# At QoS 1 the backlog is over a month of one reading a minute. At QoS 0 it is QUEUED_MESSAGES.
TOPIC_RATE = 100
TOPIC_BACKLOG = 50_000
# After connecting, this many messages are not charged to their topics, because the broker may have
# queued them while the gateway was away. Bide's own broker queues this many.
BROKER_BACKLOG = 100_000
# The broker's backlog is over once the loop has kept up for this long.
_CAUGHT_UP_MS = 5000


class Message(Struct, gc=False):
    """A message from the broker."""

    topic: str
    payload: bytes
    # 0 at QoS 0.
    packet_id: int = 0
    retained: bool = False
    duplicate: bool = False
    subscription_ids: Sequence[int] = ()


class Arrival(NamedTuple):
    """A batch of messages. `packet_ids` also covers those that were shed, to acknowledge them."""

    messages: list[Message]
    packet_ids: list[int]
    shed: Counter[str]
    link: int
    instant_ms: int
    load: int
    # Whether the loop was behind, so that they may have waited in the broker for any time.
    is_delayed: bool


class Inbox:
    """Holds messages and work for the loop.

    The network thread calls `receive`, the loop calls `take`, and any thread may call `put`.
    """

    def __init__(self, instant_ms: Callable[[], int]) -> None:
        self._instant_ms = instant_ms
        self._queue: queue.SimpleQueue[Work | Arrival] = queue.SimpleQueue()
        self._is_urgent = threading.Event()
        self._arrived_ms = 0
        # Each counter is written by one thread only, so neither needs a lock.
        self._received = self._taken = 0
        self._link = self._uncharged = self._behind_at_ms = 0
        # For each topic: the load that it has sent beyond its rate, and when that was computed.
        self._debts: LRUCache[int, tuple[float, int]] = LRUCache(limits.QUEUED_MESSAGES)

    @property
    def load(self) -> int:
        return self._received - self._taken + self._queue.qsize()

    @property
    def waiting_work(self) -> int:
        return self._queue.qsize()

    def has_room(self) -> bool:
        return self.load < _MOST_WAITING

    def put(self, work: Work) -> None:
        self._queue.put(work)
        self._is_urgent.set()

    def receive(self, messages: list[Message], link: int) -> None:
        now_ms, load = self._instant_ms(), sum(map(load_of, messages))
        is_behind = self.load > _BEHIND or load >= BATCH_LOAD
        if link != self._link:
            self._link, self._uncharged, self._behind_at_ms = link, BROKER_BACKLOG, now_ms
        if now_ms - self._behind_at_ms > _CAUGHT_UP_MS and not is_behind:
            self._uncharged = 0
        packet_ids = [each.packet_id for each in messages if each.packet_id]
        shed: Counter[str] = Counter()
        if is_behind:
            self._behind_at_ms, kept = now_ms, []
            for each in messages:
                if self._admits(each, now_ms):
                    kept.append(each)
                else:
                    shed[each.topic] += 1
            messages, load = kept, sum(map(load_of, kept)) + len(shed)
        self._received += load
        self._arrived_ms = now_ms
        self._queue.put(Arrival(messages, packet_ids, shed, link, now_ms, load, is_behind))
        # A camera sends nothing more until it is answered, so its messages must not wait.
        if self.load >= _BEHIND or any(each.topic.startswith(CAMERA_TOPIC) for each in messages):
            self._is_urgent.set()

    def let_gather(self) -> None:
        """Wait for more messages, since one commit for many costs far less than one for each."""
        until_ms = self._instant_ms() + _LONGEST_GATHER_MS
        while (rest_ms := min(until_ms, self._arrived_ms + PAUSE_MS) - self._instant_ms()) > 0:
            if self._is_urgent.wait(rest_ms / 1000):
                return

    def take(self, wait_ms: int = 0) -> Work | Arrival | None:
        if self._queue.empty():
            self._is_urgent.clear()
        try:
            item = self._queue.get(timeout=max(0, wait_ms) / 1000)
        except queue.Empty:
            return None
        if isinstance(item, Arrival):
            self._taken += item.load
        return item

    def _admits(self, message: Message, now_ms: int) -> bool:
        if message.packet_id and self._uncharged:
            self._uncharged -= 1
            return True
        # A topic may be 64 KiB long, so only its hash is kept.
        key = hash(message.topic)
        debt, then_ms = self._debts.get(key, (0, now_ms))
        debt = max(0, debt - TOPIC_RATE * (now_ms - then_ms) / 1000)
        admits = debt < (TOPIC_BACKLOG if message.packet_id else limits.QUEUED_MESSAGES)
        self._debts[key] = debt + admits * load_of(message), now_ms
        return admits


def load_of(message: Message) -> int:
    return 1 + (len(message.topic) + len(message.payload)) // _UNIT_BYTES
