"""The times that the loop gives to messages which have waited for it."""

import time

import pytest

from bide.config import Config
from bide.events import Clock
from bide.service.inbox import BATCH_LOAD, Message
from bide.service.loop import Loop
from bide.service.store.writer import Store

START_MS = 1_767_225_600_000


class Site:
    """A loop under a virtual clock, and a handler that notes what it is given."""

    needs_commit = False

    def __init__(self, store, monkeypatch):
        self.now_ms, self.seen = 0, []
        monkeypatch.setattr(time, "monotonic_ns", lambda: self.now_ms * 10**6)
        monkeypatch.setattr(time, "time_ns", lambda: (START_MS + self.now_ms) * 10**6)
        self.loop = Loop(Config(), store)

    def arrive(self, at_ms, count=1):
        self.now_ms = at_ms
        self.loop.inbox.receive([Message("t", b"1", 1)] * count, 0)

    def turn(self, at_ms):
        self.now_ms = at_ms
        self.loop.turn(self)

    def receive(self, arrivals):
        self.seen += [(now_ms - START_MS, each.is_delayed) for each, now_ms in arrivals]

    def dispatch(self, effects):
        pass

    def on_second(self, now_ms):
        pass


@pytest.fixture
def site(monkeypatch):
    with Store(None) as store:
        yield Site(store, monkeypatch)


def test_waiting_messages_keep_their_own_times(site):
    for at_ms in (100, 1100, 2100):
        site.arrive(at_ms)
    site.turn(5000)
    assert site.seen == [(100, False), (1100, False), (2100, False)]


def test_no_message_is_timed_before_the_engines_last_step(site):
    site.arrive(100)
    site.loop.inbox.put(lambda: site.loop.step(Clock()))
    site.arrive(200)
    site.turn(5000)
    assert site.seen == [(100, False), (5000, False)]


def test_messages_that_come_while_the_loop_is_behind_are_marked(site):
    site.arrive(100, BATCH_LOAD)
    site.arrive(200)
    site.turn(1000)
    site.turn(2000)
    site.arrive(3000)
    site.turn(4000)
    assert site.seen == [(100, True), (200, True), (3000, False)]
