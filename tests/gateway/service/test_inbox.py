"""Who is shed, under a virtual clock and a loop that takes 5,000 messages a second."""

from collections import Counter

from bide.core import limits
from bide.service.inbox import BROKER_BACKLOG, TOPIC_BACKLOG, TOPIC_RATE, Inbox, Message

TAKEN_A_STEP, STEP_MS = 500, 100


class Loop:
    def __init__(self, connected_ms=60_000):
        self.now_ms = self.acknowledged = self.longest_wait_ms = 0
        self.inbox = Inbox(lambda: self.now_ms)
        self.taken, self.shed = Counter(), Counter()
        self.inbox.receive([], 1)
        self.now_ms += connected_ms

    def step(self, counts, qos=1):
        for topic, count in counts.items():
            for first in range(0, count, 500):
                self.inbox.receive([Message(topic, b"1", qos)] * min(500, count - first), 1)
        self.now_ms += STEP_MS
        taken = 0
        while taken < TAKEN_A_STEP and (arrival := self.inbox.take()):
            taken += len(arrival.messages)
            self.taken.update(each.topic for each in arrival.messages)
            self.shed += arrival.shed
            self.acknowledged += len(arrival.packet_ids)
            self.longest_wait_ms = max(self.longest_wait_ms, self.now_ms - arrival.instant_ms)

    def pour(self, topic, count):
        """As a broker does, which keeps what there is no room for."""
        while count or self.inbox.load:
            now = min(count, 5000 * self.inbox.has_room())
            self.step({topic: now})
            count -= now


def test_a_flood_is_shed_and_acknowledged_and_the_others_wait_no_more():
    loop = Loop()
    for step in range(150):
        loop.longest_wait_ms *= step != 120
        loop.step({"noisy": 2000, "quiet": 1})
    assert set(loop.shed) == {"noisy"}
    assert loop.longest_wait_ms <= 5 * STEP_MS
    loop.pour("quiet", 0)
    assert loop.taken["quiet"] == 150
    assert loop.acknowledged == 150 * 2001 == loop.taken.total() + loop.shed.total()


def test_a_flood_at_qos_0_never_fills_the_inbox():
    loop = Loop()
    for _ in range(30):
        loop.step({"noisy": 5000, "quiet": 1}, qos=0)
        assert loop.inbox.load < 1.5 * limits.QUEUED_MESSAGES
    assert set(loop.shed) == {"noisy"}


def test_a_returning_devices_backlog_is_all_taken():
    loop = Loop()
    loop.pour("back", TOPIC_BACKLOG)
    assert (loop.taken["back"], loop.shed) == (TOPIC_BACKLOG, {})


def test_so_is_all_that_the_broker_kept_for_an_absent_gateway():
    loop = Loop(connected_ms=0)
    loop.pour("back", BROKER_BACKLOG)
    assert (loop.taken["back"], loop.shed) == (BROKER_BACKLOG, {})


def test_a_fast_source_is_not_limited_while_the_loop_keeps_up():
    loop = Loop()
    for _ in range(200):
        loop.step({"fast": 4 * TOPIC_RATE})
    assert (loop.taken["fast"], loop.shed) == (80_000, {})


def test_long_messages_leave_no_room_sooner():
    inbox = Inbox(int)
    for number in range(500):
        inbox.receive([Message(f"t{number}", bytes(65_536), 1)], 1)
    assert not inbox.has_room()
    while inbox.take():
        pass
    assert inbox.has_room()
