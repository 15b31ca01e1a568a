"""The live loop: take what has arrived, step the engine, commit, and only then answer."""

import gc
import json
import logging
import secrets
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from bide.config import Config, check_query_name
from bide.core import limits
from bide.engine import Configure, Dropped, Effect, Improve
from bide.errors import UsageError, suggest
from bide.events import Clock, ClockStep, Event, NodeFrame, Pin, SetQuery
from bide.inputs.decoder import Decoder
from bide.inputs.topics import Filters
from bide.records import Result
from bide.service.cameras.inlet import Cameras
from bide.service.forwarding.forwarder import Forwarder
from bide.service.forwarding.inlet import SitesInlet
from bide.service.inbox import PAUSE_MS, Arrival, Inbox
from bide.service.inlet import Inlet
from bide.service.journal import JournalledEngine
from bide.service.mqtt import Connection
from bide.service.mqtt_packets import Message
from bide.service.optimiser import Optimiser
from bide.service.outputs.base import Output
from bide.service.outputs.configured import make_outputs
from bide.service.quiet_log import QuietLog
from bide.service.serial.inlet import SerialBridge
from bide.service.store.writer import Store
from bide.service.wall_clock import WallClock
from bide_node.limits import MAX_FRAME_BYTES
from bide_node.wire import DOWN_TOPIC, UP_TOPIC

log = logging.getLogger(__name__)
_T = TypeVar("_T")

_LONGEST_WAIT_MS = 250
# At Python's 700, a batch of messages looks like growth, and sets off searches of the whole heap.
_NEW_OBJECTS_A_COLLECTION = 10_000


