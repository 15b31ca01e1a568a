"""A node on a board: it feeds a watchdog, and keeps in flash what it cannot deliver."""

import machine

from bide_node.limits import MAX_CONFIG_BYTES, MAX_EVERY_MS, VERSION_TRAIT, const
from bide_node.port.node import Node

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from bide_node.port.flash_outbox import FlashOutbox
    from bide_node.port.sensor import Sensor
    from bide_node.port.sleeper import Sleeper
    from bide_node.update.trial import Trial

# Long enough to join a network, or to be told why not.
_INTRODUCTION_MS = const(20_000)
_SPILL_AFTER_MS = const(3000)
_FEED_EVERY_MS = const(1000)
# A trial needs two frames. These ticks leave time for one to be lost.
_TRIAL_TICKS = const(4)
# A longer gap than a year is no power cut: the clock was set, from 2000 or from a Pico's 2021.
_LONGEST_CUT_MS = 365 * 86_400_000


class BoardNode(Node):
    """The node that `bide flash` installs. It stays awake; SleepingNode adds sleep."""

    def __init__(
        self,
        settings: "dict[str, Any]",
        sensors: "list[Sensor]",
        route: "Any",
        feed: "Callable[[], None]",
        may_have_files: bool = True,
    ) -> None:
        every_ms = settings["every_ms"]
        if version := settings.get("version"):
            settings.setdefault("traits", {})[VERSION_TRAIT] = version
        super().__init__(settings["name"], sensors, every_ms, route, settings.get("traits"))
        if version:
            self.link.updatable = self
        self.trial: Trial | None = settings.get("trial")
        self._feed = feed
        self._outbox: FlashOutbox | None = None
        self._settled_ms = 0
        if folder := settings.get("spill"):
            from bide_node.port.flash_outbox import FlashOutbox as Outbox

            self.agent.outbox = self._outbox = Outbox(self.agent, folder, may_have_files)

    def start(self) -> None:
        clock, every_ms = self._clock, self.agent.every_ms
        end_ms = self._outbox.end_tick() * every_ms if self._outbox else 0
        # If the clock was reset or set, the waiting frames' age is unknown. Go on from their end.
        if end_ms and not -every_ms <= clock.now_ms() - end_ms < _LONGEST_CUT_MS:
            clock.set(end_ms)
        # Waiting frames keep their boot id, though this may be another version than made them.
        self.link.must_announce = True
        # A version on trial waits until it has reached the gateway, or the trial ends it.
        self.introduce(MAX_EVERY_MS if self.trial else _INTRODUCTION_MS)
        if self.trial:
            self.trial.allow(_TRIAL_TICKS * every_ms)

    def has_delivered(self) -> bool:
        return self.agent.outbox.acknowledged > 0

    def wind_up(self) -> bool:
        self.agent.flush()
        return self.agent.settled()

    def _is_on_trial(self) -> bool:
        return bool(self.trial and not self.trial.is_over)

    def _step(self, readings: "Sequence[int]") -> bool:
        made_frame = super()._step(readings)
        if self._is_on_trial():
            # Sending every reading keeps the trial short.
            self.agent.flush()
            made_frame = self.agent.must_send = True
        return made_frame

    def _serve(self, until_ms: int, or_settled: bool) -> None:
        agent, now_ms = self.agent, self._clock.now_ms()
        while True:
            self._feed()
            self.link.serve(min(until_ms, now_ms + _FEED_EVERY_MS), or_settled)
            now_ms = self._clock.now_ms()
            if not agent.outbox.frames:
                self._settled_ms = now_ms
            elif self._outbox and now_ms - self._settled_ms >= _SPILL_AFTER_MS:
                self._outbox.spill()
            if now_ms >= until_ms or (or_settled and self.link.settled()):
                return

    def _wait(self, length_ms: int) -> None:
        self._feed()
        super()._wait(length_ms)


def run(
    settings: "dict[str, Any]",
    sensors: "list[Sensor]",
    feed: "Callable[[], None]",
    sleeper: "Sleeper | None",
) -> None:
    if sleeper:
        from bide_node.port.sleeping_node import SleepingNode

        node: BoardNode = SleepingNode(settings, sensors, _route(settings), feed, sleeper)
    else:
        node = BoardNode(settings, sensors, _route(settings), feed)
    node.start()
    while True:
        node.tick()


def _route(settings: "dict[str, Any]") -> "Any":
    if uart := settings.get("serial"):
        from bide_node.port.serial import Line

        tx, rx = machine.Pin(uart["tx"]), machine.Pin(uart["rx"])
        # The usual buffer of 256 bytes would overflow with a piece of an update.
        port = machine.UART(uart["id"], uart["baudrate"], tx=tx, rx=rx, rxbuf=MAX_CONFIG_BYTES)
        return Line(port)
    from bide_node.port.wifi import Wifi

    return Wifi(settings)
