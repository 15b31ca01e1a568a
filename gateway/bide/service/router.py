"""Routes MQTT messages to the engine and the inlets, and the engine's effects back out."""

import logging
from collections.abc import Iterable, Sequence

from bide.engine import AnswerSite, Configure, Dropped, Effect, Warn
from bide.events import InputEvent, NodeFrame
from bide.forwarding.messages import DOWN_TOPIC as SITE_DOWN_TOPIC
from bide.inputs.decoder import Decoder
from bide.inputs.topics import FilterTable
from bide.records import Result
from bide.service.broker.logins import topics_of
from bide.service.inbox import Arrival, Message
from bide.service.inlet import Inlet, Step
from bide.service.mqtt import Connection
from bide.service.outputs.base import Output
from bide.service.quiet_log import QuietLog
from bide.service.updates import Updates
from bide_node.limits import MAX_FRAME_BYTES
from bide_node.wire import DOWN_TOPIC, UP_TOPIC

log = logging.getLogger(__name__)


class Router:
    """Knows who gets each message and each effect. The loop decides when."""

    def __init__(
        self,
        step: Step,
        connection: Connection,
        decoder: Decoder,
        inlets: Sequence[Inlet],
        outputs: Iterable[Output],
        updates: Updates,
        has_own_broker: bool = False,
    ) -> None:
        self.messages = self.results = self.shed = 0
        self._step = step
        self._connection = connection
        self._decoder = decoder
        self._updates = updates
        self._has_own_broker = has_own_broker
        self._inlets, self._outputs = inlets, outputs
        self._parts: list[Inlet | Output] = [*inlets, *outputs]
        routes = [(each, part) for part in self._parts for each in part.subscriptions]
        self._subscribers = FilterTable(routes)
        self.filters = [UP_TOPIC + "#", *(each for each, _ in routes), *decoder.subscriptions]
        self._unacknowledged: list[tuple[list[int], int]] = []
        self._decoded: list[tuple[InputEvent, int]] = []
        self._quiet = QuietLog(log)

    @property
    def needs_commit(self) -> bool:
        """A 3.1.1 broker sends only a few messages before it waits for acknowledgements."""
        return not self._connection.is_v5 and bool(self._unacknowledged)

    def receive(self, arrivals: Iterable[tuple[Arrival, int]]) -> None:
        """Take these batches, each at its time.

        A run of devices' messages is decoded first and stepped afterwards. That is faster than
        taking turns, because the decoder and the engine do not fit in the CPU's caches together.
        """
        for arrival, now_ms in arrivals:
            if arrival.packet_ids:
                self._unacknowledged.append((arrival.packet_ids, arrival.link))
            for message in filter(self._connection.is_first_copy, arrival.messages):
                self._route(message, now_ms, arrival.is_delayed)
            for topic, count in arrival.shed.items():
                self._note_shed(topic, count)
        self._step_decoded()

    def dispatch(self, effects: list[Effect]) -> None:
        """Acknowledge what has just been committed, and hand out its effects."""
        with self._connection.gathering():
            for packet_ids, link in self._unacknowledged:
                self._connection.acknowledge(packet_ids, link)
            self._unacknowledged.clear()
            self.configure([each for each in effects if isinstance(each, Configure)])
            self._answer_sites(effects)
            self._log_problems(effects)
            for inlet in self._inlets:
                inlet.on_commit(effects)
            if results := [each for each in effects if isinstance(each, Result)]:
                self.results += len(results)
                for output in self._outputs:
                    output.send(results)

    def configure(self, configurations: list[Configure]) -> None:
        """Send each node its latest configuration, through an inlet or else the broker."""
        latest = {each.source: each for each in configurations}
        for inlet in self._inlets:
            if carried := [latest.pop(name) for name in list(latest) if inlet.carries(name)]:
                inlet.configure(carried)
        # These would only pile up while the broker is away. All are sent again when it returns.
        if self._connection.is_connected:
            for each in latest.values():
                self._connection.publish(DOWN_TOPIC + each.source, each.payload, retain=True)

    def send_update(self, name: str, message: bytes, is_camera: bool) -> None:
        """A node asks again for whatever does not reach it."""
        if inlet := next((each for each in self._inlets if each.carries(name)), None):
            inlet.send_update(name, message)
        elif self._connection.is_connected:
            self._connection.publish(topics_of(name, is_camera)[1], message)

    def on_connect(self) -> None:
        for part in self._parts:
            part.on_connect()

    def on_second(self, now_ms: int) -> None:
        for part in self._parts:
            part.on_second(now_ms)

    def on_clock_step(self, step_ms: int, last_sample_id: int) -> None:
        for inlet in self._inlets:
            inlet.on_clock_step(step_ms, last_sample_id)

    def close(self) -> None:
        for part in self._parts:
            part.close()

    def _route(self, message: Message, now_ms: int, delayed: bool) -> None:
        self.messages += 1
        topic, payload, retained = message.topic, message.payload, message.retained
        if topic.startswith(UP_TOPIC):
            # One byte past the limit is enough to refuse a frame, and keeps the journal small.
            frame = NodeFrame(topic.removeprefix(UP_TOPIC), payload[: MAX_FRAME_BYTES + 1])
            self._step_decoded()
            self._updates.hear(frame, now_ms)
            return
        for part in self._subscribers.matching(topic):
            self._step_decoded()
            if isinstance(part, Inlet):
                part.on_message(topic, payload, now_ms, retained)
                return
            part.on_message(topic, payload)
        if retained and self._has_own_broker:
            # The session has had every message since the start. What is retained from before
            # includes the last wills that Mosquitto sent for all of its clients when it stopped.
            return
        for event in self._decoder.decode(
            topic, payload, now_ms, retained=retained, duplicate=message.duplicate, delayed=delayed
        ):
            self._decoded.append((event, now_ms))

    def _step_decoded(self) -> None:
        for event, now_ms in self._decoded:
            self._step(event, now_ms)
        self._decoded.clear()

    def _note_shed(self, topic: str, count: int) -> None:
        self.shed += count
        text = f"dropping messages on {topic[:200]!r}, which come faster than they can be taken"
        self._quiet.warn("too fast", text)

    def _answer_sites(self, effects: list[Effect]) -> None:
        # While the broker is away these would only pile up. The site asks again.
        if self._connection.is_connected:
            for each in effects:
                if isinstance(each, AnswerSite):
                    self._connection.publish(SITE_DOWN_TOPIC + each.site, each.payload)

    def _log_problems(self, effects: list[Effect]) -> None:
        for each in effects:
            if isinstance(each, Dropped):
                text = f"dropped a message from {each.source!r}: {each.reason}: {each.detail}"
                self._quiet.warn(each.reason, text.rstrip(": "))
            elif isinstance(each, Warn):
                self._quiet.warn(each.reason, f"{each.source!r}: {each.reason}: {each.detail}")
