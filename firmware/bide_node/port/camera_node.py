"""A camera node on a board: it keeps Wi-Fi up, and feeds a watchdog."""

from bide_node.camera.node import CameraNode
from bide_node.codec import seal
from bide_node.limits import RETRY_FIRST_MS, const
from bide_node.port.clock import Clock
from bide_node.update import RUNNING, UPDATE, load_updater

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from bide_node.port.wifi import Wifi
    from bide_node.update.trial import Trial
    from bide_node.update.updater import Updater

_REPORT_EVERY_MS = const(60_000)
_REPORT_ON_TRIAL_MS = const(2000)


class CameraUpdates:
    """Reports a camera's version now and then, which the gateway answers with any update."""

    def __init__(self, node: CameraNode, settings: "dict[str, Any]") -> None:
        self.trial: Trial | None = settings.get("trial")
        self._node = node
        self._report = seal(UPDATE, node.boot, (0, RUNNING, 0), settings["version"].encode())
        self._report_at_ms = 0
        self._updater: Updater | None = None

    def has_delivered(self) -> bool:
        return self._node.agent.frames > 0

    def wind_up(self) -> bool:
        return True

    def receive(self, message: bytes) -> None:
        self._updater = self._updater or load_updater(self, self._node.boot)
        if self._updater:
            self._updater.receive(message)

    def next_message(self, now_ms: int) -> "bytes | None":
        if now_ms < self._report_at_ms:
            return self._updater.next_message(now_ms) if self._updater else None
        is_on_trial = self.trial and not self.trial.is_over
        self._report_at_ms = now_ms + (_REPORT_ON_TRIAL_MS if is_on_trial else _REPORT_EVERY_MS)
        return self._report


def run(settings: "dict[str, Any]", wifi: "Wifi", feed: "Callable[[], None]") -> None:
    clock, node = Clock(), None
    while True:
        feed()
        try:
            broker = wifi.join(clock.now_ms())
        except OSError as error:
            print("bide:", settings["name"], "has no link:", error)
            clock.sleep(5 * RETRY_FIRST_MS)
            continue
        if broker:
            if not node:
                node = CameraNode(settings["name"], broker, settings["camera"])
                if "version" in settings:
                    node.updates = CameraUpdates(node, settings)
            node.broker = broker
            node.turn()
        else:
            clock.sleep(RETRY_FIRST_MS // 10)
