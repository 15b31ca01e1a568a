"""A node that sleeps between readings, and turns its radio on only when a frame has to go."""

from array import array

from bide_node import collect_early, snapshot
from bide_node.codec import Reader, put, zigzag
from bide_node.limits import HOLDS_FRAMES, MAX_TRAITS, const
from bide_node.port.board_node import BoardNode
from bide_node.port.sleeper import LEAST_DEEP_MS, rtc_ms

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from bide_node.port.flash_outbox import FlashOutbox
    from bide_node.port.sleeper import Sleeper

_RADIO_MS = const(10_000)
_MAX_BACKOFF_MS = const(900_000)
# A collection costs more than a reading, so a node on a battery makes fewer than others do.
_HEAP_PARTS = const(4)


class SleepingNode(BoardNode):
    """Sleeps lightly or deeply. Through a deep sleep, its state is kept in the RTC's memory."""

    _outbox: "FlashOutbox"

    def __init__(
        self,
        settings: "dict[str, Any]",
        sensors: "Any",
        route: "Any",
        feed: "Any",
        sleeper: "Sleeper",
    ) -> None:
        traits = settings["traits"] = settings.get("traits", {})
        if len(traits) < MAX_TRAITS:
            traits[HOLDS_FRAMES] = 1
        # A snapshot starts by saying whether there are frames in flash.
        super().__init__(settings, sensors, route, feed, sleeper.snapshot[:1] != b"\0")
        self._route = route
        self._route_memory = getattr(route, "memory", bytearray())
        self._sleeper = sleeper
        self._is_deep = settings["sleep"] == "deep"
        # A sleep that is no longer than this is light, because the boot would cost more.
        self._deep_from_ms: int = settings.get("deep_from_ms", LEAST_DEEP_MS)
        self._radio_ms: int = settings.get("radio_ms", _RADIO_MS)
        # The last acknowledged frame when the radio came on.
        self._acknowledged = self._outbox.acknowledged
        # When the radio is to come on, and to go off at the latest. Each is 0 if it is not due.
        self._send_at_ms = self._radio_off_ms = 0
        self._backoff_ms = self._retry_at_ms = 0

    def start(self) -> None:
        if self._sleeper.snapshot:
            self._resume()
        else:
            super().start()
            self._disconnect()
        if not self._is_deep or self._deep_from_ms > LEAST_DEEP_MS:
            collect_early(_HEAP_PARTS)

    def _step(self, readings: "Sequence[int]") -> bool:
        # A resting tick is stepped early, to save a wake-up, but its frame waits for its time.
        time_ms = self._tick_ms
        if not self.agent.rest_ticks():
            time_ms = min(time_ms, self._clock.now_ms())
        held_alarm = self.agent.holds_alarm
        made_frame = super()._step(readings)
        if self.agent.holds_alarm and not held_alarm:
            # A first alarm does not wait for the back-off that routine frames have built up.
            self._backoff_ms = self._retry_at_ms = 0
        if made_frame and not self._radio_off_ms:
            # After an attempt that failed, earlier frames are overdue, so this one is not held.
            is_due = self.agent.must_send or self._backoff_ms
            if is_due and time_ms >= self._retry_at_ms:
                self._send_at_ms = time_ms
            else:
                self._outbox.spill()
        return made_frame

    def _await_tick(self) -> None:
        """Send what is due, and sleep until the next reading."""
        now_ms = self._clock.now_ms
        self._feed()
        while self._radio_off_ms or 0 < self._send_at_ms < self._tick_ms:
            if not self._radio_off_ms:
                self._sleep(self._send_at_ms, False)
                self._send_at_ms = 0
                self._settled_ms = now_ms()
                self._acknowledged = self._outbox.acknowledged
                self._radio_off_ms = now_ms() + self._radio_ms
                self.link.reset_backoff()
            self._serve(min(self._radio_off_ms, self._tick_ms), True)
            if not self.link.settled() and now_ms() < self._radio_off_ms:
                return
            self._disconnect()
        if not self.agent.rest_ticks():
            self._sleep(self._tick_ms, True)

    def _wait(self, length_ms: int) -> None:
        if self._radio_off_ms:
            super()._wait(length_ms)
        else:
            self._sleeper.nap(length_ms)
        self._sleeper.is_prompted = False

    def _disconnect(self) -> None:
        """Turn the radio off. If nothing was delivered, back off to spare the battery.

        An alarm is tried again after each back-off. Any other frame is tried once more, so that a
        brief outage does not make the node look lost, and then waits for the next frame.
        """
        self.link.close()
        if hasattr(self._route, "off"):
            self._route.off()
        self._outbox.spill()
        self._radio_off_ms = self._retry_at_ms = 0
        if self.agent.settled() or self._outbox.acknowledged > self._acknowledged:
            self._backoff_ms = 0
        else:
            backoff_ms = self._backoff_ms = min(2 * self._backoff_ms + _RADIO_MS, _MAX_BACKOFF_MS)
            jitter_ms = self.agent.boot % backoff_ms // 2
            self._retry_at_ms = self._clock.now_ms() + backoff_ms + jitter_ms
        is_first_failure = self._backoff_ms == _RADIO_MS and self.agent.known_to_gateway
        if self.agent.holds_alarm or is_first_failure:
            self._send_at_ms = self._retry_at_ms or self._clock.now_ms()

    def _sleep(self, until_ms: int, to_read: bool) -> None:
        """Sleep until then. A sensor's prompt brings a reading forward, by up to a period."""
        sleeper, every_ms = self._sleeper, self.agent.every_ms
        while (left_ms := until_ms - self._clock.now_ms()) > 0:
            may_read = to_read and left_ms <= every_ms
            if may_read and sleeper.is_prompted:
                return
            if left_ms > 2 * every_ms:
                # The node has been told to rest.
                sleeper.is_prompted = False
            if self._is_deep and left_ms > self._deep_from_ms and not sleeper.is_prompted:
                self._sleep_deeply(until_ms, to_read)
            sleeper.nap(left_ms if may_read or not to_read else left_ms - every_ms, may_read)

    def _sleep_deeply(self, until_ms: int, to_read: bool) -> None:
        """If the state does not fit in the RTC's memory, this returns."""
        agent, outbox, sleeper, state = self.agent, self._outbox, self._sleeper, bytearray()
        skew_ms = self._clock.now_ms() - rtc_ms()
        put(state, int(outbox.spilled), zigzag(skew_ms), self._tick_ms)
        put(state, self._send_at_ms, self._backoff_ms, self._retry_at_ms)
        state.extend(self._route_memory)
        snapshot.save(agent, state)
        frames = [] if outbox.spilled else outbox.frames
        outbox.dump(state, frames, min(len(frames), outbox._numbered))
        if (most_readings := sleeper.spare_readings(state)) < 0:
            collect_early(_HEAP_PARTS)
            return
        lookout, stride = agent.lookout(0 if self._is_on_trial() else most_readings)
        stride_ms = stride * agent.every_ms
        if self._send_at_ms:
            lookout[0] = min(lookout[0], (self._send_at_ms - until_ms) // stride_ms)
        sleeper.snapshot, sleeper.readings = bytes(state), b""
        sleeper.sleep_deeply(until_ms - skew_ms, stride_ms if to_read else 0, lookout)

    def _resume(self) -> None:
        """Load the state from before a deep sleep, and step through the readings taken since."""
        agent, outbox, reader = self.agent, self._outbox, Reader(self._sleeper.snapshot[1:])
        number = reader.number
        self._clock.set(rtc_ms() + reader.signed())
        self._tick_ms, self._send_at_ms = number(), number()
        self._backoff_ms, self._retry_at_ms = number(), number()
        self._route_memory[:] = reader.take(len(self._route_memory))
        snapshot.load(agent, reader)
        if outbox.spilled:
            outbox.acknowledge(number())
        else:
            outbox.load(reader)
        readings, channels = array("i", self._sleeper.readings), len(agent.channels)
        for at in range(0, len(readings), channels):
            while agent.rest_ticks():
                self._step(self._no_readings)
            self._step(readings[at : at + channels])
        # A board that takes a whole period to boot would miss a reading with every deep sleep.
        self._is_deep = self._clock.now_ms() < self._tick_ms + agent.every_ms