class Gateway:
    """All state belongs to the thread that calls `turn`. Other threads go through `call`."""

    def __init__(self, config: Config, store: Store) -> None:
        self.config = config
        self.clock = WallClock()
        self.started_ms = self.clock.time_ms()
        self.messages = self.results = 0
        self._store = store
        self._journalled = JournalledEngine(store, config.settings(live=True), self.started_ms)
        self.engine = self._journalled.engine
        self._decoder = Decoder(config.sources, config.aliases, self.engine.zone)
        self._inbox = Inbox(self.clock.instant_ms)
        self._unacknowledged: list[tuple[list[int], int]] = []
        self._after_commit: list[Callable[[], object]] = []
        self._quiet = QuietLog(log)
        self._next_second_ms = self._commit_by_ms = 0
        self._commit_every_ms = config.store.commit_every_ms
        self.overflowed = 0
        client_id = store.note("client_id") or f"bide-gateway-{secrets.token_hex(4)}"
        store.save_note("client_id", client_id)
        self.connection = Connection(
            config.broker, client_id, self._inbox, lambda: self._inbox.put(self._on_connect)
        )
        self.cameras = Cameras(self)
        self.outputs = make_outputs(
            config, self.connection, self.engine, store, self.cameras.picture_of
        )
        self._optimiser = Optimiser(self)
        self.inlets: list[Inlet] = [self.cameras, SerialBridge(self), self._optimiser]
        self.inlets.append(SitesInlet(self, self._once_committed))
        self._forwarder = None
        if config.forward:
            self._forwarder = Forwarder(self, config.forward, store, self._once_committed)
            self.inlets.append(self._forwarder)
        elif store.note("forwarded"):
            # Retention would go on keeping everything for a gateway that no longer wants it.
            store.save_note("forwarded", "")
        self._attached: list[Inlet | Output] = [*self.inlets, *self.outputs]
        self._attached_topics = Filters(
            each for part in self._attached for each in part.subscriptions
        )

    def start(self) -> None:
        """Queries that were added while running stay. For the others the file has the last word."""
        gc.set_threshold(_NEW_OBJECTS_A_COLLECTION)
        filed, stored = self.config.queries, self._store.queries()
        unfiled = set(json.loads(self._store.note("filed_queries") or "[]")) - set(filed)
        # All at one instant, so that the controller plans for none before it has them all.
        now_ms = self.clock.time_ms()
        for name, text in (stored | filed).items():
            self.step(SetQuery(name, None if name in unfiled else text), now_ms)
        self._store.save_note("filed_queries", json.dumps(list(filed)))
        self._queries_changed()
        self._commit()
        for inlet in self.inlets:
            inlet.start()
        others = (each for part in self._attached for each in part.subscriptions)
        self.connection.start([UP_TOPIC + "#", *others, *self._decoder.subscriptions])

    def turn(self) -> None:
        """Wait a moment for work, gather what follows it closely, and commit it as one."""
        wait_ms = min(self.engine.due_ms - self.clock.time_ms(), _LONGEST_WAIT_MS)
        work, taken = self._inbox.take(wait_ms), 0
        commit_at_ms = self.clock.instant_ms() + PAUSE_MS
        if isinstance(work, Arrival):
            self._inbox.let_gather()
        while work:
            self._follow_clock()
            if isinstance(work, Arrival):
                self._on_arrival(work)
                taken += work.load
            else:
                work()
                taken += 1
            if taken >= limits.EVENTS_PER_COMMIT:
                break
            work = self._inbox.take(commit_at_ms - self.clock.instant_ms())
        self._follow_clock()
        # While messages wait, their own times of arrival drive the engine.
        if not self._inbox.load and self.engine.due_ms <= self.clock.time_ms():
            self.step(Clock())
        if self.clock.instant_ms() >= self._next_second_ms:
            self._next_second_ms = self.clock.instant_ms() + 1000
            for part in self._attached:
                part.on_second(self.clock.time_ms())
        is_due = self.clock.instant_ms() >= self._commit_by_ms
        if is_due or self._after_commit or not self._journalled.can_wait:
            self._commit_by_ms = self.clock.instant_ms() + self._commit_every_ms
            self._commit()

    def stop(self) -> None:
        """Open windows stay open: the next start takes them up from the store."""
        for part in self._attached:
            part.close()
        self.connection.stop()

    def call(self, work: Callable[[], _T]) -> Future[_T]:
        """From any thread: run this on the loop, and give its answer once that is committed."""
        future: Future[_T] = Future()

        def run() -> None:
            if not future.set_running_or_notify_cancel():
                return
            try:
                answer = work()
            except UsageError as error:
                future.set_exception(error)
            else:
                self._after_commit.append(lambda: future.set_result(answer))

        self._inbox.put(run)
        return future

    def submit(self, work: Callable[[int], None]) -> bool:
        """From any thread: run this on the loop, with the time of the call, unless it is full."""
        if self._inbox.waiting_work >= limits.QUEUED_MESSAGES:
            self.overflowed += 1
            return False
        instant_ms = self.clock.instant_ms()
        self._inbox.put(lambda: work(self.clock.time_ms(instant_ms)))
        return True

    def set_query(self, name: str, text: str | None) -> None:
        """Add or revise a query; with no text, remove it."""
        check_query_name(name)
        if text is not None:
            self.engine.check(name, text)
        self.step(SetQuery(name, text))
        self._queries_changed()

    def pin(self, source: str, pinned: bool) -> None:
        if source not in self.engine.sources:
            raise UsageError(
                f"there is no source {source!r}; {suggest(source, self.engine.sources)}"
            )
        self.step(Pin(source, pinned))

    def _once_committed(self, work: Callable[[], object]) -> None:
        self._after_commit.append(work)

    def _queries_changed(self) -> None:
        self._after_commit += [output.on_queries_changed for output in self.outputs]

    def step(self, event: Event, now_ms: int | None = None) -> None:
        self._journalled.step(now_ms or self.clock.time_ms(), event)

    def _follow_clock(self) -> None:
        if step_ms := self.clock.follow():
            log.warning(
                "the clock stepped by %+.0f s; open windows will be flagged", step_ms / 1000
            )
            last_id = self._store.last_sample_id()
            self.step(ClockStep(step_ms))
            if self._forwarder:
                self._forwarder.sender.backlog.note_move(last_id, step_ms)

    def _on_arrival(self, arrival: Arrival) -> None:
        self._unacknowledged.append((arrival.packet_ids, arrival.link))
        now_ms = self.clock.time_ms(arrival.instant_ms)
        for message in filter(self.connection.is_first_copy, arrival.messages):
            self._on_message(message, now_ms)
        for topic, count in arrival.shed.items():
            self.overflowed += count
            text = f"dropping messages on {topic[:200]!r}, which come faster than they can be taken"
            self._quiet.warn("too fast", text)

    def _on_message(self, message: Message, now_ms: int) -> None:
        self.messages += 1
        topic, payload, retained = message.topic, message.payload, message.retained
        if topic.startswith(UP_TOPIC):
            # One byte past the limit is enough to refuse it by, and keeps it out of the journal.
            frame = NodeFrame(topic.removeprefix(UP_TOPIC), payload[: MAX_FRAME_BYTES + 1])
            self.step(frame, now_ms)
            return
        if self._attached_topics.first(topic) is not None:
            for inlet in self.inlets:
                if Filters(inlet.subscriptions).first(topic) is not None:
                    inlet.on_message(topic, payload, now_ms, retained)
                    return
            for output in self.outputs:
                if Filters(output.subscriptions).first(topic) is not None:
                    output.on_message(topic, payload)
        for event in self._decoder.decode(
            topic, payload, now_ms, retained=retained, duplicate=message.duplicate
        ):
            self._journalled.step(now_ms, event)

    def _on_connect(self) -> None:
        self._after_commit.append(lambda: self._configure(self.engine.configurations()))
        self._after_commit += [part.on_connect for part in self._attached]

    def _configure(self, configurations: list[Configure]) -> None:
        latest = {each.source: each for each in configurations}
        for inlet in self.inlets:
            if carried := [latest.pop(name) for name in list(latest) if inlet.carries(name)]:
                inlet.configure(carried)
        # While the broker is away these would only pile up; all are sent again on its return.
        if self.connection.is_connected:
            for each in latest.values():
                self.connection.publish(DOWN_TOPIC + each.source, each.payload, retain=True)

    def _commit(self) -> None:
        effects = self._journalled.commit()
        with self.connection.gathering():
            self._answer(effects)

    def _answer(self, effects: list[Effect]) -> None:
        for packet_ids, link in self._unacknowledged:
            self.connection.acknowledge(packet_ids, link)
        self._unacknowledged.clear()
        self._configure([each for each in effects if isinstance(each, Configure)])
        for each in effects:
            if isinstance(each, Dropped):
                text = f"dropped a message from {each.source!r}: {each.reason}: {each.detail}"
                self._quiet.warn(each.reason, text.rstrip(": "))
            elif isinstance(each, Improve):
                self._optimiser.take(each)
        if results := [each for each in effects if isinstance(each, Result)]:
            self.results += len(results)
            for output in self.outputs:
                output.send(results)
        after_commit, self._after_commit = self._after_commit, []
        for work in after_commit:
            work()
