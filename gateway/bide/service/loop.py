"""The live loop: take what has arrived, step the engine, commit, and only then answer."""

import logging
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Protocol, TypeVar

from bide.config import Config
from bide.core import limits
from bide.engine import Effect
from bide.errors import UsageError
from bide.events import Clock, ClockStep, Event
from bide.service.inbox import PAUSE_MS, Arrival, Inbox, Work
from bide.service.journal import JournalledEngine
from bide.service.store.writer import Store
from bide.service.wall_clock import WallClock

log = logging.getLogger(__name__)
_T = TypeVar("_T")

_LONGEST_WAIT_MS = 250


class Handler(Protocol):
    """What the loop needs of the router."""

    @property
    def needs_commit(self) -> bool: ...

    def receive(self, arrivals: Iterable[tuple[Arrival, int]]) -> None: ...

    def dispatch(self, effects: list[Effect]) -> None: ...

    def on_second(self, now_ms: int) -> None: ...

    def on_clock_step(self, step_ms: int, last_sample_id: int) -> None: ...


class Loop:
    """Decides when the engine steps and when the store commits.

    All state belongs to the thread that calls `turn`. Other threads use `call` or `submit`.
    """

    def __init__(self, config: Config, store: Store) -> None:
        self.clock = WallClock()
        self.started_ms = self.clock.time_ms()
        self.inbox = Inbox(self.clock.instant_ms)
        self._journalled = JournalledEngine(store, config.settings(live=True), self.started_ms)
        self.engine = self._journalled.engine
        # How often `submit` found the inbox full.
        self.overflowed = 0
        self._store = store
        self._after_commit: list[Callable[[], object]] = []
        self._commit_every_ms = config.store.commit_every_ms
        self._next_second_ms = self._commit_by_ms = 0

    def turn(self, handler: Handler) -> None:
        """Wait briefly for work, take whatever follows it closely, and commit it all at once."""
        self._take_work(handler)
        self._follow_clock(handler)
        # While messages wait, their own times of arrival drive the engine.
        if not self.inbox.load and self.engine.due_ms <= self.clock.time_ms():
            self.step(Clock())
        if self.clock.instant_ms() >= self._next_second_ms:
            self._next_second_ms = self.clock.instant_ms() + 1000
            handler.on_second(self.clock.time_ms())
        is_due = self.clock.instant_ms() >= self._commit_by_ms
        if is_due or self._after_commit or handler.needs_commit or not self._journalled.can_wait:
            self._commit_by_ms = self.clock.instant_ms() + self._commit_every_ms
            self.commit(handler)

    def step(self, event: Event, now_ms: int | None = None) -> None:
        self._journalled.step(now_ms or self.clock.time_ms(), event)

    def commit(self, handler: Handler) -> None:
        handler.dispatch(self._journalled.commit())
        after_commit, self._after_commit = self._after_commit, []
        for work in after_commit:
            work()

    def after_commit(self, work: Callable[[], object]) -> None:
        self._after_commit.append(work)

    def call(self, work: Callable[[], _T]) -> Future[_T]:
        """From any thread: run `work` on the loop, and give its answer after the next commit."""
        future: Future[_T] = Future()

        def run() -> None:
            if not future.set_running_or_notify_cancel():
                return
            try:
                answer = work()
            except UsageError as error:
                future.set_exception(error)
            else:
                self.after_commit(lambda: future.set_result(answer))

        self.inbox.put(run)
        return future

    def submit(self, work: Callable[[int], None]) -> bool:
        """From any thread: run `work` on the loop with the time of this call, if there is room."""
        if self.inbox.waiting_work >= limits.QUEUED_MESSAGES:
            self.overflowed += 1
            return False
        instant_ms = self.clock.instant_ms()
        self.inbox.put(lambda: work(self._time_of(instant_ms)))
        return True

    def _take_work(self, handler: Handler) -> None:
        wait_ms = min(self.engine.due_ms - self.clock.time_ms(), _LONGEST_WAIT_MS)
        work, taken = self.inbox.take(wait_ms), 0
        commit_at_ms = self.clock.instant_ms() + PAUSE_MS
        if isinstance(work, Arrival):
            self.inbox.let_gather()
        while work:
            waiting: list[Work | Arrival] = []
            while work:
                waiting.append(work)
                taken += work.load if isinstance(work, Arrival) else 1
                work = self.inbox.take() if taken < limits.EVENTS_PER_COMMIT else None
            self._run(waiting, handler)
            if taken < limits.EVENTS_PER_COMMIT:
                work = self.inbox.take(commit_at_ms - self.clock.instant_ms())

    def _run(self, waiting: list[Work | Arrival], handler: Handler) -> None:
        """Keeps their order, and gives the handler consecutive arrivals together."""
        self._follow_clock(handler)
        arrivals: list[tuple[Arrival, int]] = []
        for work in waiting:
            if isinstance(work, Arrival):
                arrivals.append((work, self._time_of(work.instant_ms)))
            else:
                handler.receive(arrivals)
                arrivals.clear()
                work()
        handler.receive(arrivals)

    def _time_of(self, instant_ms: int) -> int:
        """What has waited keeps its own time, unless the engine has already passed that."""
        return max(self.clock.time_of(instant_ms), self.engine.now_ms)

    def _follow_clock(self, handler: Handler) -> None:
        if step_ms := self.clock.follow():
            log.warning(
                "the clock stepped by %+.0f s; open windows will be flagged", step_ms / 1000
            )
            last_sample_id = self._store.last_sample_id()
            self.step(ClockStep(step_ms))
            handler.on_clock_step(step_ms, last_sample_id)
