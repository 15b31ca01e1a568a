"""A node on a board: it feeds a watchdog, and keeps in flash what it cannot deliver."""

import machine

from bide_node.limits import const
from bide_node.port.node import Node

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from bide_node.port.flash_outbox import FlashOutbox
    from bide_node.port.sensor import Sensor
    from bide_node.port.sleeper import Sleeper

# Long enough to join a network, or to be told why not.
_INTRODUCTION_MS = const(20_000)
_SPILL_AFTER_MS = const(3000)
_FEED_EVERY_MS = const(1000)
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
        super().__init__(settings["name"], sensors, every_ms, route, settings.get("traits"))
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
        self.introduce(_INTRODUCTION_MS)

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
            if now_ms >= until_ms or (or_settled and agent.settled()):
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
        return Line(machine.UART(uart["id"], uart["baudrate"], tx=tx, rx=rx))
    from bide_node.port.wifi import Wifi

    return Wifi(settings)
