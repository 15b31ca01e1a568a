"""What waits for the gateway's loop, in bounded memory, and shared fairly when that is behind."""

import queue
import threading
from collections import Counter, OrderedDict
from collections.abc import Callable
from typing import NamedTuple

from bide.core import limits
from bide.service.mqtt_packets import Message
from bide_node.camera.wire import UP_TOPIC as CAMERA_TOPIC

Work = Callable[[], None]

# Messages gather until there is such a pause in them, but no longer than this.
PAUSE_MS = 50
_LONGEST_GATHER_MS = 250
# Load is counted in messages, where a long one counts once more for each of these.
_UNIT_BYTES = 1024
# The loop is behind when more than one commit's worth waits.
_BEHIND = limits.EVENTS_PER_COMMIT
_MOST_WAITING = 3 * limits.QUEUED_MESSAGES
# While it is behind, a topic may bring this many a second, and at QoS 1 a backlog beside them:
# over a month of a reading a minute. At QoS 0 its backlog is QUEUED_MESSAGES.
TOPIC_RATE = 100
TOPIC_BACKLOG = 50_000
# What a broker has kept for an absent gateway is nobody's fault. Bide's own keeps this many.
BROKER_BACKLOG = 100_000
# The broker's backlog is over once the loop has kept up for this long.
_CAUGHT_UP_MS = 5000


class Arrival(NamedTuple):
    """Messages that came together. The ids include those of any that were shed."""

    messages: list[Message]
    packet_ids: list[int]
    shed: Counter[str]
    link: int
    instant_ms: int
    load: int


class Inbox:
    """`receive` is for the connection's thread, `take` for the loop, and `put` for any."""

    def __init__(self, instant_ms: Callable[[], int]) -> None:
        self._instant_ms = instant_ms
        self._queue: queue.SimpleQueue[Work | Arrival] = queue.SimpleQueue()
        self._is_pressing = threading.Event()
        self._arrived_ms = 0
        # Each has one writer, so that neither needs a lock.
        self._received = self._taken = 0
        self._link = self._excused = self._behind_at_ms = 0
        # A topic's load beyond its rate, and when that was worked out.
        self._debts: OrderedDict[int, tuple[float, int]] = OrderedDict()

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
        self._is_pressing.set()

    def receive(self, messages: list[Message], link: int) -> None:
        now_ms, is_behind = self._instant_ms(), self.load > _BEHIND
        if link != self._link:
            self._link, self._excused, self._behind_at_ms = link, BROKER_BACKLOG, now_ms
        if now_ms - self._behind_at_ms > _CAUGHT_UP_MS and not is_behind:
            self._excused = 0
        packet_ids = [each.packet_id for each in messages if each.packet_id]
        shed: Counter[str] = Counter()
        if is_behind:
            self._behind_at_ms, kept = now_ms, []
            for each in messages:
                if self._admits(each, now_ms):
                    kept.append(each)
                else:
                    shed[each.topic] += 1
            messages = kept
        load = sum(map(_load_of, messages)) + len(shed)
        self._received += load
        self._arrived_ms = now_ms
        self._queue.put(Arrival(messages, packet_ids, shed, link, now_ms, load))
        # A camera waits for the answer to each piece.
        if self.load >= _BEHIND or any(each.topic.startswith(CAMERA_TOPIC) for each in messages):
            self._is_pressing.set()

    def let_gather(self) -> None:
        """Waking and committing cost far more than a message does, so a busy loop does less."""
        until_ms = self._instant_ms() + _LONGEST_GATHER_MS
        while (rest_ms := min(until_ms, self._arrived_ms + PAUSE_MS) - self._instant_ms()) > 0:
            if self._is_pressing.wait(rest_ms / 1000):
                return

    def take(self, wait_ms: int = 0) -> Work | Arrival | None:
        if self._queue.empty():
            self._is_pressing.clear()
        try:
            item = self._queue.get(timeout=max(0, wait_ms) / 1000)
        except queue.Empty:
            return None
        if isinstance(item, Arrival):
            self._taken += item.load
        return item

    def _admits(self, message: Message, now_ms: int) -> bool:
        if message.packet_id and self._excused:
            self._excused -= 1
            return True
        # A topic may be 64 KiB long, so it is not kept.
        key = hash(message.topic)
        debt, then_ms = self._debts.pop(key, (0, now_ms))
        debt = max(0, debt - TOPIC_RATE * (now_ms - then_ms) / 1000)
        admits = debt < (TOPIC_BACKLOG if message.packet_id else limits.QUEUED_MESSAGES)
        self._debts[key] = debt + admits * _load_of(message), now_ms
        if len(self._debts) > limits.QUEUED_MESSAGES:
            self._debts.popitem(last=False)
        return admits


def _load_of(message: Message) -> int:
    return 1 + (len(message.topic) + len(message.payload)) // _UNIT_BYTES
