"""A node that sleeps between readings, and turns its radio on only when a frame is made."""

import machine

from bide_node import snapshot
from bide_node.codec import WireError, seal, unseal, zigzag
from bide_node.limits import const
from bide_node.port.board_node import BoardNode
from bide_node.port.clock import wall_ms

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bide_node.port.flash_outbox import FlashOutbox

_RADIO_MS = const(10_000)
_MAX_BACKOFF_MS = const(900_000)
_MAX_LIGHT_SLEEP_MS = const(30_000)
_RTC_BYTES = const(2048)
# A shorter deep sleep would save less than the boot after it costs.
_LEAST_DEEP_MS = const(500)


class SleepingNode(BoardNode):
    """Sleeps lightly or deeply. Through a deep sleep, its state is kept in the RTC's memory."""

    _outbox: "FlashOutbox"

    def __init__(self, settings: "dict[str, Any]", sensors: "Any", route: "Any", feed: "Any"):
        super().__init__(settings, sensors, route, feed)
        self._route = route
        self._is_deep = settings["sleep"] == "deep"
        self._radio_ms: int = settings.get("radio_ms", _RADIO_MS)
        self._light_sleep_ms: int = settings.get("watchdog_ms", 0) // 2 or _MAX_LIGHT_SLEEP_MS
        self._has_frame = False
        # The last acknowledged frame when the radio came on.
        self._acknowledged = self._outbox.acknowledged
        self._radio_off_ms = self._backoff_ms = self._retry_at_ms = 0

    def start(self) -> None:
        if not (self._is_deep and self._wake()):
            super().start()
            self._disconnect()

    def tick(self, catch_up: bool = False) -> bool:
        self._has_frame = super().tick(catch_up)
        return self._has_frame

    def _await_tick(self) -> None:
        """Send any new frame, then sleep. A resting tick is stepped early, to save a wake."""
        now_ms = self._clock.now_ms
        self._feed()
        if self._has_frame and not self._radio_off_ms:
            self._sleep(self._tick_ms - self.agent.every_ms)
            self._has_frame = False
            if now_ms() >= self._retry_at_ms:
                self._settled_ms = now_ms()
                self._acknowledged = self._outbox.acknowledged
                self._radio_off_ms = now_ms() + self._radio_ms
                self.link.reset_backoff()
            else:
                self._outbox.spill()
        if self._radio_off_ms:
            self._has_frame = False
            self._serve(min(self._radio_off_ms, self._tick_ms), True)
            if not self.agent.settled() and now_ms() < self._radio_off_ms:
                return
            self._disconnect()
        if not self.agent.rest_ticks():
            self._sleep(self._tick_ms)

    def _disconnect(self) -> None:
        """Turn the radio off. If nothing was delivered, back off to spare the battery."""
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

    def _sleep(self, until_ms: int) -> None:
        while (left_ms := until_ms - self._clock.now_ms()) > 0:
            self._feed()
            # If the state does not fit in the RTC's memory, sleep lightly, which keeps the RAM.
            if self._is_deep and left_ms > _LEAST_DEEP_MS and self._save():
                machine.deepsleep(max(1, until_ms - self._clock.now_ms()))
            machine.lightsleep(min(left_ms, self._light_sleep_ms))

    def _save(self) -> bool:
        outbox, body = self._outbox, bytearray()
        snapshot.save(self.agent, body)
        frames = [] if outbox.spilled else outbox.frames
        outbox.dump(body, frames, min(len(frames), outbox._numbered))
        skew = zigzag(self._clock.now_ms() - wall_ms())
        numbers = skew, self._tick_ms, int(self._has_frame), self._backoff_ms, self._retry_at_ms
        state = seal(0, 0, numbers, body)
        if len(state) <= _RTC_BYTES:
            machine.RTC().memory(state)
        return len(state) <= _RTC_BYTES

    def _wake(self) -> bool:
        """Load the state after a deep sleep. After any other reset, the saved state is stale."""
        if machine.reset_cause() != machine.DEEPSLEEP_RESET:
            return False
        try:
            reader = unseal(machine.RTC().memory())[2]
        except WireError:
            return False
        number, outbox = reader.number, self._outbox
        self._clock.set(wall_ms() + reader.signed())
        self._tick_ms, self._has_frame = number(), bool(number())
        self._backoff_ms, self._retry_at_ms = number(), number()
        # A board that takes a whole period to boot would miss a reading with every deep sleep.
        self._is_deep = self._clock.now_ms() < self._tick_ms + self.agent.every_ms
        snapshot.load(self.agent, reader)
        if outbox.spilled:
            outbox.acknowledge(number())
        else:
            outbox.load(reader)
        return True
